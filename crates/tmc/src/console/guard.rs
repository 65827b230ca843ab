//! What every request to the console passes: its session, the defence against forged forms, and the browser's policy.

use super::parts::link;
use super::visit::{Visit, pairs};
use super::{Answer, layout};
use crate::api::{Api, Role};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::{HeaderValue, Method};
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::future::BoxFuture;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};

pub const TOKEN_COOKIE: &str = "tmc_form";
const STRANGERS_FORM_BYTES: usize = 16 << 10;
const FORM_BYTES: usize = 4 << 20;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Anyone,
    SignedIn,
}

pub fn handler<F: Future<Output = Answer> + Send + 'static>(
    entry: Entry,
    answer: fn(Visit) -> F,
) -> impl Fn(State<Arc<Api>>, Request) -> BoxFuture<'static, Response> + Clone + Send + Sync + 'static {
    move |State(api), request| {
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let mut visit = Visit::new(api, head);
            let answered = match admit(&mut visit, entry, body).await {
                Ok(()) => answer(visit.clone()).await,
                Err(error) => Err(error),
            };
            protect(&visit, answered.unwrap_or_else(|error| refuse(&visit, error)))
        })
    }
}

async fn admit(visit: &mut Visit, entry: Entry, body: Body) -> Result<(), Error> {
    match visit.caller_in(None) {
        Err(error) if entry == Entry::SignedIn || error.code != Code::Unauthenticated => return Err(error),
        admitted => visit.may_act = admitted.is_ok_and(|caller| caller.role() != Some(Role::Viewer)),
    }
    if visit.method != Method::POST {
        return Ok(());
    }
    let limit = if entry == Entry::SignedIn { FORM_BYTES } else { STRANGERS_FORM_BYTES };
    let too_large =
        |why| Error::new(Code::TooLarge, format!("the form must arrive whole, within {limit} bytes: {why}"));
    visit.form = pairs(&axum::body::to_bytes(body, limit).await.map_err(too_large)?);
    let has_token = visit.cookie(TOKEN_COOKIE).is_some_and(|own| visit.field("token") == Some(own));
    if !has_token || !is_from_own_page(visit) {
        let why = visit.t(
            "This form did not come from the console's own page. Open the page again, with cookies allowed.",
            "该表单并非来自控制台自己的页面。请允许 Cookie 后重新打开页面。",
        );
        return Err(Error::new(Code::Forbidden, why));
    }
    Ok(())
}

/// A neighbour on the same host or domain can plant the token's cookie, but it cannot forge these headers.
fn is_from_own_page(visit: &Visit) -> bool {
    if let Some(site) = visit.header("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = visit.header(ORIGIN.as_str()) else { return true };
    let hosts = [visit.header(HOST.as_str()), visit.header("x-forwarded-host")];
    origin.split_once("://").is_some_and(|(_, from)| hosts.iter().flatten().any(|host| host.eq_ignore_ascii_case(from)))
}

fn refuse(visit: &Visit, error: Error) -> Response {
    if error.code != Code::Unauthenticated {
        return layout::failure(visit, error);
    }
    let back = if visit.method == Method::GET { visit.here() } else { "/" };
    Redirect::to(&link("/sign-in", &[("back", back)])).into_response()
}

fn protect(visit: &Visit, mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if visit.cookie(TOKEN_COOKIE).is_none() {
        visit.set_cookie(&mut response, TOKEN_COOKIE, &visit.token, None);
    }
    response
}
