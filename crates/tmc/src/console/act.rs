//! Turns a confirmed form into calls.

use super::deeds::{self, Deed, Pick, Subject};
use super::parts::{Place, link, table};
use super::visit::Visit;
use super::{Answer, layout, list_filters};
use axum::response::{IntoResponse, Redirect};
use futures_util::future::join_all;
use maud::html;
use tmc_engine::{JobState, StreamName};
use tmc_lifecycle::{Action, Code, Error, Outcome};
use tmc_proto as pb;

const ACTIONS: [Action; 6] =
    [Action::ResendDead, Action::MarkDead, Action::Discard, Action::Check, Action::Release, Action::Dismiss];

pub async fn perform(v: Visit) -> Answer {
    let deed = Deed::named(v.param("do").unwrap_or_default())?;
    let (caller, by, reason) = (v.caller()?, None, reason(&v));
    let [stream, route, topic, group] = ["stream", "route", "topic", "group"].map(|it| v.owned(it).unwrap_or_default());
    match deeds::subject(&v, deed) {
        Subject::Transactions => return on_picks(&v, deed).await,
        Subject::Matches => return start_jobs(&v, deed).await,
        Subject::Route => {
            caller.set_paused(deed.name == "pause", pb::RouteRequest { stream, route, by, reason }).await?;
        }
        Subject::Group if deed.name == "rewind" => {
            let since = v.field("since").map(list_filters::in_utc);
            caller.rewind_group(pb::RewindRequest { topic, group, since, by, reason }).await?;
        }
        Subject::Group => drop(caller.delete_group(pb::GroupRequest { topic, group, by, reason }).await?),
        Subject::Job => {
            let to = match deed.name {
                "pause-job" => JobState::Paused,
                "resume-job" => JobState::Running,
                _ => JobState::Cancelled,
            };
            let id = v.param("job").and_then(|id| id.parse().ok()).unwrap_or_default();
            caller.steer_job(to, pb::JobRequest { stream, id }).await?;
        }
    }
    done(v.back().unwrap_or("/"))
}

pub fn reason(v: &Visit) -> Option<String> {
    v.field("reason").map(|reason| reason.trim().into())
}

pub fn done(at: &str) -> Answer {
    Ok(Redirect::to(&format!("{at}{}done=1", if at.contains('?') { '&' } else { '?' })).into_response())
}

async fn on_picks(v: &Visit, deed: &Deed) -> Answer {
    let picks = deeds::picks(v)?;
    let results = join_all(picks.iter().map(|pick| on_one(v, deed, pick.clone()))).await;
    let failures = Vec::from_iter(picks.iter().zip(results).filter_map(|(pick, result)| Some((pick, result.err()?))));
    match (&failures[..], picks.len()) {
        ([], _) if deed.name == "delete" && v.param("id").is_some() => done("/transactions"),
        ([], _) => done(v.back().unwrap_or("/")),
        ([(_, error)], 1) => Err(error.clone()),
        (_, all) => {
            let good = all - failures.len();
            let title = v.t(format!("Done for {good} of {all}"), format!("{all} 个中完成了 {good} 个"));
            let rows = html! {
                @for ((app, stream, id), error) in &failures {
                    tr {
                        td { a.mono href=(Place { app, stream }.transaction(id)) { (id) } } td.wide { (error.detail) }
                    }
                }
            };
            let content = html! {
                header.heading { h1 { (title) } a.button href=(v.back().unwrap_or("/")) { (v.t("Go back", "返回")) } }
                section.card { (table(&[v.t("Transaction", "事务"), v.t("Why not", "失败原因")], rows)) }
            };
            layout::page(v, &title, content)
        }
    }
}

async fn on_one(v: &Visit, deed: &Deed, (app, stream, id): Pick) -> Result<(), Error> {
    let (caller, reason) = (v.caller_in(Some(app.as_str()).filter(|app| !app.is_empty()))?, reason(v));
    let again = (deed.name == "send-again").then_some(Action::Resend);
    if let Some(action) = ACTIONS.into_iter().find(|action| action.name() == deed.name).or(again) {
        let (message, route) = (v.owned("message"), v.owned("route"));
        return caller
            .operate(action, pb::ActionRequest { stream, id, by: None, reason, message, route })
            .await
            .map(drop);
    }
    let outcome = match deed.name {
        "commit" => Outcome::Commit,
        "rollback" => Outcome::Rollback,
        "delete" => {
            let force = Some(v.field("force").is_some());
            return caller.delete(pb::DeleteRequest { stream, id, by: None, reason, force }).await.map(drop);
        }
        other => return Err(Error::new(Code::InvalidField, format!("`{other}` is not for single transactions"))),
    };
    // Without a name, the decision would count as the producer's.
    let by = Some(caller.actor(None, None)?.name);
    caller.decide(outcome, pb::DecideRequest { stream, id, by, reason }).await.map(drop)
}

/// One for each stream that may hold a match.
async fn start_jobs(v: &Visit, deed: &Deed) -> Answer {
    let (filters, mut started) = (pb::SearchRequest { limit: Some(1), ..list_filters::request(v)? }, 0);
    for of in v.caller()?.streams_in_view(v.param("stream").unwrap_or_default())? {
        match start_job(v, deed, of.name(), filters.clone()).await {
            Ok(has_started) => started += usize::from(has_started),
            Err(error) if started == 0 => return Err(error),
            Err(Error { code, detail, .. }) => {
                let others = v.t(
                    format!("Jobs in {started} other streams have started; see Jobs."),
                    format!("另有 {started} 个流的任务已开始，请查看任务页。"),
                );
                return Err(Error::new(code, format!("{}: {detail}. {others}", of.name())));
            }
        }
    }
    Ok(Redirect::to(&link("/jobs", &[("app", v.param("app").unwrap_or_default())])).into_response())
}

async fn start_job(v: &Visit, deed: &Deed, of: &StreamName, filters: pb::SearchRequest) -> Result<bool, Error> {
    let (caller, stream) = (v.caller_in(Some(&of.app))?, of.stream.clone());
    let found = caller.search(pb::SearchRequest { stream: Some(stream.clone()), ..filters.clone() }).await?;
    if found == pb::SearchReply::default() {
        return Ok(false);
    }
    let pb::SearchRequest { state, topic, route, cause, since, until, .. } = filters;
    let (task, reason, as_of) = (deed.name.into(), reason(v), v.owned("as_of").filter(|_| deed.name != "replay"));
    let request =
        pb::StartJobRequest { stream, task, state, topic, route, cause, since, until, as_of, reason, ..<_>::default() };
    match caller.start_job(request).await {
        Err(error) if error.code == Code::UnknownTopic && found.results.is_empty() => Ok(false),
        started => started.map(|_| true),
    }
}
