//! A message's body as formatted JSON, text or hex. Whatever it holds, it is only ever text on the page.

use super::visit::Visit;
use super::{Answer, transaction};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use maud::{Markup, html};
use std::fmt::Write;
use tmc_lifecycle::{Code, Error};

const TEXT_BYTES: usize = 64 << 10;
const HEX_BYTES: usize = 8 << 10;
const DEEPEST_INDENT: usize = 16;

pub fn viewer(v: &Visit, index: usize, body: &[u8]) -> Markup {
    let text = str::from_utf8(body).ok();
    let is_json = text.is_some_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    let views = [
        ("json", "JSON", is_json),
        ("text", v.t("Text", "文本"), text.is_some()),
        ("hex", v.t("Hex", "十六进制"), true),
    ];
    let views = Vec::from_iter(views.into_iter().filter(|(.., fits)| *fits));
    let view = views.iter().find(|(view, ..)| v.param("view") == Some(view)).unwrap_or(&views[0]).0;
    let limit = if view == "hex" { HEX_BYTES } else { TEXT_BYTES };
    let head = text.map_or("", |text| &text[..text.floor_char_boundary(limit)]);
    html! {
        .viewer {
            nav.tabs aria-label=(v.t("Body", "消息体")) {
                @for (own, name, _) in views {
                    a href=(v.here_with(&[("view", own)])) data-swap aria-current=[(own == view).then_some("true")] {
                        (name)
                    }
                }
                a.push href=(v.carried_to("/transaction/body", &[("message", &index.to_string())])) {
                    (v.t("Download", "下载"))
                }
            }
            pre.(view) tabindex="0" {
                code {
                    @match view {
                        "json" => (json(head)),
                        "text" => (visible(head)),
                        _ => (hex(&body[..body.len().min(limit)]))
                    }
                }
            }
            @if body.len() > limit {
                p.muted {
                    (v.t(
                        format!("The first {} KiB. The download has it all.", limit >> 10),
                        format!("仅显示前 {} KiB，完整内容请下载。", limit >> 10),
                    ))
                }
            }
        }
    }
}

pub async fn download(v: Visit) -> Answer {
    let (found, index) = (transaction::find(&v).await?, v.param("message").and_then(|index| index.parse().ok()));
    let message = index.and_then(|index: usize| found.messages.into_iter().nth(index));
    let message = message.ok_or_else(|| Error::new(Code::UnknownMessage, "the transaction has no such message"))?;
    let name = format!("attachment; filename=\"{}.bin\"", message.id);
    let headers = [(CONTENT_TYPE, "application/octet-stream".into()), (CONTENT_DISPOSITION, name)];
    Ok((headers, message.body.unwrap_or_default()).into_response())
}

/// Characters that a browser would drop, or that reorder the text, are spelled out.
fn visible(text: &str) -> String {
    let is_hidden = |it| crate::cli::output::is_unsafe(it) && !matches!(it, '\n' | '\t');
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|it| if is_hidden(it) { shown.extend(it.escape_default()) } else { shown.push(it) });
    shown
}

/// Indents the tokens as they were written. Parsing would round large numbers, and reorder or drop keys.
fn json(mut rest: &str) -> Markup {
    let (mut pieces, mut depth) = (Vec::new(), 0_usize);
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)));
    while let Some(first) = rest.trim_start().chars().next() {
        rest = rest.trim_start();
        let (token, after) = rest.split_at(token_bytes(rest, first));
        let next = after.trim_start().chars().next();
        let (class, mut text) = match first {
            '"' if next == Some(':') => ("key", visible(token)),
            '"' => ("string", visible(token)),
            ':' => ("", ": ".into()),
            '{' | '[' | '}' | ']' | ',' => ("", token.into()),
            _ => ("literal", token.into()),
        };
        let (opens, closes) = (matches!(first, '{' | '['), matches!(next, Some('}' | ']')));
        depth = (depth + usize::from(opens)).saturating_sub(closes.into());
        if opens != closes || first == ',' {
            text.push_str(&line(depth));
        }
        pieces.push((class, text));
        rest = after;
    }
    html! { @for (class, text) in pieces { @if class.is_empty() { (text) } @else { span.(class) { (text) } } } }
}

/// The text may be cut off anywhere.
fn token_bytes(text: &str, first: char) -> usize {
    let mut is_escaped = false;
    let end = match first {
        '{' | '[' | '}' | ']' | ',' | ':' => Some(1),
        '"' => text
            .bytes()
            .skip(1)
            .position(|it| {
                !std::mem::replace(&mut is_escaped, false) && {
                    is_escaped = it == b'\\';
                    it == b'"'
                }
            })
            .map(|at| at + 2),
        _ => text.find([',', '}', ']', ' ', '\n', '\r', '\t']),
    };
    end.unwrap_or(text.len())
}

fn hex(bytes: &[u8]) -> String {
    let mut dump = String::new();
    for (line, bytes) in bytes.chunks(16).enumerate() {
        let digits = itertools::join(bytes.iter().map(|byte| format!("{byte:02x}")), " ");
        let letters = String::from_iter(bytes.iter().map(|&it| if (32..127).contains(&it) { it as char } else { '.' }));
        let _ = writeln!(dump, "{:06x}  {digits:47}  {letters}", 16 * line);
    }
    dump
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let html = json(text).into_string();
        let outside_tags = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
        outside_tags.collect::<String>().replace("&quot;", "\"")
    }

    #[test]
    fn json_is_indented_and_otherwise_as_written() {
        let text = r#" {"z":90071992547409931.10,"z":[ ],"é\"\\":["a,{",null]} "#;
        let wanted =
            "{\n  \"z\": 90071992547409931.10,\n  \"z\": [],\n  \"é\\\"\\\\\": [\n    \"a,{\",\n    null\n  ]\n}";
        assert_eq!(shown(text), wanted);
        let bare = |text: &str| text.replace([' ', '\n'], "");
        for (cut, _) in text.char_indices() {
            assert_eq!(bare(&shown(&text[..cut])), bare(&text[..cut]));
        }
    }

    #[test]
    fn what_a_browser_would_hide_is_spelled_out() {
        assert_eq!(visible("a\0\u{202e}b\r\n"), "a\\u{0}\\u{202e}b\\r\n");
        assert_eq!(hex(b"<a\xff"), format!("000000  {:47}  <a.\n", "3c 61 ff"));
    }
}
