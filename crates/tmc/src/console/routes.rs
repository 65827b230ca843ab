//! The routes with their health, and the groups of the built-in queue with their lag.

use super::deeds::offer;
use super::overview::{self, Survey};
use super::parts::{Icon, Place, app_picker, badge, command, count_cell, empty, heading, table};
use super::visit::Visit;
use super::{Answer, layout, units};
use itertools::Itertools;
use maud::{Markup, html};
use tmc_proto as pb;

const ROWS: usize = 500;

pub fn route_state(route: &pb::Route) -> &'static str {
    match route {
        pb::Route { paused: true, .. } => "paused",
        pb::Route { configured: false, .. } => "removed",
        pb::Route { outage: Some(_), .. } => "down",
        _ => "healthy",
    }
}

pub fn group_state(group: &pb::Group) -> &'static str {
    match group {
        pb::Group { paused: true, .. } => "paused",
        pb::Group { idle: true, .. } => "idle",
        _ => "healthy",
    }
}

fn pause_or_resume(v: &Visit, place: Place, route: &str, paused: bool) -> Markup {
    offer(v, "small", if paused { "resume" } else { "pause" }, place, &[("route", route)])
}

fn waiting_since(v: &Visit, time: &Option<String>) -> Markup {
    html! { td.number.muted { @if let Some(time) = time { (units::relative(v, time)) } @else { "–" } } }
}

pub fn left_out(v: &Visit, all: usize, shown: usize) -> Markup {
    html! {
        @if let more @ 1.. = all.saturating_sub(shown) {
            p.note.muted { (v.t(format!("{more} more are not shown."), format!("另有 {more} 项未显示。"))) }
        }
    }
}

pub async fn show_routes(v: Visit) -> Answer {
    let (survey, title) = (Survey::take(&v).await?, v.t("Routes", "路由"));
    let is_admin = v.caller()?.role() == Some(crate::api::Role::Admin);
    let about = v.t(
        "Each takes a topic to a destination, and retries by itself.",
        "每条路由把一个主题送往一个目的地，并各自独立重试。",
    );
    let content = html! {
        (heading(
            title,
            about,
            html! { (app_picker(&v)) @if is_admin { a.button href="/settings" { (v.t("Add a route", "添加路由")) } } },
        ))
        @if survey.status.streams.iter().all(|stream| stream.routes.is_empty()) {
            (overview::first_step(&v))
        } @else {
            section.card { (route_table(&v, &survey, ROWS)) }
        }
    };
    layout::live_page(&v, title, content)
}

/// Those in trouble come first.
pub fn route_table(v: &Visit, survey: &Survey, limit: usize) -> Markup {
    let all = survey.status.streams.iter().flat_map(|it| it.routes.iter().map(move |route| (Place::of(it), route)));
    let all = Vec::from_iter(all.sorted_by_key(|(_, route)| (route_state(route) == "healthy", route.dead == 0)));
    let columns = v.t(
        ["Route", "Health", "Stream", ">Rate", ">Pending", ">Waiting since", ">In flight", ">Dead", ""],
        ["路由", "状态", "流", ">速率", ">待投递", ">最久等待自", ">传输中", ">死信", ""],
    );
    let rows = html! {
        @for (place, route) in all.iter().take(limit) {
            @let list = |state| place.list(&[("route", &route.name), ("state", state)]);
            tr {
                td { a.lead href=(list("")) { (route.name) } }
                td { .line {
                    (badge(v, route_state(route)))
                    @if let Some(outage) = &route.outage { small.cut.muted title=(outage.error) { (outage.error) } }
                } }
                td { (place) }
                td.number { (units::rate(survey.route(*place, &route.name).messages_per_second)) }
                (count_cell(route.pending, "", &list("committed")))
                (waiting_since(v, &route.oldest_undelivered_at))
                (count_cell(route.in_flight, "", &list("committed")))
                (count_cell(route.dead, "bad", &list("dead")))
                td.tools { (pause_or_resume(v, *place, &route.name, route.paused)) }
            }
        }
    };
    html! { (table(&columns, rows)) (left_out(v, all.len(), limit)) }
}

pub async fn show_groups(v: Visit) -> Answer {
    let (survey, title) = (Survey::take(&v).await?, v.t("Queue groups", "消费组"));
    let all = survey.status.streams.iter().flat_map(|it| it.groups.iter().map(move |group| (Place::of(it), group)));
    let all = Vec::from_iter(all.sorted_by_key(|(_, group)| group_state(group) == "healthy"));
    let longest = all.iter().map(|(_, group)| group.lag).max().unwrap_or(0).max(100);
    let columns = v.t(
        ["Group", "Health", "Stream", ">Lag", "", ">Waiting since", ">Rate", ">Dead", ">Last active", ""],
        ["消费组", "状态", "流", ">积压", "", ">最久等待自", ">速率", ">死信", ">最近活动", ""],
    );
    let rows = html! {
        @for (place, group) in all.iter().take(ROWS) {
            @let list = |state| place.list(&[("route", &group.route), ("state", state)]);
            @let subject = [("topic", group.topic.as_str()), ("group", &group.name)];
            tr {
                td {
                    a.lead href=(list("")) { (group.name) }
                    small.cut.muted {
                        ([Some(&group.topic), group.tags.as_ref(), group.filter.as_ref()].iter().flatten().join(" · "))
                    }
                }
                td { (badge(&v, group_state(group))) }
                td { (place) }
                (count_cell(group.lag, "", &place.list(&[("topic", &group.topic), ("state", "committed")])))
                td { progress.warn value=(group.lag) max=(longest) aria-label=(columns[3][1..]) {} }
                (waiting_since(&v, &group.oldest_undelivered_at))
                td.number { (units::rate(survey.route(*place, &group.route).messages_per_second)) }
                (count_cell(group.dead, "bad", &list("dead")))
                td.number.muted { (units::relative(&v, &group.active_at)) }
                td.tools {
                    (pause_or_resume(&v, *place, &group.route, group.paused))
                    @for deed in ["rewind", "delete-group"] { (offer(&v, "small", deed, *place, &subject)) }
                }
            }
        }
    };
    let about = v.t("The consumers that share a topic of the built-in queue.", "共同消费内置队列中某个主题的消费者。");
    let content = html! {
        (heading(title, about, app_picker(&v)))
        @if all.is_empty() { (no_groups(&v, &survey)) } @else {
            section.card { (table(&columns, rows)) (left_out(&v, all.len(), ROWS)) }
        }
    };
    layout::live_page(&v, title, content)
}

fn no_groups(v: &Visit, survey: &Survey) -> Markup {
    let mut queues = survey.activity.streams.iter().flat_map(|it| it.routes.iter().map(move |route| (it, route)));
    let (app, topic) =
        queues.find_map(|(it, route)| Some((&*it.app, route.queue.as_deref()?))).unwrap_or(("", "hello"));
    let path = format!("/v1/topics/{}/groups/billing/receive", overview::segment(topic));
    let advice = v.t(
        "A group starts with its first receive, at the oldest message kept.",
        "消费组在首次拉取时创建，从保留的最早消息开始读。",
    );
    empty(
        Icon::Groups,
        v.t("No groups yet", "还没有消费组"),
        advice,
        command(v, &overview::curl(v, app, &path, r#"{"wait": "5s"}"#)),
    )
}
