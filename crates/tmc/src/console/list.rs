//! The search, and lists of transactions.

use super::parts::{Icon, Place, badge, empty, heading, link, token, unanswered};
use super::visit::Visit;
use super::{Answer, deeds, layout, list_filters, overview, units};
use axum::response::{IntoResponse, Redirect};
use itertools::Itertools;
use maud::{Markup, html};
use tmc_proto as pb;

pub async fn show(v: Visit) -> Answer {
    let (caller, request) = (v.caller()?, list_filters::request(&v)?);
    let mut reply = caller.search(request.clone()).await?;
    // A key is kept byte for byte, but one that was pasted often has a space around it.
    if let Some(q) = request.q.as_deref().filter(|q| reply.results.is_empty() && q.trim() != *q) {
        reply = caller.search(pb::SearchRequest { q: Some(q.trim().into()), ..request.clone() }).await?;
    }
    let rows = reply.results.iter().filter_map(|found| {
        let transaction = found.transaction.as_ref()?;
        Some((Place { app: &found.app, stream: &transaction.stream }, transaction))
    });
    let rows = Vec::from_iter(rows);
    if let ([(place, only)], Some(_), None, []) = (&rows[..], v.param("jump"), &reply.next, &reply.unanswered[..]) {
        return Ok(Redirect::to(&place.transaction(&only.id)).into_response());
    }
    let (title, further) =
        (v.t("Transactions", "事务"), reply.next.as_ref().map(|it| v.here_with(&[("cursor", it), ("jump", "")])));
    let content = html! {
        (heading(
            title,
            v.t("Newest first, from every stream that you can reach.", "来自你可访问的所有流，最新的在前。"),
            on_all(&v, &rows),
        ))
        (list_filters::tabs(&v))
        (list_filters::form(&v)?)
        (unanswered(&v, &reply.unanswered))
        @if !rows.is_empty() { (listing(&v, &rows)) } @else if further.is_none() { (nothing(&v)) }
        .pager {
            @if let Some(reached) = &reply.reached {
                span.muted role="status" { (v.t("Searched back to ", "已查找至 ")) (units::exact(reached)) " UTC" }
            }
            @if v.param("cursor").is_some() { a.button href=(v.here_with(&[("cursor", "")])) { (v.t("Newest", "最新")) } }
            @if let Some(href) = further {
                a.button rel="next" href=(href) data-continue[rows.is_empty()] { (v.t("Older", "更早")) }
            }
        }
    };
    layout::page(&v, title, content)
}

/// What is worth offering for a transaction in this state.
pub fn remedies(state: &str) -> &'static [&'static str] {
    match state {
        "dead" => &["resend", "discard"],
        "in_doubt" | "prepared" => &["commit", "rollback", "check"],
        "conflict" => &["release", "dismiss"],
        "committed" => &["mark-dead"],
        "delivered" => &["send-again", "delete"],
        _ => &["delete"],
    }
}

fn on_all(v: &Visit, rows: &[(Place, &pb::Transaction)]) -> Markup {
    let has_start = v.param("since").or(v.param("within")).is_some();
    let offered = match v.param("state") {
        _ if !v.may_act || rows.is_empty() || v.param("q").is_some() => &[][..],
        None => &[],
        Some("prepared") => &["check"],
        Some("delivered") if has_start => &["replay", "delete"],
        Some("delivered") => &["delete"],
        Some(state) => remedies(state),
    };
    let (back, now) = (v.here_with(&[]), format!("{:.3}", v.now));
    html! {
        @if !offered.is_empty() { span.muted { (v.t("All that match:", "全部匹配项：")) } }
        @for deed in offered {
            @let state = v.param("state").filter(|_| *deed != "replay").unwrap_or_default();
            @let asked = [("do", *deed), ("all", "1"), ("state", state), ("as_of", &now), ("cursor", ""), ("back", &back)];
            @let href = v.carried_to("/confirm", &asked);
            a.button data-dialog href=(href) {
                (deeds::label(v, deed))
            }
        }
    }
}

fn listing(v: &Visit, rows: &[(Place, &pb::Transaction)]) -> Markup {
    let states = rows.iter().map(|(_, it)| if it.conflict { "conflict" } else { &it.state });
    // An action on a ticked transaction reaches all its messages, and these filters mean only some.
    let means_some =
        v.param("topic").or(v.param("cause")).is_some() && rows.iter().any(|(_, it)| it.messages.len() > 1);
    let is_by_message = |deed: &str| ["resend", "send-again", "discard", "mark-dead"].contains(&deed);
    let offered = states.flat_map(remedies).filter(|deed| !(means_some && is_by_message(deed)));
    let offered = offered.unique().sorted_by_key(|deed| **deed == "delete");
    let (back, route) = (v.here_with(&[]), v.param("route").unwrap_or_default());
    html! {
        form.card.listing method="post" action="/confirm" data-dialog {
            (token(v))
            .scroll { table {
                thead { tr {
                    @if v.may_act { th.tick { input type="checkbox" data-all aria-label=(v.t("Select all", "全选")); } }
                    th { (v.t("Transaction", "事务")) } th { (v.t("State", "状态")) } th { (v.t("Business key", "业务键")) }
                    th.extra { (v.t("Topics", "主题")) } th.extra { (v.t("Stream", "流")) }
                    th.number { (v.t("Prepared", "预提交")) }
                } }
                tbody { @for (place, transaction) in rows { (row(v, *place, transaction)) } }
            } }
            .selection.buttons {
                strong { output {} (v.t(" selected", " 个已选")) }
                @for deed in offered {
                    button formaction=(link("/confirm", &[("do", deed), ("route", route), ("back", &back)])) {
                        (deeds::label(v, deed))
                    }
                }
            }
        }
    }
}

fn row(v: &Visit, place: Place, it: &pb::Transaction) -> Markup {
    let unfinished = it.messages.iter().flat_map(|message| &message.routes).filter(|route| route.state != "delivered");
    let error = unfinished.filter_map(|route| route.last_error.as_ref()).next();
    html! {
        tr {
            @if v.may_act {
                td.tick { input type="checkbox" name="pick" value=(deeds::pick(place, &it.id)) aria-label=(it.id); }
            }
            td {
                a.mono.cut.lead href=(place.transaction(&it.id)) { (it.id) }
                @if let Some(error) = error { small.cut.muted title=(error) { (error) } }
            }
            td { (badge(v, &it.state)) @if it.conflict { " " (badge(v, "conflict")) } }
            td { span.cut { (it.business_key.as_deref().unwrap_or_default()) } }
            td.extra { span.cut { (it.messages.iter().map(|message| &message.topic).unique().take(5).join(", ")) } }
            td.extra { (place) }
            td.number.muted { (units::relative(v, &it.prepared_at)) }
        }
    }
}

fn nothing(v: &Visit) -> Markup {
    if v.query.iter().all(|(name, value)| value.is_empty() || name == "done") {
        return overview::first_step(v);
    }
    let advice = match v.param("q") {
        Some(_) => v.t(
            "Ids and keys must match exactly. If this is right, its producer never prepared it, or it has expired.",
            "ID 和业务键必须完全一致。若输入无误，则生产者从未预提交它，或它已过期。",
        ),
        None => v.t("Try a longer time, or fewer filters.", "请扩大时间范围，或减少筛选条件。"),
    };
    let more = html! { a.button href="/transactions" { (v.t("Show all", "显示全部")) } };
    empty(Icon::Search, v.t("Nothing matches", "没有匹配的事务"), advice, more)
}
