//! Telling what is wrong with a configuration, and where. No message quotes a value.

use super::reader::{Problem, Source};
use std::collections::HashSet;
use std::path::Path;
use toml::de::{DeTable, DeValue};

/// As much of a text as can be read, with the errors of its syntax.
pub struct Document<'a> {
    text: &'a str,
    pub root: DeValue<'a>,
    syntax_errors: Vec<toml::de::Error>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Document<'a> {
        let (root, syntax_errors) = DeTable::parse_recoverable(text);
        Document { text, root: DeValue::Table(root.into_inner()), syntax_errors }
    }

    /// Fails with all errors, each on a line that starts with `name`, its line and its column.
    pub fn judge(&self, name: &str, problems: Vec<Problem>) -> Result<(), String> {
        let (text, mut placed) = (self.text, Vec::new());
        // Past its first syntax error a line means nothing, and what was taken for a key there may be a secret.
        let mut broken_lines = HashSet::new();
        for error in &self.syntax_errors {
            let (line, column) = place(text, error.span().unwrap_or_default().start);
            if broken_lines.insert(line) {
                placed.push(((line, column), format!("{}{}", error.message(), lookalike_hint(text, line))));
            }
        }
        let of_meaning = problems.into_iter().map(|it| (place(text, it.at), format!("{}: {}", it.path, it.why)));
        placed.extend(of_meaning.filter(|((line, _), _)| !broken_lines.contains(line)));
        placed.sort_by_key(|&(place, _)| place);
        report(name, placed.iter().map(|((line, column), why)| format!("{name}:{line}:{column}: {why}")))
    }

    /// For problems that were found in another text with the same paths.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        let source = Source::new(Path::new(""));
        problems.into_iter().map(|it| Problem { at: source.root(&self.root).find(&it.path), ..it }).collect()
    }
}

/// For a text that nobody has written, in which lines would mean nothing.
pub fn by_path(name: &str, problems: &[Problem]) -> String {
    report(name, problems.iter().map(|it| format!("{}: {}", it.path, it.why))).err().unwrap_or_default()
}

fn report(name: &str, errors: impl Iterator<Item = String>) -> Result<(), String> {
    match &Vec::from_iter(itertools::Itertools::unique(errors))[..] {
        [] => Ok(()),
        errors => Err(format!("{name} has {}\n{}", counted(errors.len(), "error"), errors.join("\n"))),
    }
}

/// The line and column of a byte, from 1.
fn place(text: &str, at: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(at)];
    (before.matches('\n').count() + 1, before.chars().rev().take_while(|&letter| letter != '\n').count() + 1)
}

/// Text pasted from a page can have characters that look right and are not.
fn lookalike_hint(text: &str, line: usize) -> String {
    let is_lookalike =
        |letter: &char| (letter.is_whitespace() && !letter.is_ascii()) || "“”‘’\u{200b}".contains(*letter);
    let found = text.lines().nth(line - 1).and_then(|line| line.chars().find(is_lookalike));
    let hint = |letter| format!("; this line has U+{:04X}, which is not a plain space or quote", u32::from(letter));
    found.map(hint).unwrap_or_default()
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
