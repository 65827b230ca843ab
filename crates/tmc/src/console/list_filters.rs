//! A list's filters: in the URL, as a form, and as a request.

use super::visit::Visit;
use super::words;
use crate::text;
use maud::{Markup, html};
use std::collections::BTreeSet;
use tmc_lifecycle::{Error, State};
use tmc_proto as pb;

/// A browser's field for a time names no zone.
pub fn in_utc(time: &str) -> String {
    if time.parse::<jiff::Timestamp>().is_ok() { time.into() } else { format!("{time}Z") }
}

pub fn request(v: &Visit) -> Result<pb::SearchRequest, Error> {
    let within = text::optional_duration("within", v.owned("within"))?;
    let is_conflict = v.param("state") == Some("conflict");
    Ok(pb::SearchRequest {
        stream: v.owned("stream"),
        q: v.owned("q"),
        state: v.owned("state").filter(|_| !is_conflict),
        conflict: is_conflict.then_some(true),
        topic: v.owned("topic"),
        route: v.owned("route"),
        cause: v.owned("cause"),
        since: v.param("since").map(in_utc).or(within.map(|span| format!("{:.3}", v.now - span))),
        until: v.param("until").map(in_utc),
        limit: None,
        cursor: v.owned("cursor"),
    })
}

pub fn tabs(v: &Visit) -> Markup {
    let states = State::ALL.map(State::name).into_iter().chain(["conflict"]);
    let tab = |state: &str, name: &str| {
        let href = v.here_with(&[("state", state), ("cursor", ""), ("cause", ""), ("jump", "")]);
        html! { a href=(href) aria-current=[(v.param("state").unwrap_or("") == state).then_some("true")] { (name) } }
    };
    html! {
        nav.tabs aria-label=(v.t("State", "状态")) {
            (tab("", v.t("All", "全部")))
            @for state in states { (tab(state, words::state(v, state).0)) }
        }
    }
}

pub fn form(v: &Visit) -> Result<Markup, Error> {
    let all = v.caller_in(None)?.streams_in_view("")?;
    let apps = BTreeSet::from_iter(all.iter().map(|stream| stream.name().app.clone()));
    let of_app = all.iter().filter(|stream| v.param("app").is_none_or(|app| app == stream.name().app));
    let streams = BTreeSet::from_iter(of_app.clone().map(|stream| stream.name().stream.clone()));
    let topics = of_app.flat_map(|stream| Vec::from_iter(stream.policy().routes.iter().map(|it| it.topic.clone())));
    let choice = |param: &str, name: &str, options: BTreeSet<String>| {
        html! {
            label {
                (name)
                select name=(param) {
                    option value="" { (v.t("All", "全部")) }
                    @for it in options { option value=(it) selected[v.param(param) == Some(&it)] { (it) } }
                }
            }
        }
    };
    let spans = [
        ("", v.t("Any time", "不限")),
        ("15m", v.t("Last 15 minutes", "最近 15 分钟")),
        ("1h", v.t("Last hour", "最近 1 小时")),
        ("1d", v.t("Last 24 hours", "最近 24 小时")),
    ];
    let narrowings = [("q", v.t("Search", "搜索")), ("route", v.t("Route", "路由")), ("cause", v.t("Cause", "原因"))];
    Ok(html! {
        form.filters action="/transactions" data-auto {
            (choice("app", v.t("Application", "应用"), apps))
            (choice("stream", v.t("Stream", "流"), streams))
            label {
                (v.t("Topic", "主题"))
                input name="topic" list="topics" value=[v.param("topic")] placeholder=(v.t("All", "全部"));
                datalist #topics { @for topic in BTreeSet::from_iter(topics) { option value=(topic) {} } }
            }
            label {
                (v.t("Prepared", "预提交时间"))
                select name="within" {
                    @for (span, name) in spans {
                        option value=(span) selected[v.param("within") == Some(span)] { (name) }
                    }
                }
            }
            @for (param, name) in [("since", v.t("From (UTC)", "起（UTC）")), ("until", v.t("Before (UTC)", "止（UTC）"))] {
                label.moment {
                    (name)
                    input type="datetime-local" step="1" name=(param)
                        value=[v.param(param).map(|it| it.trim_end_matches('Z'))];
                }
            }
            @for param in ["state", "q", "route", "cause"] {
                @if let Some(value) = v.param(param) { input type="hidden" name=(param) value=(value); }
            }
            button { (v.t("Filter", "筛选")) }
        }
        .chips {
            @for (param, name) in narrowings {
                @if let Some(value) = v.param(param) {
                    a.chip href=(v.here_with(&[(param, ""), ("cursor", "")]))
                        title=(v.t("Remove this filter", "移除该条件")) {
                        span.muted { (name) } span.cut { (value) } "×"
                    }
                }
            }
        }
    })
}
