//! The server's log: one line for each event, with fields, as text or JSON.

use super::flood_gate::FloodGate;
use std::fmt::{self, Debug};
use std::io::{IsTerminal, stderr};
use tracing::field::Field;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Needs a runtime. Dropping what it returns tells of the last lines that were left out.
pub fn start_log(format: LogFormat) -> impl Drop {
    let usual = |_| EnvFilter::new("warn,tmc=info,lapin=off,zookeeper_client=off");
    let filter = EnvFilter::try_from_env("TMC_LOG").unwrap_or_else(usual);
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false).with_writer(stderr);
    let lines = match format {
        LogFormat::Text => {
            lines.with_ansi(stderr().is_terminal()).fmt_fields(debug_fn(write_field).delimited(" ")).boxed()
        }
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    let gate = FloodGate::default();
    tracing_subscriber::registry().with(filter).with(gate.clone()).with(lines).init();
    gate.start()
}

/// Whatever a field holds and however it was passed, it can start neither a line nor another field.
fn write_field(out: &mut Writer, field: &Field, value: &dyn Debug) -> fmt::Result {
    let text = format!("{value:?}");
    match field.name() {
        "message" => text.chars().try_for_each(|letter| match letter {
            '"' | '\'' | '\\' => out.write_char(letter),
            _ => write!(out, "{}", letter.escape_debug()),
        }),
        name if is_one_value(&text) => write!(out, "{name}={text}"),
        name => write!(out, "{name}={text:?}"),
    }
}

/// A bare word, or a string that is quoted already.
fn is_one_value(text: &str) -> bool {
    let Some(inside) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte));
    };
    let mut letters = inside.chars();
    while let Some(letter) = letters.next() {
        let is_safe = match letter {
            '\\' => letters.next().is_some_and(|escaped| escaped.is_ascii_graphic()),
            _ => letter == '\'' || letter.escape_debug().len() == 1,
        };
        if !is_safe {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::is_one_value;

    #[test]
    fn only_a_word_or_one_closed_string_is_written_as_it_is() {
        for safe in ["shop/orders", "17", r#""""#, r#""a \"b\" = c\n""#, "\"it's 订单\""] {
            assert!(is_one_value(safe), "{safe}");
        }
        for other in
            ["", "a b", "by=root", "\"", r#""a" by="root""#, r#""a\""#, "\"a\nb\"", "\"\u{1b}[2J\"", "\"a\\\nb\""]
        {
            assert!(!is_one_value(other), "{other}");
        }
    }
}
