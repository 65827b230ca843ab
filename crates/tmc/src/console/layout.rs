//! What is around every page.

use super::parts::{Icon, icon, link, logo, token};
use super::visit::Visit;
use super::{Answer, asset, confirm, words};
use crate::api;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use tmc_lifecycle::Error;

pub const THEMES: [&str; 3] = ["system", "light", "dark"];

pub fn document(v: &Visit, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang=(v.t("en", "zh-Hans")) data-theme=(theme(v)) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · TMC" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("console.css"));
                script type="module" src=(asset("console.js")) {}
            }
            body { (body) }
        }
    };
    Html(page.into_string()).into_response()
}

fn theme(v: &Visit) -> &str {
    v.cookie("tmc_theme").filter(|theme| THEMES.contains(theme)).unwrap_or(THEMES[0])
}

/// A page that stays as it was loaded.
pub fn page(v: &Visit, title: &str, content: Markup) -> Answer {
    Ok(frame(v, title, false, content))
}

/// A page that the script keeps current.
pub fn live_page(v: &Visit, title: &str, content: Markup) -> Answer {
    Ok(frame(v, title, true, content))
}

fn frame(v: &Visit, title: &str, is_live: bool, content: Markup) -> Response {
    let hint = v.t("Transaction id, message id or business key", "事务 ID、消息 ID 或业务键");
    let body = html! {
        a.skip href="#main" { (v.t("Skip to the content", "跳到正文")) }
        aside {
            a.brand href="/" { (logo()) "TMC" }
            (navigation(v))
            footer { (account(v)) (preferences(v)) }
        }
        header.top {
            form.search role="search" action="/transactions" {
                (icon(Icon::Search))
                input #search type="search" name="q" value=[v.param("q")] placeholder=(hint) aria-label=(hint)
                    autocomplete="off" spellcheck="false" required;
                input type="hidden" name="jump" value="1";
                kbd { "/" }
            }
            @if is_live {
                button #pulse type="button" aria-pressed="true" {
                    span.on { (v.t("Live", "实时")) }
                    span.off { (v.t("Paused", "已暂停")) }
                    span.lost { (v.t("No answer", "无响应")) }
                }
            }
        }
        main #main data-live[is_live] { (content) }
        dialog {}
        template #unanswered {
            section.card.sheet.stack role="alert" {
                h1 { (v.t("TMC did not answer", "TMC 没有响应")) }
                p { (v.t("A change may still have been made. Look before you repeat it.", "变更可能已经生效，请先确认再重试。")) }
                .buttons.end { a.button href="/" data-close { (v.t("Go back", "返回")) } }
            }
        }
        @if v.param("done").is_some() { p.toast role="status" { (icon(Icon::Check)) (v.t("Done", "已完成")) } }
    };
    document(v, title, body)
}

fn navigation(v: &Visit) -> Markup {
    let sections = [
        ("/", Icon::Overview, v.t("Overview", "总览")),
        ("/transactions", Icon::List, v.t("Transactions", "事务")),
        ("/dead", Icon::Dead, v.t("Dead messages", "死信")),
        ("/jobs", Icon::Jobs, v.t("Jobs", "批量任务")),
        ("/flow", Icon::Flow, v.t("Flow", "流向")),
        ("/routes", Icon::Route, v.t("Routes", "路由")),
        ("/groups", Icon::Groups, v.t("Queue groups", "消费组")),
        ("/cluster", Icon::Cluster, v.t("Cluster", "集群")),
        ("/settings", Icon::Settings, v.t("Configuration", "配置")),
    ];
    // The last two concern all applications.
    let is_operator = v.caller_in(None).is_ok_and(|caller| caller.role().is_some());
    let sections = &sections[..sections.len() - if is_operator { 0 } else { 2 }];
    let here = v.uri.path();
    let is_current = |path: &str| here == path || (path != "/" && here.starts_with(path.trim_end_matches('s')));
    html! {
        nav aria-label=(v.t("Sections", "栏目")) {
            @for &(path, picture, name) in sections {
                a href=(path) aria-current=[is_current(path).then_some("page")] { (icon(picture)) (name) }
            }
        }
    }
}

fn account(v: &Visit) -> Markup {
    let caller = v.key.as_ref().and_then(|_| v.caller_in(None).ok());
    let holder = caller.and_then(|caller| match caller.role() {
        Some(role) => Some((caller.actor(None, None).ok()?.name, Some(role.name()))),
        None => Some((caller.app().ok()?.into(), None)),
    });
    html! {
        @if let Some((name, role)) = holder {
            form.account method="post" action="/sign-out" {
                (token(v))
                span { strong { (name) } small.muted { (words::role(v, role)) } }
                button.quiet { (v.t("Sign out", "退出")) }
            }
        }
    }
}

pub fn preferences(v: &Visit) -> Markup {
    let back = if v.method == "GET" { v.here_with(&[]) } else { "/".into() };
    let themes = [
        (Icon::Screen, v.t("System theme", "跟随系统")),
        (Icon::Sun, v.t("Light theme", "浅色")),
        (Icon::Moon, v.t("Dark theme", "深色")),
    ];
    html! {
        form.preferences method="post" action=(link("/prefer", &[("back", &back)])) {
            (token(v))
            button.quiet name="language" value=(v.t("zh", "en")) lang=(v.t("zh-Hans", "en")) { (v.t("中文", "English")) }
            span.switch {
                @for (value, (picture, name)) in THEMES.into_iter().zip(themes) {
                    button name="theme" value=(value) title=(name) aria-label=(name) aria-pressed=(theme(v) == value) {
                        (icon(picture))
                    }
                }
            }
        }
    }
}

pub fn failure(v: &Visit, error: Error) -> Response {
    let status = StatusCode::from_u16(crate::server::statuses_of(error.code).0).unwrap_or(StatusCode::BAD_REQUEST);
    let (title, is_unsure) = (words::failure(v, error.code), error.code.may_have_happened());
    let error = api::failure(error);
    let content = html! {
        section.card.sheet.stack role="alert" {
            h1 { (title) }
            p.verbatim { (error.detail) }
            @if is_unsure {
                p { (v.t("It may have happened all the same. Look before you repeat it.", "操作可能已经生效，请先查看再重试。")) }
            }
            p.muted { code { (error.code) } }
            .buttons { (confirm::go_back(v)) }
        }
    };
    (status, frame(v, title, false, content)).into_response()
}
