//! The question before each action: what it will do, to what, and why.

use super::deeds::{self, Deed, Pick, Subject};
use super::parts::{Place, token};
use super::visit::Visit;
use super::{Answer, layout, list_filters, units, words};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tmc_lifecycle::{Code, Error, limits};
use tmc_proto as pb;

const SHOWN: usize = 5;

pub async fn show(v: Visit) -> Answer {
    let deed = Deed::named(v.param("do").unwrap_or_default())?;
    let (subject, mut action) = (deeds::subject(&v, deed), v.carried_to("/act", &[]));
    let details = match subject {
        Subject::Transactions => transactions(&v, deed, &deeds::picks(&v)?),
        Subject::Matches => {
            let (since, until, newest) = span_of_matches(&v).await?;
            let as_of = v.owned("as_of").unwrap_or_else(|| format!("{:.3}", v.now));
            action = v.carried_to("/act", &[("within", ""), ("since", &since), ("until", &until), ("as_of", &as_of)]);
            matches(&v, &since, &until, &as_of, &newest)
        }
        _ => facts(&v, html! {}),
    };
    let title = deed.label(&v);
    let content = html! {
        form.card.sheet.stack method="post" action=(action) {
            h1 { (title) (v.t("?", "？")) }
            p { (deed.effect(&v)) }
            (details)
            (token(&v))
            @if subject != Subject::Job { (reason(&v)) }
            @if deed.name == "rewind" {
                label {
                    (v.t("From this time, in UTC. Empty for all that is kept", "起始时间（UTC），留空表示全部"))
                    input type="datetime-local" name="since" step="1";
                }
            }
            .buttons.end {
                (go_back(&v))
                button.primary.danger[deed.is_final] { (title) }
            }
        }
    };
    layout::page(&v, title, content)
}

pub fn reason(v: &Visit) -> Markup {
    html! {
        label {
            (v.t("Reason", "原因"))
            input name="reason" required pattern=r".*\S.*" autofocus autocomplete="off" maxlength=(limits::REASON_BYTES / 4)
                placeholder=(v.t("Goes on record, with your name", "将与你的名字一同记录"));
        }
    }
}

pub fn go_back(v: &Visit) -> Markup {
    html! { a.button href=(v.back().unwrap_or("/")) data-close { (v.t("Go back", "返回")) } }
}

/// Ends at the newest match, so that the job reaches nothing later than what was confirmed.
async fn span_of_matches(v: &Visit) -> Result<(String, String, Vec<pb::Found>), Error> {
    let request = pb::SearchRequest { limit: Some(SHOWN as u32), ..list_filters::request(v)? };
    let since = request.since.clone().unwrap_or_default();
    let reply = v.caller()?.search(request).await?;
    if !reply.unanswered.is_empty() {
        let why =
            v.t("A stream did not answer. Try again, or choose one stream.", "有流未响应。请重试，或只选择一个流。");
        return Err(Error::new(Code::Unavailable, why));
    }
    let newest = reply.results.first().and_then(|found| Some(&found.transaction.as_ref()?.prepared_at));
    let nothing = || Error::new(Code::WrongState, v.t("Nothing matches any more.", "已没有符合条件的事务。"));
    let newest = newest.or(reply.reached.as_ref()).and_then(|time| time.parse::<Timestamp>().ok());
    let until = newest.ok_or_else(nothing)? + SignedDuration::from_millis(1);
    Ok((since, format!("{until:.3}"), reply.results))
}

fn matches(v: &Visit, since: &str, until: &str, as_of: &str, newest: &[pb::Found]) -> Markup {
    let more = html! {
        @if !since.is_empty() { dt { (v.t("Prepared from", "预提交不早于")) } dd { (units::exact(since)) " UTC" } }
        dt { (v.t("Prepared before", "预提交早于")) } dd { (units::exact(until)) " UTC" }
        @if v.param("state").is_some() { dt { (v.t("In that state by", "进入该状态不晚于")) } dd { (units::exact(as_of)) " UTC" } }
        dt { (v.t("The newest", "最新的几个")) }
        dd { @for found in newest.iter().flat_map(|found| &found.transaction) { div { code { (found.id) } } } }
    };
    html! {
        p { strong { (v.t("A job will do this to all that matches:", "批量任务将处理所有符合以下条件的事务：")) } }
        (facts(v, more))
    }
}

fn transactions(v: &Visit, deed: &Deed, picks: &[Pick]) -> Markup {
    let more = html! {
        dt { (v.t(if picks.len() == 1 { "Transaction" } else { "Transactions" }, "事务")) }
        dd {
            @for (.., id) in picks.iter().take(SHOWN) { div { code { (id) } } }
            @if let more @ 1.. = picks.len().saturating_sub(SHOWN) {
                (v.t(format!("and {more} more"), format!("以及另外 {more} 个")))
            }
        }
    };
    html! {
        (facts(v, more))
        @for (app, stream, id) in picks {
            input type="hidden" name="pick" value=(deeds::pick(Place { app, stream }, id));
        }
        @if deed.name == "delete" {
            label.tick { input type="checkbox" name="force"; (v.t("Even if it is unfinished", "即使尚未结束")) }
        }
    }
}

fn facts(v: &Visit, more: Markup) -> Markup {
    let names = [
        ("app", v.t("Application", "应用")),
        ("stream", v.t("Stream", "流")),
        ("topic", v.t("Topic", "主题")),
        ("route", v.t("Route", "路由")),
        ("group", v.t("Group", "消费组")),
        ("message", v.t("Message", "消息")),
        ("cause", v.t("Cause", "原因")),
        ("job", v.t("Job", "任务")),
    ];
    html! {
        dl.facts.boxed {
            @for (param, name) in names { @if let Some(value) = v.param(param) { dt { (name) } dd { (value) } } }
            @if let Some(state) = v.param("state") { dt { (v.t("State", "状态")) } dd { (words::state(v, state).0) } }
            (more)
        }
    }
}
