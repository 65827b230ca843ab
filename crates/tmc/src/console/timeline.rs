//! What happened to a transaction, in order.

use super::parts::Place;
use super::visit::Visit;
use super::{deeds, units, words};
use maud::{Markup, html};
use tmc_proto as pb;

pub fn of(v: &Visit, place: Place, it: &pb::Transaction) -> Markup {
    html! {
        ol.timeline {
            @for event in &it.timeline {
                @let (name, tone) = name(v, &event.event);
                @let message = it.messages.iter().position(|message| Some(&message.id) == event.message.as_ref());
                li.(tone) {
                    header {
                        strong { (name) }
                        @if let Some(times) = event.times { span.times { "×" (times) } }
                        time.muted datetime=(event.at) title=(event.at) {
                            @if let gap @ 1.0.. = units::millis_between(&it.prepared_at, &event.at) {
                                span.faint { "+" (units::millis(gap)) " · " }
                            }
                            (units::time_of_day(&event.at))
                        }
                    }
                    p.muted {
                        @if let Some(at) = message.filter(|_| it.messages.len() > 1) { "#" (at + 1) " " }
                        @if let Some(route) = &event.route { (route) " " }
                        @match (event.event.as_str(), &it.decision) {
                            ("committed" | "rolled_back", Some(decision)) => (decider(v, decision)),
                            ("checked" | "in_doubt", _) => (verdict(v, event)),
                            _ => (actor(v, &event.by, &event.reason)),
                        }
                        @if let Some(id) = &event.related { " " a.mono href=(place.transaction(id)) { (id) } }
                        @if let Some(last) = &event.last_at {
                            " (" (v.t("last ", "最后一次：")) (units::relative(v, last)) ")"
                        }
                    }
                    @if let Some(error) = &event.error { code.error { (error) } }
                }
            }
        }
    }
}

fn name<'a>(v: &Visit, event: &'a str) -> (&'a str, &'static str) {
    match event {
        "checked" => (v.t("Check-back", "回查"), "plain"),
        "failed" => (v.t("Attempt failed", "投递失败"), "warn"),
        "sent" => (v.t("Sent, awaiting the ack", "已发送，等待确认"), "busy"),
        "released_from" => (v.t("Released from a conflict", "由冲突放行而来"), "odd"),
        "skipped" => (v.t("No route takes it", "没有匹配的路由"), "plain"),
        "omitted" => (v.t("Events left out", "已省略的事件"), "plain"),
        _ if deeds::Deed::named(event).is_ok() => (deeds::label(v, event), "odd"),
        state => words::state(v, state),
    }
}

pub fn verdict(v: &Visit, event: &pb::Event) -> &'static str {
    match event.verdict.as_deref() {
        Some("commit") => v.t("The checker said commit.", "回查方答复：提交。"),
        Some("rollback") => v.t("The checker said rollback.", "回查方答复：回滚。"),
        Some("fenced_commit") => v.t("The fence said commit.", "栅栏判定：提交。"),
        Some("fenced_rollback") => v.t("The fence said rollback.", "栅栏判定：回滚。"),
        Some("commit_by_key") => v.t("The checker said commit, by business key.", "回查方按业务键答复：提交。"),
        Some("shared_key") => v.t(
            "The checker said commit by a business key that another shares:",
            "回查方按业务键答复提交，但该键也属于：",
        ),
        Some("early_rollback") => v.t(
            "The checker said rollback, too early to count without a fence.",
            "回查方答复回滚，但没有栅栏时为时过早，暂不采纳。",
        ),
        Some("late_commit") => v.t("The checker said commit, after the decision.", "回查方在决定之后才答复提交。"),
        Some("late_rollback") => v.t("The checker said rollback, after the decision.", "回查方在决定之后才答复回滚。"),
        Some(_) => v.t("No verdict.", "没有结论。"),
        None => v.t("Undecided for too long, so it needs a person.", "长时间未决，需要人工处理。"),
    }
}

pub fn decider(v: &Visit, decision: &pb::Decision) -> Markup {
    html! {
        @match decision.decider.as_str() {
            "producer" => (v.t("Decided by its producer.", "由生产者决定。")),
            "check_back" => (v.t("Decided by a check-back.", "由回查决定。")),
            _ => { (v.t("Decided ", "人工决定，")) (actor(v, &decision.by, &decision.reason)) }
        }
    }
}

pub fn actor(v: &Visit, by: &Option<String>, reason: &Option<String>) -> Markup {
    html! {
        @if let Some(by) = by { (v.t("by ", "操作人 ")) strong { (by) } }
        @if let Some(reason) = reason { " " q { (reason) } }
    }
}
