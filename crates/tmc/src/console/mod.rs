//! The console: pages that are rendered here from the same operations as the API's. It holds no rules of its own.

mod act;
mod attention;
mod body;
mod charts;
mod cluster;
mod confirm;
mod dead;
mod deeds;
mod diagnosis;
mod flow;
mod graph;
mod guard;
mod jobs;
mod layout;
mod list;
mod list_filters;
mod overview;
mod parts;
mod routes;
mod settings;
mod sign_in;
mod timeline;
mod transaction;
mod units;
mod visit;
mod words;

use crate::api::Api;
use axum::Router;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use guard::Entry;
use sha2::{Digest, Sha256};
use std::sync::{Arc, LazyLock};
use tmc_lifecycle::Error;
use visit::Visit;

type Answer = Result<Response, Error>;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];
const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/layout.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/pages.css"),
);

/// Changes with the assets, so that browsers can keep them.
static EDITION: LazyLock<String> = LazyLock::new(|| {
    let digest = ASSETS.iter().fold(Sha256::new(), |digest, (.., text)| digest.chain_update(text)).finalize();
    const_hex::encode(&digest[..6])
});

fn asset(name: &str) -> String {
    format!("/assets/{name}?{}", *EDITION)
}

pub fn router(api: Arc<Api>) -> Router {
    let mut router = Router::new()
        .route("/", page(overview::show))
        .route("/transactions", page(list::show))
        .route("/transaction", page(transaction::show))
        .route("/transaction/body", page(body::download))
        .route("/dead", page(dead::show))
        .route("/jobs", page(jobs::show))
        .route("/flow", page(flow::show))
        .route("/routes", page(routes::show_routes))
        .route("/groups", page(routes::show_groups))
        .route("/cluster", page(cluster::show))
        .merge(settings::router())
        .route("/confirm", page(confirm::show).merge(form(Entry::SignedIn, confirm::show)))
        .route("/act", form(Entry::SignedIn, act::perform))
        .route("/sign-in", get(guard::handler(Entry::Anyone, sign_in::show)).merge(form(Entry::Anyone, sign_in::enter)))
        .route("/sign-out", form(Entry::Anyone, sign_in::leave))
        .route("/prefer", form(Entry::Anyone, sign_in::prefer));
    for (name, kind, text) in ASSETS {
        // During an upgrade, a node may be asked for another release's edition.
        let serve = async move |request: Request| {
            let keep = if request.uri().query() == Some(&EDITION) { "max-age=31536000, immutable" } else { "no-store" };
            ([(CONTENT_TYPE, kind), (CACHE_CONTROL, keep), (X_CONTENT_TYPE_OPTIONS, "nosniff")], text)
        };
        router = router.route(&format!("/assets/{name}"), get(serve));
    }
    router.with_state(api)
}

fn page<F: Future<Output = Answer> + Send + 'static>(show: fn(Visit) -> F) -> MethodRouter<Arc<Api>> {
    get(guard::handler(Entry::SignedIn, show))
}

fn form<F: Future<Output = Answer> + Send + 'static>(entry: Entry, take: fn(Visit) -> F) -> MethodRouter<Arc<Api>> {
    post(guard::handler(entry, take))
}
