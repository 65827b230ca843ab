//! Making, rotating and revoking keys.

use super::change::{outcome, warnings};
use crate::console::parts::{Icon, badge, command, empty, link, table, token};
use crate::console::visit::Visit;
use crate::console::{Answer, act, confirm, layout, sign_in, units, words};
use maud::{Markup, html};
use tmc_proto as pb;

fn button(class: &str, deed: &str, id: &str, name: &str) -> Markup {
    let href = link("/settings/key", &[("do", deed), ("id", id), ("back", "/settings/keys")]);
    html! { a.button.(class) href=(href) data-dialog { (name) } }
}

pub async fn list(v: Visit) -> Answer {
    let keys = v.caller_in(None)?.keys(<_>::default()).await?.keys;
    let rows = html! {
        @for key in &keys {
            tr {
                td { strong { (key.app.as_ref().or(key.operator.as_ref()).map_or("", |name| name)) } }
                td { (words::role(&v, key.role.as_deref())) }
                td.mono { (key.id) }
                td {
                    @match &key.expires_at {
                        Some(time) => { span.badge.warn { (v.t("Ends ", "将失效：")) (units::relative(&v, time)) } }
                        None => (badge(&v, if key.revoked { "revoked" } else { "valid" })),
                    }
                }
                td.number.muted {
                    @if let Some(time) = &key.created_at { (units::relative(&v, time)) } @else {
                        (v.t("in the configuration", "来自配置"))
                    }
                }
                td.tools {
                    @if v.may_act && !key.revoked {
                        (button("small", "rotate", &key.id, v.t("Rotate", "轮换")))
                        (button("small", "revoke", &key.id, v.t("Revoke", "吊销")))
                    }
                }
            }
        }
    };
    let content = html! {
        @if keys.is_empty() {
            @let advice = v.t(
                "Anyone on this machine is an admin. Make an admin's key first: from then on, every call needs a key.",
                "本机上的任何人都是管理员。请先创建管理员密钥，此后所有调用都需要密钥。",
            );
            (empty(Icon::Settings, v.t("No keys yet", "还没有密钥"), advice, html! {}))
        } @else {
            section.card {
                (table(&v.t(
                    ["Holder", "Role", "Id", "State", ">Made", ""],
                    ["持有者", "角色", "ID", "状态", ">创建于", ""],
                ), rows))
            }
        }
    };
    super::tab(&v, button("primary", "create", "", v.t("New key", "新建密钥")), content)
}

pub async fn ask(v: Visit) -> Answer {
    let (id, deed) = (v.param("id").unwrap_or_default(), v.param("do"));
    let (title, effect) = match deed {
        Some("rotate") => v.t(
            ["Rotate", "Makes a new key for the same holder, and ends this one after a grace."],
            ["轮换", "为同一持有者创建新密钥，旧密钥在宽限期后失效。"],
        ),
        Some("revoke") => v.t(
            ["Revoke", "Ends the key and its sessions at once, and for good."],
            ["吊销", "立即且永久地终止该密钥及其会话。"],
        ),
        _ => v.t(
            ["New key", "Its holder is made too, if there is none of that name."],
            ["新建密钥", "若该名称的持有者不存在，将一并创建。"],
        ),
    }
    .into();
    let content = html! {
        form.card.sheet.stack method="post" data-dialog {
            h1 { (title) " " code { (id) } }
            p { (effect) }
            (token(&v))
            @match deed {
                Some("rotate") => { label { (v.t("Grace", "宽限期")) input name="grace" placeholder="24h"; } }
                Some("revoke") => {}
                _ => {
                    label { (v.t("Holder", "持有者")) input name="holder" required autofocus; }
                    label {
                        (v.t("Role", "角色"))
                        select name="role" {
                            @for role in [Some("admin"), Some("viewer"), None] {
                                option value=(role.unwrap_or_default()) selected[role.is_none() && v.key.is_some()] {
                                    (words::role(&v, role))
                                }
                            }
                        }
                    }
                }
            }
            (confirm::reason(&v))
            .buttons.end {
                (confirm::go_back(&v)) button.primary.danger[deed == Some("revoke")] formaction=(v.here()) { (title) }
            }
        }
    };
    layout::page(&v, title, content)
}

pub async fn change(v: Visit) -> Answer {
    let (caller, reason, typed) =
        (v.caller_in(None)?, act::reason(&v), |name| v.field(name).map(|it| it.trim().to_owned()));
    let end = pb::EndKeyRequest { id: v.owned("id").unwrap_or_default(), grace: typed("grace"), by: None, reason };
    let made = match v.param("do") {
        Some("revoke") => {
            return outcome(&v, v.t("Revoked", "已吊销"), warnings(&caller.revoke_key(end).await?.warnings));
        }
        Some("rotate") => caller.rotate_key(end).await?,
        _ => {
            let (holder, role) = (typed("holder"), typed("role"));
            let (app, operator) = if role.is_some() { (None, holder) } else { (holder, None) };
            caller.create_key(pb::CreateKeyRequest { app, operator, role, by: None, reason: end.reason }).await?
        }
    };
    let shown = html! {
        p { (v.t("TMC keeps only its hash, so it is never shown again.", "TMC 只保存它的哈希值，之后不会再次显示。")) }
        (command(&v, &made.key))
        (warnings(&made.warnings))
    };
    let mut response = outcome(&v, v.t("Copy the key now", "请立即复制密钥"), shown)?;
    // The first key would otherwise lock out the person who made it.
    if v.key.is_none() {
        sign_in::begin_session(&v, &made.key, &mut response);
    }
    Ok(response)
}
