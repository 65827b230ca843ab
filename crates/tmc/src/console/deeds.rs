//! What an operator can ask for, in words. Whether it applies is for the API to say.

use super::parts::Place;
use super::visit::Visit;
use maud::{Markup, html};
use tmc_lifecycle::{Code, Error};

pub struct Deed {
    pub name: &'static str,
    label: [&'static str; 2],
    effect: [&'static str; 2],
    /// It cannot be taken back.
    pub is_final: bool,
}

macro_rules! deeds {
    ($($name:literal $is_final:literal $english:literal $chinese:literal $effect:literal $in_chinese:literal;)*) => {
        &[$(Deed { name: $name, is_final: $is_final, label: [$english, $chinese], effect: [$effect, $in_chinese] }),*]
    };
}

const DEEDS: &[Deed] = deeds! {
    "resend" false "Resend" "重发"
        "Sends what is dead again, under the same message ids." "以相同的消息 ID 重新投递死信。";
    "send-again" false "Send again" "再发一次"
        "Sends what was delivered once more, under the same message ids." "以相同的消息 ID 再次投递已送达的消息。";
    "replay" false "Replay" "重放"
        "Sends every delivered message of that time once more, whatever the state of its transaction."
        "再次投递该时段内所有已送达的消息，不论其事务处于何种状态。";
    "discard" true "Discard" "丢弃"
        "Finishes what is dead without sending it. It can never be resent." "结束死信且不再投递，之后无法重发。";
    "mark-dead" false "Mark dead" "标记为死信"
        "Stops trying what is pending. It can be resent or discarded later." "停止尝试待投递的消息，之后可以重发或丢弃。";
    "commit" true "Commit" "提交"
        "Delivers the messages. Do this only if the business transaction committed. A decision is final."
        "投递消息。仅当业务事务确已提交时才这样做，决定不可更改。";
    "rollback" true "Roll back" "回滚"
        "The messages are never delivered. Do this only if the business transaction failed. A decision is final."
        "消息永不投递。仅当业务事务确未提交时才这样做，决定不可更改。";
    "check" false "Check now" "立即回查" "Asks the checker again at once." "立即再次询问回查方。";
    "release" true "Release" "放行"
        "Closes the conflict by sending the messages as a new, linked transaction." "以一个关联的新事务发送这些消息，并关闭冲突。";
    "dismiss" true "Dismiss" "忽略" "Closes the conflict, and sends nothing." "关闭冲突，不发送任何消息。";
    "delete" true "Delete" "删除" "Removes the messages and their timeline for good." "永久删除消息及其时间线。";
    "pause" false "Pause" "暂停"
        "Stops delivery. Messages wait on disk, and spend no attempts." "停止投递。消息在磁盘上等待，不消耗重试次数。";
    "resume" false "Resume" "恢复" "Starts delivery again, with what has waited." "恢复投递，先处理积压的消息。";
    "rewind" true "Rewind" "回溯" "The group reads again what is still kept." "消费组将重新读取仍保留的消息。";
    "delete-group" true "Delete" "删除"
        "What waits only for this group is finished unread. Stop its consumers first: a receive starts it anew."
        "仅等待该消费组的消息将不再被读取。请先停止其消费者，否则消费组会被重新创建。";
    "pause-job" false "Pause" "暂停" "Stops the job where it is." "在当前位置暂停任务。";
    "resume-job" false "Resume" "恢复" "The job goes on where it stopped." "任务从暂停处继续。";
    "cancel-job" true "Cancel the job" "取消任务" "Ends the job. What it has done stays done." "结束任务，已完成的部分保持不变。";
};

impl Deed {
    pub fn named(name: &str) -> Result<&'static Deed, Error> {
        let unknown = || Error::new(Code::InvalidField, format!("there is no action {name:?}"));
        DEEDS.iter().find(|deed| deed.name == name).ok_or_else(unknown)
    }

    pub fn label(&self, v: &Visit) -> &'static str {
        v.t(self.label[0], self.label[1])
    }

    pub fn effect(&self, v: &Visit) -> &'static str {
        v.t(self.effect[0], self.effect[1])
    }
}

pub fn label<'a>(v: &Visit, name: &'a str) -> &'a str {
    Deed::named(name).map_or(name, |deed| deed.label(v))
}

/// A button that leads to the confirmation. `subject` says what in the stream it is for.
pub fn offer(v: &Visit, class: &str, deed: &str, place: Place, subject: &[(&str, &str)]) -> Markup {
    let back = v.here_with(&[]);
    let href = place.link("/confirm", &[&[("do", deed)], subject, &[("back", &back)]].concat());
    html! { @if v.may_act { a.button.(class) href=(href) data-dialog { (label(v, deed)) } } }
}

/// A transaction as one form value: its application, stream and id.
pub type Pick = (String, String, String);

pub fn pick(place: Place, id: &str) -> String {
    serde_json::json!([place.app, place.stream, id]).to_string()
}

/// The transaction that the URL names, or those that were ticked in a list.
pub fn picks(v: &Visit) -> Result<Vec<Pick>, Error> {
    if let Some(id) = v.owned("id") {
        return Ok(vec![(v.owned("app").unwrap_or_default(), v.owned("stream").unwrap_or_default(), id)]);
    }
    let ticked = Vec::from_iter(v.form.iter().filter(|(name, _)| name == "pick"));
    tmc_lifecycle::limits::at_most("chosen transactions", ticked.len(), tmc_lifecycle::limits::PAGE)?;
    let picks = ticked.into_iter().map(|(_, pick)| serde_json::from_str(pick).ok()).collect::<Option<Vec<_>>>();
    let none = || Error::new(Code::InvalidField, v.t("Tick at least one transaction.", "请至少勾选一个事务。"));
    picks.filter(|picks| !picks.is_empty()).ok_or_else(none)
}

/// What a deed is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Transactions,
    /// All that the URL's filters find.
    Matches,
    Route,
    Group,
    Job,
}

pub fn subject(v: &Visit, deed: &Deed) -> Subject {
    match deed.name {
        "pause" | "resume" => Subject::Route,
        "rewind" | "delete-group" => Subject::Group,
        "pause-job" | "resume-job" | "cancel-job" => Subject::Job,
        _ if v.param("all").is_some() => Subject::Matches,
        _ => Subject::Transactions,
    }
}
