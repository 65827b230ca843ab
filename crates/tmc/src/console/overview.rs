//! The first page: what needs a person, then the charts, then how each route and checker is doing.

use super::parts::{Icon, Place, app_picker, badge, command, count_cell, empty, heading, table};
use super::visit::Visit;
use super::{Answer, attention, charts, layout, routes, units};
use maud::{Markup, html};
use tmc_lifecycle::Error;
use tmc_proto as pb;

const ROWS: usize = 12;

/// What most pages are drawn from.
pub struct Survey {
    pub status: pb::ServerStatus,
    pub activity: pb::Activity,
}

impl Survey {
    pub async fn take(v: &Visit) -> Result<Survey, Error> {
        let caller = v.caller()?;
        let (status, activity) = tokio::try_join!(caller.status(<_>::default()), caller.activity(<_>::default()))?;
        Ok(Survey { status, activity })
    }

    pub fn activity_of(&self, place: Place) -> Option<&pb::StreamActivity> {
        self.activity.streams.iter().find(|it| (it.app.as_str(), it.name.as_str()) == (place.app, place.stream))
    }

    pub fn route(&self, place: Place, name: &str) -> pb::RouteActivity {
        self.activity_of(place).and_then(|it| it.routes.iter().find(|it| it.name == name)).cloned().unwrap_or_default()
    }
}

pub async fn show(v: Visit) -> Answer {
    let (survey, title) = (Survey::take(&v).await?, v.t("Overview", "总览"));
    let is_unused = |it: &pb::StreamStatus| {
        it.totals.is_none_or(|totals| totals.prepares == 0) && it.counts.is_none_or(|counts| counts == <_>::default())
    };
    let is_new = survey.status.alerts.is_empty()
        && survey.status.streams.iter().all(is_unused)
        && v.caller()?.search(pb::SearchRequest { limit: Some(1), ..<_>::default() }).await? == <_>::default();
    let content = html! {
        (heading(title, v.t("What needs a person comes first.", "需要人工处理的事项排在最前。"), app_picker(&v)))
        @if is_new { (first_step(&v)) } @else { (attention::of(&v, &survey)) }
        (charts::of(&v, &survey.activity.samples))
        @if survey.status.streams.iter().any(|stream| !stream.routes.is_empty()) {
            section.card {
                header {
                    h2 { (v.t("Routes", "路由")) } a href=(v.carried_to("/routes", &[])) { (v.t("All routes", "全部路由")) }
                }
                (routes::route_table(&v, &survey, ROWS))
            }
        }
        section.card { header { h2 { (v.t("Streams and their checkers", "流与回查方")) } } (streams(&v, &survey)) }
    };
    layout::live_page(&v, title, content)
}

fn streams(v: &Visit, survey: &Survey) -> Markup {
    let columns = [
        v.t("Stream", "流"),
        v.t("Checkers", "回查方"),
        v.t(">Rate", ">速率"),
        v.t(">Prepared", ">已预提交"),
        v.t(">In doubt", ">存疑"),
        v.t(">Backlog", ">积压"),
        v.t(">Dead", ">死信"),
    ];
    let is_in_use = |it: &&pb::CheckHealth| it.calls > 0 || it.fence.as_deref() != Some("(rocketmq)");
    let rows = html! {
        @for stream in &survey.status.streams {
            @let (place, counts) = (Place::of(stream), stream.counts.unwrap_or_default());
            @let activity = survey.activity_of(place);
            @let cell = |count, tone, state| count_cell(count, tone, &place.list(&[("state", state)]));
            tr {
                td { a.lead href=(place.list(&[])) { (place) } }
                td { @for health in stream.checks.iter().filter(is_in_use) { (checker(v, stream, health)) } }
                td.number { (units::rate(activity.map_or(0.0, |it| it.prepares_per_second))) }
                (cell(counts.prepared, "", "prepared")) (cell(counts.in_doubt, "warn", "in_doubt"))
                (cell(counts.committed, "", "committed")) (cell(counts.dead, "bad", "dead"))
            }
        }
    };
    table(&columns, rows)
}

fn checker(v: &Visit, stream: &pb::StreamStatus, health: &pb::CheckHealth) -> Markup {
    let state = match (&health.error, &health.answered_at) {
        _ if health.fence.is_none() && stream.checkers == 0 => "none",
        (Some(_), _) => "down",
        (None, Some(_)) => "healthy",
        (None, None) => "unasked",
    };
    html! {
        .line {
            (badge(v, state))
            @if let Some(fence) = &health.fence { span { (fence) } }
            @match (state, &health.error, &health.answered_at) {
                ("down", Some(error), _) => { small.cut.muted title=(error) { (error) } }
                ("healthy", _, Some(at)) => { small.muted { (v.t("answered ", "答复于 ")) (units::relative(v, at)) } }
                _ => {}
            }
            @if health.in_flight > 0 {
                small.muted { (units::count(health.in_flight)) (v.t(" being checked", " 个回查中")) }
            }
        }
    }
}

/// A command that sends a message to a topic that this visitor has.
pub fn first_step(v: &Visit) -> Markup {
    let streams = v.caller().and_then(|caller| caller.streams_in_view("")).unwrap_or_default();
    let (app, stream, topic) = streams.first().map_or(Default::default(), |stream| {
        let topic = stream.policy().routes.first().map_or("hello".into(), |route| route.topic.clone());
        (stream.name().app.clone(), stream.name().stream.clone(), topic)
    });
    let body =
        serde_json::json!({"commit": true, "business_key": "8812", "messages": [{"topic": topic, "body": "hi"}]});
    let text = curl(v, &app, &format!("/v1/streams/{}/transactions", segment(&stream)), &body.to_string());
    let advice =
        v.t("Run this, and it shows up here with its timeline.", "运行下面的命令，消息和它的时间线就会出现在这里。");
    empty(Icon::Route, v.t("Send your first message", "发送第一条消息"), advice, command(v, &text))
}

pub fn curl(v: &Visit, app: &str, path: &str, body: &str) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let host = v.header("host").or(v.uri.authority().map(|it| it.as_str())).unwrap_or("127.0.0.1:7400");
    let scheme = v.header("x-forwarded-proto").or(v.uri.scheme_str()).unwrap_or("http");
    let mut lines = vec![format!("curl {}", quoted(&format!("{scheme}://{host}{path}")))];
    lines.extend(v.key.as_ref().map(|_| r#"-H "Authorization: Bearer $TMC_KEY""#.into()));
    lines.extend((!matches!(app, "" | "default")).then(|| format!("-H {}", quoted(&format!("tmc-app: {app}")))));
    lines.push(format!("-d {}", quoted(body)));
    lines.join(" \\\n  ")
}

pub fn segment(name: &str) -> String {
    String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes())).replace('+', "%20")
}
