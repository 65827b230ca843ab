//! What commands print. Data goes to stdout and all else to stderr, and users' text cannot drive the terminal.

use anyhow::{anyhow, bail};
use comfy_table::presets::NOTHING;
use serde::Serialize;
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdin, stdout};

#[derive(Debug)]
struct PipeClosed;

impl Display for PipeClosed {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("stdout is closed")
    }
}

/// A command's last word: a reader that has left is no failure, and an error may quote users' text.
pub fn finish(result: anyhow::Result<()>) -> anyhow::Result<()> {
    finish_with(escaped, result)
}

pub fn finish_with(escape: fn(&str) -> String, result: anyhow::Result<()>) -> anyhow::Result<()> {
    match result {
        Err(error) if !error.is::<PipeClosed>() => Err(anyhow!(escape(&format!("{error:#}")))),
        _ => Ok(()),
    }
}

/// Prints text that is escaped already.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    writeln!(stdout().lock(), "{text}").map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => anyhow!(PipeClosed),
        _ => anyhow!(error).context("cannot write to stdout"),
    })
}

/// One document on one line.
pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(replace_unsafe(&serde_json::to_string(value)?, |letter| format!("\\u{:04x}", u32::from(letter))))
}

pub fn note(text: &str) {
    let _ = writeln!(stderr(), "{}", escaped(text));
}

/// Control characters, and those that reorder or break a line.
pub fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_unsafe(text: &str, with: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unsafe(letter) {
            safe.push_str(&with(letter));
        } else {
            safe.push(letter);
        }
    }
    safe
}

pub fn escaped(text: &str) -> String {
    replace_unsafe(text, |letter| letter.escape_default().to_string())
}

/// For text whose line breaks are TMC's own.
pub fn escaped_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(escaped)).join("\n")
}

/// Columns with no borders. With no `header`, the rows stand alone.
pub fn table<const COLUMNS: usize>(header: &[&str], rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| escaped(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Names and values, without those that are absent.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    table(&[], fields.into_iter().filter_map(|(name, value)| Some([name.into(), value?])))
}

pub fn or_dash(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("-").into()
}

pub fn confirm(question: &str) -> anyhow::Result<()> {
    if !stdin().is_terminal() {
        bail!("{question} There is no terminal to ask on, so nothing was done; add --yes to go ahead");
    }
    write!(stderr(), "{} [y/N] ", escaped(question))?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was done");
    }
    Ok(())
}

/// A line on stderr that a terminal redraws in place, and a log gets afresh each time.
#[derive(Default)]
pub struct Progress {
    is_drawn: bool,
}

impl Progress {
    pub fn show(&mut self, line: &str) {
        self.is_drawn = stderr().is_terminal();
        if self.is_drawn {
            let _ = write!(stderr(), "\r{}\x1b[K", escaped(line));
        } else {
            note(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}
