//! The API's names in the visitor's language.

use super::visit::Visit;
use tmc_lifecycle::{Code, Kind};

/// The name and the tone of a state: a transaction's, a delivery's, a route's, a job's or a node's.
pub fn state<'a>(v: &Visit, state: &'a str) -> (&'a str, &'static str) {
    let (english, chinese, tone) = match state {
        "prepared" => ("Prepared", "已预提交", "plain"),
        "in_doubt" => ("In doubt", "存疑", "warn"),
        "committed" => ("Committed", "已提交", "busy"),
        "dead" => ("Dead", "死信", "bad"),
        "delivered" => ("Delivered", "已送达", "good"),
        "rolled_back" => ("Rolled back", "已回滚", "plain"),
        "discarded" => ("Discarded", "已丢弃", "plain"),
        "conflict" => ("Conflict", "冲突", "odd"),
        "pending" => ("Pending", "待投递", "busy"),
        "awaiting_ack" => ("Awaiting ack", "等待确认", "busy"),
        "queued" => ("Queued", "已入队", "busy"),
        "skipped" => ("Skipped", "已跳过", "plain"),
        "healthy" => ("Healthy", "正常", "good"),
        "paused" => ("Paused", "已暂停", "warn"),
        "down" => ("Down", "不可用", "bad"),
        "removed" => ("Removed", "已移除", "warn"),
        "idle" => ("No consumer", "无消费者", "warn"),
        "none" => ("No checker", "无回查方", "plain"),
        "unasked" => ("Not asked yet", "尚未回查", "plain"),
        "running" => ("Running", "运行中", "busy"),
        "done" => ("Done", "已完成", "good"),
        "cancelled" => ("Cancelled", "已取消", "plain"),
        "live" => ("Live", "在线", "good"),
        "leaving" => ("Leaving", "正在退出", "warn"),
        "unreachable" => ("Unreachable", "无法连接", "bad"),
        "gone" => ("Dead", "已失联", "bad"),
        "added" => ("Added", "新增", "good"),
        "changed" => ("Changed", "修改", "warn"),
        "dropped" => ("Removed", "移除", "bad"),
        "valid" => ("Valid", "有效", "good"),
        "revoked" => ("Revoked", "已吊销", "plain"),
        other => (other, other, "plain"),
    };
    (v.t(english, chinese), tone)
}

/// `None` is an application's key.
pub fn role(v: &Visit, role: Option<&str>) -> &'static str {
    match role {
        Some("admin") => v.t("Admin", "管理员"),
        Some(_) => v.t("Viewer", "只读"),
        None => v.t("Application", "应用"),
    }
}

pub fn alert<'a>(v: &Visit, kind: &'a str) -> &'a str {
    match kind {
        "removed_route" => v.t("A removed route has a backlog", "已移除的路由仍有积压"),
        "removed_stream" => v.t("A removed stream has a backlog", "已移除的流仍有积压"),
        "idle_group" => v.t("A group has no consumer", "消费组没有消费者"),
        "failing_job" => v.t("A job is failing", "批量任务出错"),
        "fence" => v.t("A fence's clean-up is failing", "栅栏表清理出错"),
        "outbox" => v.t("An outbox is failing", "发件箱出错"),
        "disk_full" => v.t("The disk is nearly full", "磁盘即将写满"),
        "unavailable" => v.t("A stream does not answer", "流没有响应"),
        "certificate" => v.t("The TLS certificate needs attention", "TLS 证书需要处理"),
        "configuration" => v.t("A node cannot run the configuration", "有节点无法运行当前配置"),
        "cmdb" => v.t("The import from the CMDB is failing", "从 CMDB 导入失败"),
        "damaged" => v.t("Stored data is damaged", "存储的数据已损坏"),
        other => other,
    }
}

pub fn failure(v: &Visit, code: Code) -> &'static str {
    match code.kind() {
        Kind::Invalid | Kind::TooLarge => v.t("That was not accepted", "请求未被接受"),
        Kind::Unauthenticated | Kind::Forbidden => v.t("That is not allowed", "没有权限"),
        Kind::NotFound => v.t("Not found", "未找到"),
        Kind::Conflict => v.t("That no longer applies", "当前状态不允许该操作"),
        Kind::Overloaded | Kind::Full | Kind::Unavailable => v.t("TMC cannot answer now", "TMC 暂时无法响应"),
        Kind::Internal => v.t("Something is damaged", "数据已损坏"),
    }
}
