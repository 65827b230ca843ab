//! Dead messages, grouped by route and cause.

use super::deeds::offer;
use super::parts::{Icon, Place, app_picker, empty, heading, table, unanswered};
use super::visit::Visit;
use super::{Answer, layout, units};
use maud::{Markup, html};
use tmc_proto as pb;

pub async fn show(v: Visit) -> Answer {
    let (list, title) = (v.caller()?.list_causes(<_>::default()).await?, v.t("Dead messages", "死信"));
    let about =
        v.t("They ran out of attempts. Fix the cause, then resend.", "这些消息已用尽重试次数。请先解决原因，再重发。");
    let content = html! {
        (heading(title, about, app_picker(&v)))
        (unanswered(&v, &list.unanswered))
        @for route in &list.routes { (on_route(&v, route)) }
        @if list == <_>::default() {
            @let advice = v.t(
                "A message that runs out of attempts waits here, and is never dropped.",
                "用尽重试次数的消息会在这里等待，绝不会被丢掉。",
            );
            (empty(Icon::Check, v.t("Nothing is dead", "没有死信"), advice, html! {}))
        }
    };
    layout::page(&v, title, content)
}

fn on_route(v: &Visit, it: &pb::DeadOnRoute) -> Markup {
    let (place, is_sample) = (Place { app: &it.app, stream: &it.stream }, it.examined < it.dead);
    let columns =
        v.t(["Cause", ">Messages", "", ">Oldest", ">Newest", ""], ["原因", ">消息数", "", ">最早", ">最新", ""]);
    let rows = html! {
        @for cause in &it.causes {
            @let filters = [("state", "dead"), ("route", &it.route), ("cause", &cause.cause), ("all", "1")];
            tr {
                td.wide { a.mono.lead href=(place.list(&filters[..3])) { (cause.cause) } }
                td.number { strong { (units::count(cause.count)) @if is_sample { "+" } } }
                td { progress.bad value=(cause.count) max=(it.examined) aria-label=(columns[1][1..]) {} }
                td.number.muted { (units::relative(v, &cause.oldest)) }
                td.number.muted { (units::relative(v, &cause.newest)) }
                td.tools {
                    (offer(v, "small primary", "resend", place, &filters))
                    (offer(v, "small", "discard", place, &filters))
                }
            }
        }
    };
    let (all, examined) = ([("state", "dead"), ("route", &it.route), ("all", "1")], units::count(it.examined));
    html! {
        section.card.causes {
            header {
                h2 { (it.route) " " small { (place) } }
                .buttons {
                    a.bad href=(place.list(&all[..2])) { (units::count(it.dead)) (v.t(" dead", " 条死信")) }
                    @if it.causes.len() > 1 || is_sample {
                        @for deed in ["resend", "discard"] { (offer(v, "small", deed, place, &all)) }
                    }
                }
            }
            (table(&columns, rows))
            @if is_sample {
                p.note.muted {
                    (v.t(
                        format!("Counted among the newest {examined}. An action reaches all with that cause."),
                        format!("仅统计了最新的 {examined} 条，操作会作用于该原因的全部死信。"),
                    ))
                }
            }
        }
    }
}
