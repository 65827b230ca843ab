//! The form for one entry, and the one for the whole document. What is typed stays in the browser until it is applied,
//! so no page ever echoes a secret.

use super::fields::{self, Input, REST};
use super::kinds;
use crate::console::parts::{heading, link, token};
use crate::console::visit::Visit;
use crate::console::{Answer, layout};
use crate::live::{Path, invalid};
use maud::{Markup, html};
use tmc_lifecycle::Error;
use tmc_proto as pb;
use toml::Table;

/// The URL has the `path` of an entry, or of the list that a `new` one joins.
struct Subject {
    path: Path,
    list: String,
    is_new: bool,
}

impl Subject {
    fn of(v: &Visit) -> Result<Subject, Error> {
        let (path, is_new) = (Path::parse(v.param("path").unwrap_or_default())?, v.param("new").is_some());
        let list = path.0.iter().nth_back(usize::from(!is_new)).cloned().unwrap_or_default();
        Ok(Subject { path, list, is_new })
    }
}

pub async fn entry(v: Visit) -> Answer {
    let (config, Subject { path, list, is_new }) = (v.caller_in(None)?.config(<_>::default()).await?, Subject::of(&v)?);
    let (missing, found) =
        (|| invalid(format!("there is no entry {path}")), config.entries.iter().find(|it| it.steps == path.0));
    let noun = kinds::noun(&v, &list).filter(|_| is_new || found.is_some()).ok_or_else(missing)?;
    let mut rest: Table = found.and_then(|entry| entry.value.parse().ok()).unwrap_or_default();
    let kind = rest.remove("kind").map(|kind| fields::shown(&kind).trim().to_lowercase()).or(v.owned("kind"));
    let all = kinds::fields(&v, &list, kind.as_deref().unwrap_or_default());
    let controls =
        Vec::from_iter(all.iter().map(|it| it.control(&v, &it.take_from(&mut rest).unwrap_or_default(), &config)));
    let is_fixed = found.is_some_and(|entry| entry.fixed);
    let title = if is_new {
        v.t(format!("New {noun}"), format!("新建{noun}"))
    } else {
        path.0.last().cloned().unwrap_or_default()
    };
    let about = itertools::join([Some(path.to_string()), kind.clone()].into_iter().flatten(), " · ");
    let inputs = html! {
        @if let Some(kind) = &kind { input type="hidden" name="kind" value=(kind); }
        @if is_fixed { p.notice.warn.whole { (v.t("Only the start-up file can change this.", "只有启动配置文件能修改此项。")) } }
        @if is_new && kinds::is_named(&list) {
            label.whole { (v.t("Name", "名称")) input name="name" required autofocus; }
        }
        @for control in controls { (control) }
        @if all.iter().any(|field| matches!(field.input, Input::Secret)) {
            p.muted.whole {
                (v.t("To keep a secret out of the store, write ", "若不想保存明文机密，可填写 "))
                code { r#"{ env = "NAME" }"# } (v.t(" or ", " 或 ")) code { r#"{ file = "PATH" }"# } (v.t(".", "。")) br;
                code { "{ hidden = … }" } (v.t(" leaves a secret as it is.", " 表示保持不变。"))
            }
        }
        label.whole {
            (v.t("Further settings, in TOML", "其他设置（TOML）"))
            textarea name=(REST) rows="4" spellcheck="false" { (rest.to_string()) }
        }
    };
    let back = v.back().unwrap_or("/settings");
    let removal = link("/settings/change", &[("remove", &path.to_string()), ("back", back)]);
    let tools = html! {
        @if v.may_act && !is_new && !is_fixed { a.button href=(removal) data-dialog { (v.t("Remove", "移除")) } }
    };
    let content = html! {
        .narrow.stack {
            (heading(&title, &about, tools)) (editor(&v, &config, !is_fixed, kinds::connects(&list), inputs))
        }
    };
    layout::page(&v, &title, content)
}

pub async fn document(v: Visit) -> Answer {
    let config = v.caller_in(None)?.config(<_>::default()).await?;
    let inputs = html! {
        label.whole {
            (v.t("The whole configuration, with its secrets hidden", "完整配置（机密已隐藏）"))
            textarea name="document" rows="24" spellcheck="false" required { (config.document) }
        }
    };
    super::tab(&v, html! {}, editor(&v, &config, true, true, inputs))
}

fn editor(v: &Visit, config: &pb::Config, is_open: bool, connects: bool, inputs: Markup) -> Markup {
    let (is_open, step) = (is_open && v.may_act, |step| v.carried_to("/settings/change", &[("step", step)]));
    html! {
        form #editor.card method="post" action=(step("preview")) autocomplete="off" data-dialog {
            (token(v))
            input type="hidden" name="version" value=(config.version);
            fieldset disabled[!is_open] { (inputs) }
            @if is_open {
                footer.buttons {
                    button.primary formaction=(step("preview")) { (v.t("Preview the change", "预览变更")) }
                    @if connects { button formaction=(step("test")) { (v.t("Test connection", "测试连接")) } }
                    noscript { (v.t("This form needs JavaScript.", "此表单需要启用 JavaScript。")) }
                    a.button.quiet.push href=(v.back().unwrap_or("/settings")) { (v.t("Go back", "返回")) }
                }
            }
        }
    }
}

/// What the form for one entry asks for.
pub async fn edit(v: &Visit) -> Result<pb::ConfigEdit, Error> {
    let Subject { mut path, list, is_new } = Subject::of(v)?;
    let mut settings =
        fields::settings(&kinds::fields(v, &list, v.field("kind").unwrap_or_default()), |it| v.field(it))?;
    if let Some(kind) = v.field("kind") {
        settings.entry("kind").or_insert(kind.into());
    }
    if is_new && kinds::is_named(&list) {
        path = path.then(v.field("name").unwrap_or_default().trim());
        if v.caller_in(None)?.config(<_>::default()).await?.entries.iter().any(|entry| entry.steps == path.0) {
            return Err(invalid(format!("there already is a {path}")));
        }
    }
    Ok(pb::ConfigEdit { path: path.to_string(), value: Some(settings.to_string()) })
}
