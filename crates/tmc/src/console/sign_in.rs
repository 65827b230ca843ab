//! Signing in and out, and the choice of language and theme.

use super::layout::{document, preferences};
use super::parts::{logo, token};
use super::visit::{SESSION_COOKIE, Visit};
use super::{Answer, layout};
use crate::api::SESSION_LIFE;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use std::time::Duration;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn go_back(v: &Visit) -> Response {
    Redirect::to(v.back().unwrap_or("/")).into_response()
}

pub async fn show(v: Visit) -> Answer {
    Ok(if v.caller_in(None).is_ok() { go_back(&v) } else { form(&v, false) })
}

pub async fn enter(mut v: Visit) -> Answer {
    v.key = v.field("key").map(|key| key.trim().into());
    let Some(key) = v.key.as_ref().filter(|_| v.caller_in(None).is_ok()) else {
        return Ok((StatusCode::FORBIDDEN, form(&v, true)).into_response());
    };
    let mut response = go_back(&v);
    begin_session(&v, key, &mut response);
    Ok(response)
}

pub fn begin_session(v: &Visit, key: &str, response: &mut Response) {
    v.set_cookie(response, SESSION_COOKIE, &v.api.seal_session(key).unwrap_or_default(), Some(SESSION_LIFE));
}

pub async fn leave(v: Visit) -> Answer {
    let mut response = Redirect::to("/sign-in").into_response();
    v.set_cookie(&mut response, SESSION_COOKIE, "", Some(Duration::ZERO));
    Ok(response)
}

pub async fn prefer(v: Visit) -> Answer {
    let mut response = go_back(&v);
    for (name, choices) in [("language", &["en", "zh"][..]), ("theme", &layout::THEMES)] {
        if let Some(choice) = v.field(name).filter(|choice| choices.contains(choice)) {
            v.set_cookie(&mut response, &format!("tmc_{name}"), choice, Some(YEAR));
        }
    }
    Ok(response)
}

fn form(v: &Visit, was_refused: bool) -> Response {
    let title = v.t("Sign in", "登录");
    let body = html! {
        main.gate {
            form.card.stack method="post" action=(v.here_with(&[])) {
                .brand { (logo()) "TMC" }
                h1 { (title) }
                p.muted { (v.t("With an operator's key, or an application's.", "使用运维人员或应用的密钥。")) }
                @if was_refused { p.notice.bad role="alert" { (v.t("This key is not known.", "无法识别该密钥。")) } }
                (token(v))
                label {
                    (v.t("Key", "密钥"))
                    input type="password" name="key" required autofocus autocomplete="current-password";
                }
                button.primary { (title) }
            }
            (preferences(v))
        }
    };
    document(v, title, body)
}
