//! The live configuration: its entries, the forms that change them, the keys, and the history.

mod change;
mod editor;
mod fields;
mod history;
mod keys;
mod kinds;
mod listing;

use super::guard::Entry;
use super::parts::heading;
use super::visit::Visit;
use super::{Answer, form, layout, page};
use crate::api::Api;
use axum::Router;
use maud::{Markup, html};
use std::sync::Arc;

pub fn router() -> Router<Arc<Api>> {
    Router::new()
        .route("/settings", page(listing::applications))
        .route("/settings/destinations", page(listing::destinations))
        .route("/settings/data-sources", page(listing::data_sources))
        .route("/settings/keys", page(keys::list))
        .route("/settings/key", page(keys::ask).merge(form(Entry::SignedIn, keys::change)))
        .route("/settings/history", page(history::show))
        .route("/settings/document", page(editor::document))
        .route("/settings/edit", page(editor::entry))
        .route("/settings/change", page(change::preview).merge(form(Entry::SignedIn, change::take)))
}

fn tab(v: &Visit, tools: Markup, content: Markup) -> Answer {
    let tabs = [
        ("/settings", v.t("Applications", "应用")),
        ("/settings/destinations", v.t("Destinations", "目的地")),
        ("/settings/data-sources", v.t("Data sources", "数据源")),
        ("/settings/keys", v.t("Keys", "密钥")),
        ("/settings/history", v.t("History and audit log", "历史与审计日志")),
        ("/settings/document", "TOML"),
    ];
    let title = v.t("Configuration", "配置");
    let about = v.t("A change reaches every node, with no restart.", "修改会同步到所有节点，无需重启。");
    let content = html! {
        (heading(title, about, html! { @if v.may_act { (tools) } }))
        nav.tabs aria-label=(title) {
            @for (path, name) in tabs {
                a href=(path) aria-current=[(v.uri.path() == path).then_some("true")] { (name) }
            }
        }
        (content)
    };
    layout::page(v, title, content)
}
