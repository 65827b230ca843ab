//! The small pieces that pages are made of.

use super::visit::Visit;
use super::{units, words};
use maud::{Markup, html};
use tmc_proto as pb;

/// Leaves out the parameters that are empty.
pub fn link(path: &str, params: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    let query = query.extend_pairs(params.iter().filter(|(_, value)| !value.is_empty())).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// A stream, as the subject of links.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub app: &'a str,
    pub stream: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(status: &'a pb::StreamStatus) -> Place<'a> {
        Place { app: &status.app, stream: &status.name }
    }

    pub fn link(self, path: &str, params: &[(&str, &str)]) -> String {
        link(path, &[&[("app", self.app), ("stream", self.stream)], params].concat())
    }

    pub fn transaction(self, id: &str) -> String {
        self.link("/transaction", &[("id", id)])
    }

    pub fn list(self, params: &[(&str, &str)]) -> String {
        self.link("/transactions", params)
    }
}

impl maud::Render for Place<'_> {
    fn render(&self) -> Markup {
        html! { span.place { span.muted { (self.app) " / " } (self.stream) } }
    }
}

#[derive(Clone, Copy)]
pub enum Icon {
    Alert,
    Check,
    Clock,
    Cluster,
    Copy,
    Dead,
    Flow,
    Groups,
    Jobs,
    List,
    Moon,
    Overview,
    Pause,
    Route,
    Screen,
    Search,
    Settings,
    Sun,
}

pub fn icon(icon: Icon) -> Markup {
    let path = match icon {
        Icon::Alert => "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1",
        Icon::Check => "M4 10.5l4 4 8-9",
        Icon::Clock => "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6.5V10l2.5 1.5",
        Icon::Cluster => "M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.1M6 13.5h.1",
        Icon::Copy => "M7 7h9v9H7zM4 13V4h9",
        Icon::Dead => "M10 3a7 7 0 100 14 7 7 0 000-14zM7.5 7.5l5 5M12.5 7.5l-5 5",
        Icon::Flow => "M2 8h4v4H2zM14 3h4v4h-4zM14 13h4v4h-4zM6 10c5 0 3-5 8-5M6 10c5 0 3 5 8 5",
        Icon::Groups => "M10 3l7 3.5-7 3.5-7-3.5zM3 10l7 3.5 7-3.5M3 13.5l7 3.5 7-3.5",
        Icon::Jobs => "M16.5 9A6.6 6.6 0 004.5 6.5M4 3v4h4M3.5 11a6.6 6.6 0 0012 2.5M16 17v-4h-4",
        Icon::List => "M7 5h10M7 10h10M7 15h10M3.5 5h.1M3.5 10h.1M3.5 15h.1",
        Icon::Moon => "M16.5 11.5A6.8 6.8 0 118.5 3.5a5.7 5.7 0 008 8z",
        Icon::Overview => "M2 10h3.5L8 4l4 12 2.5-6H18",
        Icon::Pause => "M7 5v10M13 5v10",
        Icon::Route => "M3 15h3c5 0 2-9 7-9h4M14 3l3 3-3 3",
        Icon::Screen => "M3 4h14v9H3zM7 17h6M10 13v4",
        Icon::Search => "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4",
        Icon::Settings => "M3 6h7M14 6h3M3 14h3M10 14h7M12 4a2 2 0 100 4 2 2 0 000-4zM8 12a2 2 0 100 4 2 2 0 000-4z",
        Icon::Sun => "M10 7a3 3 0 100 6 3 3 0 000-6zM10 2v2M10 16v2M2 10h2M16 10h2M4 4l2 2M14 14l2 2M4 16l2-2M14 6l2-2",
    };
    html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(path) {} } }
}

pub fn logo() -> Markup {
    html! { img src=(super::asset("icon.svg")) alt="" width="26" height="26"; }
}

pub fn token(v: &Visit) -> Markup {
    html! { input type="hidden" name="token" value=(v.token); }
}

pub fn badge(v: &Visit, state: &str) -> Markup {
    let (name, tone) = words::state(v, state);
    html! { span.badge.(tone) { (name) } }
}

pub fn heading(title: &str, about: &str, tools: Markup) -> Markup {
    html! { header.heading { div { h1 { (title) } p.muted { (about) } } .buttons { (tools) } } }
}

/// Says why there is nothing, and what to do first.
pub fn empty(picture: Icon, title: &str, advice: &str, more: Markup) -> Markup {
    html! { section.card.empty { (icon(picture)) h2 { (title) } p.muted { (advice) } (more) } }
}

pub fn copy(v: &Visit, text: &str) -> Markup {
    let name = v.t("Copy", "复制");
    html! { button.copy type="button" data-copy=(text) title=(name) aria-label=(name) { (icon(Icon::Copy)) } }
}

pub fn command(v: &Visit, text: &str) -> Markup {
    html! { .command { pre tabindex="0" { (text) } (copy(v, text)) } }
}

/// A column whose name starts with `>` holds numbers.
pub fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        .scroll {
            table {
                thead {
                    tr { @for name in columns { th.number[name.starts_with('>')] { (name.trim_start_matches('>')) } } }
                }
                tbody { (rows) }
            }
        }
    }
}

/// A cell that leads to what it counts.
pub fn count_cell(count: u64, tone: &str, href: &str) -> Markup {
    html! {
        td.number { @if count == 0 { span.faint { "0" } } @else { a.(tone) href=(href) { (units::count(count)) } } }
    }
}

pub fn unanswered(v: &Visit, streams: &[pb::Unanswered]) -> Markup {
    html! {
        @for it in streams {
            p.notice.bad role="alert" {
                (Place { app: &it.app, stream: &it.stream })
                (v.t(" did not answer, so this page may lack something: ", " 没有响应，本页可能不完整："))
                (it.error.as_ref().map_or("", |error| &error.detail))
            }
        }
    }
}

/// Narrows a page to one application, where there are several.
pub fn app_picker(v: &Visit) -> Markup {
    let streams = v.caller_in(None).and_then(|caller| caller.streams_in_view("")).unwrap_or_default();
    let apps = std::collections::BTreeSet::from_iter(streams.iter().map(|stream| stream.name().app.as_str()));
    html! {
        @if apps.len() > 1 {
            form action=(v.uri.path()) data-auto {
                select name="app" aria-label=(v.t("Application", "应用")) {
                    option value="" { (v.t("All applications", "全部应用")) }
                    @for app in apps { option value=(app) selected[v.param("app") == Some(app)] { (app) } }
                }
                noscript { button { (v.t("Show", "显示")) } }
            }
        }
    }
}
