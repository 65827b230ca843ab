//! Each version of the configuration and the keys: who made it, why, and what it changed.

use super::change::differences;
use crate::console::parts::{Icon, empty, link};
use crate::console::visit::Visit;
use crate::console::{Answer, routes, timeline, units};
use maud::{Markup, html};
use tmc_proto as pb;

const SHOWN: u32 = 25;

pub async fn show(v: Visit) -> Answer {
    let before = v.param("before").and_then(|version| version.parse().ok());
    let request = pb::ConfigHistoryRequest { before, limit: Some(SHOWN) };
    let revisions = v.caller_in(None)?.config_history(request).await?.revisions;
    let content = html! {
        @for it in &revisions { (revision(&v, it)) }
        @if revisions.is_empty() {
            @let advice = v.t(
                "The start-up file is all there is. Each change will be listed here.",
                "目前只有启动配置文件，之后的每次变更都会记录在这里。",
            );
            (empty(Icon::Clock, v.t("No changes yet", "还没有变更"), advice, html! {}))
        }
        @if let Some(last) = revisions.last().filter(|last| revisions.len() == SHOWN as usize && last.version > 1) {
            .pager {
                a.button rel="next" href=(v.here_with(&[("before", &last.version.to_string())])) {
                    (v.t("Older", "更早"))
                }
            }
        }
    };
    super::tab(&v, html! {}, content)
}

fn revision(v: &Visit, it: &pb::Revision) -> Markup {
    let (action, has_entries) = match it.action.as_str() {
        "apply" => (v.t("Change", "变更"), true),
        "rollback" => (v.t("Rollback", "回退"), true),
        "create_key" => (v.t("New key", "创建密钥"), false),
        "rotate_key" => (v.t("Rotated key", "轮换密钥"), false),
        "revoke_key" => (v.t("Revoked key", "吊销密钥"), false),
        "import" => (v.t("Import from the CMDB", "从 CMDB 导入"), false),
        other => (other, false),
    };
    let undo = link("/settings/change", &[("to", &it.version.saturating_sub(1).to_string()), ("back", v.uri.path())]);
    html! {
        section.card {
            header {
                h2 {
                    span.muted { "#" (it.version) " " } (action) " "
                    small.muted {
                        (units::relative(v, &it.at)) " · " (timeline::actor(v, &Some(it.by.clone()), &it.reason))
                    }
                }
                @if v.may_act && has_entries {
                    a.button.small href=(undo) data-dialog { (v.t("Roll back to before this", "回退到此前")) }
                }
            }
            .stack.padded { (differences(v, &it.differences)) }
            (routes::left_out(v, it.more_differences as usize, 0))
        }
    }
}
