//! One transaction: where it stands and why, its messages, and its timeline.

use super::deeds::offer;
use super::parts::{Place, badge, copy, link, table};
use super::visit::Visit;
use super::{Answer, body, diagnosis, layout, timeline, units};
use maud::{Markup, html};
use tmc_lifecycle::Error;
use tmc_proto as pb;

const MESSAGES_ON_A_PAGE: usize = 10;

pub async fn find(v: &Visit) -> Result<pb::Transaction, Error> {
    let [stream, id] = ["stream", "id"].map(|name| v.owned(name).unwrap_or_default());
    v.caller()?.get(pb::GetRequest { stream, id }).await
}

pub async fn show(v: Visit) -> Answer {
    let (it, caller) = (find(&v).await?, v.caller()?);
    let name = caller.stream_to_read(&it.stream)?.name().clone();
    let place = Place { app: &name.app, stream: &name.stream };
    let is_moving = it.finished_at.is_none();
    let status =
        if is_moving { caller.status(pb::StreamsRequest { stream: it.stream.clone() }).await.ok() } else { None };
    let status = status.and_then(|mut status| status.streams.pop()).unwrap_or_default();
    let from: usize = v.param("from").and_then(|from| from.parse().ok()).unwrap_or(0).min(it.messages.len());
    let content = html! {
        header.heading {
            div {
                p.crumbs {
                    a href="/transactions" { (v.t("Transactions", "事务")) } " › " a href=(place.list(&[])) { (place) }
                }
                .title {
                    h1.mono { (it.id) } (copy(&v, &it.id)) (badge(&v, &it.state))
                    @if it.conflict { (badge(&v, "conflict")) }
                }
            }
        }
        (diagnosis::of(&v, place, &it, &status))
        .columns {
            .stack {
                @for (at, stored) in it.messages.iter().enumerate().skip(from).take(MESSAGES_ON_A_PAGE) {
                    (message(&v, place, &it, at, stored))
                }
                @if it.messages.len() > MESSAGES_ON_A_PAGE {
                    nav.buttons aria-label=(v.t("Messages", "消息")) {
                        @for start in (0..it.messages.len()).step_by(MESSAGES_ON_A_PAGE) {
                            a.button.small.primary[start == from] href=(v.here_with(&[("from", &start.to_string())])) {
                                (start + 1) "…"
                            }
                        }
                    }
                }
            }
            .stack {
                section.card {
                    header { h2 { (v.t("Timeline", "时间线")) } span.muted { "UTC" } }
                    (timeline::of(&v, place, &it))
                }
                section.card {
                    header {
                        h2 { (v.t("Details", "详情")) }
                        .buttons {
                            @if it.state == "committed" { (offer(&v, "small", "mark-dead", place, &[("id", &it.id)])) }
                            (offer(&v, "small", "delete", place, &[("id", &it.id)]))
                        }
                    }
                    (details(&v, place, &it))
                }
            }
        }
    };
    // Reading a large transaction again every two seconds would cost more than it tells.
    let is_small = it.messages.iter().map(|message| message.size).sum::<u64>() < 1 << 20;
    if is_moving && is_small { layout::live_page(&v, &it.id, content) } else { layout::page(&v, &it.id, content) }
}

fn fact(name: &str, value: &Option<String>) -> Markup {
    html! { @if let Some(value) = value { dt { (name) } dd.mono { (value) } } }
}

fn details(v: &Visit, place: Place, it: &pb::Transaction) -> Markup {
    let time = |name: &str, time: Option<&String>| {
        html! { @if let Some(time) = time { dt { (name) } dd { (units::exact(time)) span.muted { " UTC" } } } }
    };
    html! {
        dl.facts {
            @if let Some(key) = &it.business_key {
                dt { (v.t("Business key", "业务键")) } dd { a.mono href=(link("/transactions", &[("q", key)])) { (key) } }
            }
            (fact(v.t("Order key", "顺序键"), &it.order_key))
            (fact(v.t("Origin", "来源主机"), &it.origin))
            (fact(v.t("Fence", "栅栏"), &it.fence))
            (time(v.t("Prepared", "预提交"), Some(&it.prepared_at)))
            (time(v.t("Decided", "决定"), it.decision.as_ref().map(|decision| &decision.at)))
            (time(v.t("Next check", "下次回查"), it.check_at.as_ref()))
            (time(v.t("Finished", "结束"), it.finished_at.as_ref()))
            dt { (v.t("Check-backs", "回查次数")) } dd { (it.checks) }
            @if let Some(id) = &it.released_as {
                dt { (v.t("Released as", "放行为")) } dd { a.mono href=(place.transaction(id)) { (id) } }
            }
        }
    }
}

fn message(v: &Visit, place: Place, of: &pb::Transaction, at: usize, it: &pb::StoredMessage) -> Markup {
    let columns =
        [v.t("Route", "路由"), v.t("State", "状态"), v.t(">Attempts", ">尝试次数"), v.t(">When", ">时间"), ""];
    let rows = html! {
        @for route in &it.routes {
            @let subject = [("id", of.id.as_str()), ("message", &it.id), ("route", &route.route)];
            tr {
                td { (route.route) } td { (badge(v, &route.state)) } td.number { (route.attempts) }
                td.number.muted { (units::relative(v, &route.at)) }
                td.tools {
                    @match route.state.as_str() {
                        "dead" => {
                            (offer(v, "small", "resend", place, &subject))
                            (offer(v, "small", "discard", place, &subject))
                        }
                        "delivered" => (offer(v, "small", "send-again", place, &subject)),
                        "pending" | "awaiting_ack" => (offer(v, "small", "mark-dead", place, &subject)),
                        _ => {}
                    }
                }
            }
        }
    };
    html! {
        section.card.message {
            header {
                h2 { @if of.messages.len() > 1 { span.muted { "#" (at + 1) " " } } (it.topic) }
                span.muted { (bytesize::ByteSize(it.size).to_string()) }
            }
            @if !it.routes.is_empty() { (table(&columns, rows)) }
            (body::viewer(v, at, it.body.as_deref().unwrap_or_default()))
            dl.facts {
                dt { (v.t("Message id", "消息 ID")) } dd.mono { (it.id) (copy(v, &it.id)) }
                (fact(v.t("Key", "键"), &it.key))
                (fact(v.t("Routing key", "路由键"), &it.routing_key))
                (fact(v.t("Tag", "标签"), &it.tag))
                (fact(v.t("Content type", "内容类型"), &it.content_type))
                (fact(v.t("Delay", "延迟"), &it.delay))
                (fact(v.t("Deliver at", "投递时间"), &it.deliver_at))
                @if !it.headers.is_empty() {
                    dt { (v.t("Headers", "消息头")) }
                    dd.mono { @for (name, value) in &it.headers { div { span.muted { (name) ": " } (value) } } }
                }
            }
        }
    }
}
