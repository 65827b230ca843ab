//! What needs a person.

use super::deeds::offer;
use super::diagnosis::finding;
use super::overview::Survey;
use super::parts::{Icon, Place, icon};
use super::visit::Visit;
use super::{units, words};
use maud::{Markup, html};
use tmc_proto as pb;

const SHOWN: usize = 10;

pub fn of(v: &Visit, survey: &Survey) -> Markup {
    let streams = &survey.status.streams;
    let sum = |count: fn(pb::Counts) -> u64| streams.iter().filter_map(|it| it.counts).map(count).sum::<u64>();
    // What a later group fails to read again leaves its transaction delivered.
    let dead = |it: &pb::StreamStatus| {
        it.counts.unwrap_or_default().dead.max(it.groups.iter().map(|it| it.dead).max().unwrap_or(0))
    };
    let stopped = |it: &pb::StreamStatus| {
        it.routes.iter().filter(|it| it.paused || it.outage.is_some()).count()
            + it.groups.iter().filter(|it| it.paused).count()
    };
    let list = |state| v.carried_to("/transactions", &[("state", state)]);
    let tiles = [
        (
            sum(|it| it.in_doubt),
            "warn",
            Icon::Clock,
            list("in_doubt"),
            v.t(["In doubt", "Commit or roll back"], ["存疑", "提交或回滚"]),
        ),
        (
            streams.iter().map(dead).sum(),
            "bad",
            Icon::Dead,
            v.carried_to("/dead", &[]),
            v.t(["Dead", "Resend or discard"], ["死信", "重发或丢弃"]),
        ),
        (
            sum(|it| it.conflicts),
            "odd",
            Icon::Alert,
            list("conflict"),
            v.t(["Conflicts", "Release or dismiss"], ["冲突", "放行或忽略"]),
        ),
        (
            streams.iter().map(stopped).sum::<usize>() as u64,
            "warn",
            Icon::Pause,
            v.carried_to("/routes", &[]),
            v.t(["Stopped routes", "Paused or down"], ["停止的路由", "已暂停或不可用"]),
        ),
    ];
    let troubles = Vec::from_iter(alerts(v, survey).chain(streams.iter().flat_map(|it| of_stream(v, it))));
    html! {
        section.tiles aria-label=(v.t("Needs a person", "需要人工处理")) {
            @for (count, tone, picture, href, [name, remedy]) in tiles {
                a.card.tile.(if count > 0 { tone } else { "calm" }) href=(href) {
                    span.label { (name) span.mark { (icon(if count > 0 { picture } else { Icon::Check })) } }
                    strong { (units::count(count)) }
                    span.muted { @if count > 0 { (remedy) " →" } @else { (v.t("Nothing to do", "无需处理")) } }
                }
            }
        }
        ul.findings {
            @for trouble in troubles.iter().take(SHOWN) { (trouble) }
            @if let more @ 1.. = troubles.len().saturating_sub(SHOWN) {
                li.muted { (v.t(format!("and {more} more"), format!("另有 {more} 项"))) }
            }
        }
    }
}

/// Those that no tile and no route's own line stands for.
fn alerts(v: &Visit, survey: &Survey) -> impl Iterator<Item = Markup> {
    let others =
        survey.status.alerts.iter().filter(|it| !matches!(&*it.kind, "in_doubt" | "dead" | "conflict" | "outage"));
    others.map(|alert| {
        let title = html! {
            (words::alert(v, &alert.kind)) " "
            @if let (Some(app), Some(stream)) = (&alert.app, &alert.stream) {
                span.name { (Place { app, stream }) } " "
            }
            @if let Some(route) = &alert.route { span.name { (route) } }
        };
        let tone = if matches!(&*alert.kind, "disk_full" | "unavailable" | "damaged") { "bad" } else { "warn" };
        finding(tone, Icon::Alert, title, html! { (alert.detail) }, html! {})
    })
}

fn of_stream(v: &Visit, stream: &pb::StreamStatus) -> Vec<Markup> {
    let (place, mut found) = (Place::of(stream), Vec::new());
    let waiting = |count| html! { (place) " · " (units::count(count)) (v.t(" waiting", " 条等待中")) };
    for (route, outage) in stream.routes.iter().filter_map(|route| Some((route, route.outage.as_ref()?))) {
        let title =
            html! { span.name { (route.name) } (v.t(" went down ", " 中断于 ")) (units::relative(v, &outage.since)) };
        let href = place.list(&[("state", "committed"), ("route", &route.name)]);
        let remedy = html! { a.button href=(href) { (v.t("See what waits", "查看积压")) } };
        found.push(finding("bad", Icon::Alert, title, html! { (waiting(route.pending)) " · " (outage.error) }, remedy));
    }
    let routes = stream.routes.iter().filter(|it| it.paused).map(|it| (&it.name, it.pending));
    for (name, count) in routes.chain(stream.groups.iter().filter(|it| it.paused).map(|it| (&it.route, it.lag))) {
        let title = html! { span.name { (name) } (v.t(" is paused", " 已暂停")) };
        found.push(finding(
            "warn",
            Icon::Pause,
            title,
            waiting(count),
            offer(v, "", "resume", place, &[("route", name)]),
        ));
    }
    let has_undecided = stream.counts.is_some_and(|counts| counts.prepared + counts.in_doubt > 0);
    let checkers = stream.checks.iter().filter(|_| has_undecided);
    for (since, error) in checkers.filter_map(|it| it.failing_since.as_ref().zip(it.error.as_ref())) {
        let title = html! { (v.t("Check-backs began to fail ", "回查开始失败于 ")) (units::relative(v, since)) };
        found.push(finding("bad", Icon::Alert, title, html! { (place) " · " (error) }, html! {}));
    }
    found
}
