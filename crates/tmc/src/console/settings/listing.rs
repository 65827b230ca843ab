//! The configuration's entries, each of which leads to its form.

use super::{fields, kinds};
use crate::config::HIDDEN;
use crate::console::Answer;
use crate::console::parts::{Icon, empty, link, table, token};
use crate::console::visit::Visit;
use crate::live::Path;
use maud::{Markup, html};
use tmc_proto as pb;
use toml::{Table, Value};

fn under<'a>(config: &'a pb::Config, list: &'a Path) -> impl Iterator<Item = &'a pb::ConfigEntry> {
    config.entries.iter().filter(|entry| entry.steps.split_last().is_some_and(|(_, above)| above == list.0))
}

fn name_of(entry: &pb::ConfigEntry) -> &str {
    entry.steps.last().map_or("", |name| name)
}

fn form_of(v: &Visit, entry: &pb::ConfigEntry) -> String {
    link("/settings/edit", &[("path", &entry.path), ("back", v.uri.path())])
}

fn add(v: &Visit, class: &str, list: &Path, kind: Option<(&str, &str)>) -> Markup {
    let (kind, name) = kind.unwrap_or(("", list.0.last().and_then(|list| kinds::noun(v, list)).unwrap_or_default()));
    let href =
        link("/settings/edit", &[("path", &list.to_string()), ("new", "1"), ("kind", kind), ("back", v.uri.path())]);
    html! { @if v.may_act { a.button.(class) href=(href) { (v.t("Add ", "添加")) (name) } } }
}

fn summary(prefix: &str, settings: &Table) -> Markup {
    html! {
        @for (key, value) in settings {
            @match value {
                Value::Table(inner) if !inner.contains_key(HIDDEN) => (summary(&format!("{prefix}{key}."), inner)),
                _ => {
                    span.chip {
                        span.muted { (prefix) (key) } span.cut { (fields::shown(value.get(HIDDEN).unwrap_or(value))) }
                    }
                }
            }
        }
    }
}

fn row(v: &Visit, entry: &pb::ConfigEntry, is_heading: bool, tools: Markup) -> Markup {
    let noun = entry.steps.iter().nth_back(1).and_then(|list| kinds::noun(v, list)).unwrap_or_default();
    html! {
        tr.parent[is_heading].child[entry.steps.len() > 4] {
            td { a.lead href=(form_of(v, entry)) { (name_of(entry)) } " " small.muted { (noun) } }
            td.wide { .chips { (summary("", &entry.value.parse().unwrap_or_default())) } }
            td.tools {
                (tools)
                @if entry.origin == "live" { span.badge.busy { (v.t("Changed live", "在线修改")) } }
                a.button.small href=(form_of(v, entry)) {
                    @if v.may_act && !entry.fixed { (v.t("Edit", "编辑")) } @else { (v.t("View", "查看")) }
                }
            }
        }
    }
}

pub async fn applications(v: Visit) -> Answer {
    let (config, apps) = (v.caller_in(None)?.config(<_>::default()).await?, Path::of(["apps"]));
    let content = html! { @for app in under(&config, &apps) { (application(&v, &config, app)) } };
    super::tab(&v, add(&v, "primary", &apps, None), content)
}

fn application(v: &Visit, config: &pb::Config, app: &pb::ConfigEntry) -> Markup {
    let [streams, fences, databases] =
        ["streams", "fences", "databases"].map(|list| Path(app.steps.clone()).then(list));
    let settings: Table = app.value.parse().unwrap_or_default();
    html! {
        section.card.entries {
            header {
                .line { h2 { (name_of(app)) } (summary("", &settings)) }
                .buttons {
                    @for list in [&streams, &fences] { (add(v, "small", list, None)) }
                    a.button.small href=(form_of(v, app)) {
                        @if v.may_act { (v.t("Edit", "编辑")) } @else { (v.t("View", "查看")) }
                    }
                }
            }
            .scroll { table { tbody {
                @for stream in under(config, &streams) {
                    @let lists = ["routes", "groups"].map(|list| Path(stream.steps.clone()).then(list));
                    (row(v, stream, true, html! { @for list in &lists { (add(v, "small", list, None)) } }))
                    @for entry in lists.iter().flat_map(|list| under(config, list)) { (row(v, entry, false, html! {})) }
                }
                @for entry in under(config, &fences).chain(under(config, &databases)) {
                    (row(v, entry, true, html! {}))
                }
            } } }
            @if under(config, &streams).next().is_none() && !settings.contains_key("like") {
                p.note.muted {
                    (v.t(
                        "Every topic goes to the built-in queue. To send one elsewhere, add a stream and a route.",
                        "所有主题都进入内置队列。要发往别处，请先添加流，再添加路由。",
                    ))
                }
            }
        }
    }
}

pub async fn destinations(v: Visit) -> Answer {
    let list = Path::of(["destinations"]);
    let tools = html! { @for kind in kinds::DESTINATIONS { (add(&v, "", &list, Some(kind))) } };
    let none = v.t(
        ["Only the built-in queue so far", "Add a broker or a webhook here, and then a route to it."],
        ["目前只有内置队列", "先在这里添加消息中间件或 Webhook，再添加通往它的路由。"],
    );
    connections(&v, &list, tools, none).await
}

pub async fn data_sources(v: Visit) -> Answer {
    let list = Path::of(["data_sources"]);
    let none = v.t(
        ["Only the embedded store so far", "Add PostgreSQL, MySQL or Oracle to keep new streams there."],
        ["目前只有内嵌存储", "添加 PostgreSQL、MySQL 或 Oracle 后，可把新的流存放在那里。"],
    );
    connections(&v, &list, add(&v, "primary", &list, None), none).await
}

async fn connections(v: &Visit, list: &Path, tools: Markup, [title, advice]: [&str; 2]) -> Answer {
    let config = v.caller_in(None)?.config(<_>::default()).await?;
    let rows = html! { @for entry in under(&config, list) { (row(v, entry, false, html! {})) } };
    let content = html! {
        @if rows.0.is_empty() { (empty(Icon::Route, title, advice, html! {})) } @else {
            section.card.entries { (table(&v.t(["Name", "Settings", ""], ["名称", "设置", ""]), rows)) }
            @if v.may_act {
                form method="post" data-dialog {
                    (token(v))
                    button formaction=(link("/settings/change", &[("step", "test"), ("back", v.uri.path())])) {
                        (v.t("Test all connections", "测试全部连接"))
                    }
                }
            }
        }
    };
    super::tab(v, tools, content)
}
