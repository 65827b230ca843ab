//! A change to the configuration: its preview, a test of its connections, and applying it.

use super::editor;
use crate::console::parts::{badge, token};
use crate::console::visit::Visit;
use crate::console::{Answer, act, confirm, layout};
use maud::{Markup, html};
use tmc_lifecycle::{Code, Error};
use tmc_proto as pb;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Preview,
    Test,
    Apply,
}

pub async fn take(v: Visit) -> Answer {
    match v.param("step") {
        Some("apply") => apply(&v).await,
        Some("test") => test(&v).await,
        _ => preview(v).await,
    }
}

/// The URL says what to `remove` or which version to go back `to`, or else the form has a document or an entry.
async fn call(v: &Visit, step: Step, force: bool) -> Result<pb::ConfigChange, Error> {
    let (caller, dry_run, force, reason) = (v.caller_in(None)?, Some(step != Step::Apply), Some(force), act::reason(v));
    let number = |text: &str| text.parse().map_err(|_| Error::new(Code::InvalidField, "a version is a number"));
    let version = v.field("version").map(number).transpose()?;
    if let Some(to) = v.param("to").map(number).transpose()? {
        return caller
            .roll_back_config(pb::RollBackConfigRequest { to, dry_run, force, version, reason, by: None })
            .await;
    }
    let edits = match (v.owned("remove"), v.param("path")) {
        (Some(path), _) => vec![pb::ConfigEdit { path, value: None }],
        (None, Some(_)) => vec![editor::edit(v).await?],
        (None, None) => Vec::new(),
    };
    let document = v.field("document").map(String::from);
    let connect = Some(step == Step::Test);
    caller
        .apply_config(pb::ApplyConfigRequest { document, edits, dry_run, connect, force, version, reason, by: None })
        .await
}

pub async fn preview(v: Visit) -> Answer {
    let (change, objection) = match call(&v, Step::Preview, false).await {
        Ok(change) => (change, None),
        Err(refusal) => (call(&v, Step::Preview, true).await?, Some(refusal.detail)),
    };
    let title = match change.differences.len() {
        0 => v.t("Nothing would change", "没有任何变化"),
        _ => v.t("Apply this change?", "应用此变更？"),
    };
    // What was typed is in the editor's form, on the page under the dialog.
    let is_of_editor = v.method == "POST";
    let content = html! {
        form.card.sheet.stack method="post" data-dialog data-with-editor[is_of_editor] {
            h1 { (title) }
            (differences(&v, &change.differences))
            (warnings(&change.warnings))
            (token(&v))
            input type="hidden" name="version" value=(change.version);
            @if let Some(objection) = objection {
                p.notice.bad { (objection) }
                label.tick { input type="checkbox" name="force" required; (v.t("Do it all the same", "仍然执行")) }
            }
            @if !change.differences.is_empty() { (confirm::reason(&v)) }
            .buttons.end {
                (confirm::go_back(&v))
                @if !change.differences.is_empty() {
                    button.primary formaction=(v.here_with(&[("step", "apply")])) { (v.t("Apply", "应用")) }
                }
            }
        }
    };
    layout::page(&v, title, content)
}

async fn test(v: &Visit) -> Answer {
    let (mut probes, title) = (call(v, Step::Test, true).await?.probes, v.t("Connections", "连接测试"));
    // With nothing changed, every connection is tried.
    if let Some(path) = v.param("path") {
        probes
            .retain(|probe| probe.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')));
    }
    let content = html! {
        section.card.sheet.stack {
            h1 { (title) }
            @for probe in &probes {
                div {
                    .line { (badge(v, if probe.error.is_some() { "down" } else { "healthy" })) code { (probe.path) } }
                    @if let Some(error) = &probe.error { code.error { (error) } }
                }
            }
            p.muted {
                @if probes.is_empty() { (v.t("There is no connection to try.", "没有可测试的连接。")) }
                @else {
                    (v.t(
                        "Tried from this node. No message was sent, and nothing was changed.",
                        "由当前节点发起，未发送消息，也未修改配置。",
                    ))
                }
            }
            .buttons.end { (confirm::go_back(v)) }
        }
    };
    layout::page(v, title, content)
}

async fn apply(v: &Visit) -> Answer {
    let change = call(v, Step::Apply, v.field("force").is_some()).await?;
    let title = v.t(format!("Version {} is running", change.version), format!("版本 {} 已生效", change.version));
    outcome(v, &title, warnings(&change.warnings))
}

pub fn outcome(v: &Visit, title: &str, more: Markup) -> Answer {
    let content = html! {
        section.card.sheet.stack role="status" {
            h1 { (title) }
            (more)
            .buttons.end {
                a.button.primary href=(v.back().unwrap_or("/settings")) autofocus data-after { (v.t("Done", "完成")) }
            }
        }
    };
    layout::page(v, title, content)
}

pub fn warnings(warnings: &[String]) -> Markup {
    html! { @for warning in warnings { p.notice.warn { (warning) } } }
}

pub fn differences(v: &Visit, differences: &[pb::Difference]) -> Markup {
    html! {
        @for it in differences {
            .difference {
                .line { (badge(v, if it.change == "removed" { "dropped" } else { &it.change })) code { (it.path) } }
                @for line in &it.before { del.bad { (line) } }
                @for line in &it.after { ins.good { (line) } }
            }
        }
    }
}
