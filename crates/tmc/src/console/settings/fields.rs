//! Between an entry's TOML and a form's fields. What is typed is passed on, for the configuration's reader to judge.

use crate::console::visit::Visit;
use crate::live::invalid;
use maud::{Markup, html};
use tmc_lifecycle::Error;
use tmc_proto as pb;
use toml::{Table, Value};

/// The field for the settings that have none of their own.
pub const REST: &str = "rest";

#[derive(Clone, Copy)]
pub enum Input {
    Text,
    /// Text, or a table such as `{ env = "NAME" }`.
    Secret,
    Number,
    Flag,
    /// With commas between.
    List,
    Choice(&'static [&'static str]),
    /// The name of an entry in a section, or the one that always exists.
    NameIn(&'static str, &'static str),
}

pub struct Field {
    /// Dotted, at most two deep.
    pub key: &'static str,
    pub input: Input,
    pub label: &'static str,
    pub example: &'static str,
}

impl Field {
    fn value_of(&self, typed: &str) -> Value {
        let parsed = || typed.parse().unwrap_or_else(|_| typed.into());
        match self.input {
            Input::Secret if typed.starts_with('{') => parsed(),
            Input::Number | Input::Flag => parsed(),
            Input::List => Vec::from_iter(typed.split(',').map(str::trim).filter(|item| !item.is_empty())).into(),
            _ => typed.into(),
        }
    }

    /// Takes its setting out of the table, unless the field could not give it back unchanged.
    pub fn take_from(&self, table: &mut Table) -> Option<String> {
        let (outer, key) = self.key.split_once('.').map_or((None, self.key), |(outer, key)| (Some(outer), key));
        let holder = match outer {
            Some(outer) => table.get_mut(outer)?.as_table_mut()?,
            None => &mut *table,
        };
        let text = shown(holder.get(key)?);
        let is_offered = if let Input::Choice(choices) = self.input { choices.contains(&&*text) } else { true };
        let is_plain = !text.is_empty() && text.trim() == text && !text.contains(['\n', '\r']);
        if !is_offered || !is_plain || self.value_of(&text) != holder[key] {
            return None;
        }
        holder.remove(key);
        if let Some(outer) = outer.filter(|_| holder.is_empty()) {
            table.remove(outer);
        }
        Some(text)
    }

    fn put_into(&self, table: &mut Table, typed: &str) -> Result<(), Error> {
        let (holder, key) = match self.key.split_once('.') {
            Some((outer, key)) => (table.entry(outer).or_insert(Table::new().into()).as_table_mut(), key),
            None => (Some(table), self.key),
        };
        match holder.map(|holder| holder.insert(key.into(), self.value_of(typed))) {
            Some(None) => Ok(()),
            _ => Err(invalid(format!("`{}` is given both in its field and as TOML", self.key))),
        }
    }

    pub fn control(&self, v: &Visit, text: &str, config: &pb::Config) -> Markup {
        let name = format!("set.{}", self.key);
        let choices: Option<Vec<&str>> = match self.input {
            Input::Choice(choices) => Some(choices.into()),
            Input::Flag => Some(vec!["true", "false"]),
            Input::NameIn(section, built_in) => {
                let entries = config.entries.iter().filter(|it| it.steps.len() == 2 && it.steps[0] == section);
                Some(entries.map(|it| it.steps[1].as_str()).chain([built_in]).collect())
            }
            _ => None,
        };
        html! {
            label.whole[matches!(self.input, Input::Secret | Input::List)] {
                span { (self.label) " " code.faint { (self.key) } }
                @if let Some(choices) = choices {
                    select name=(name) {
                        option value="" { (v.t("Not set", "未设置")) }
                        @for choice in choices { option value=(choice) selected[choice == text] { (choice) } }
                    }
                } @else {
                    input name=(name) value=(text) placeholder=(self.example) spellcheck="false";
                }
            }
        }
    }
}

pub fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => itertools::join(items.iter().map(shown), ", "),
        other => other.to_string(),
    }
}

/// `typed` gives what the form has under a name.
pub fn settings<'a>(fields: &[Field], typed: impl Fn(&str) -> Option<&'a str>) -> Result<Table, Error> {
    // The parser's full message quotes the line, which may hold a secret.
    let unfit = |error: toml::de::Error| invalid(format!("the further settings are not TOML: {}", error.message()));
    let mut table: Table = typed(REST).unwrap_or_default().parse().map_err(unfit)?;
    for field in fields {
        let text = typed(&format!("set.{}", field.key)).map(str::trim).filter(|text| !text.is_empty());
        text.map_or(Ok(()), |text| field.put_into(&mut table, text))?;
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn a_form_that_is_sent_as_it_was_shown_changes_nothing() {
        let values = [
            "'a'",
            "' a'",
            "''",
            "'a, b'",
            "7",
            "'7'",
            "true",
            "[]",
            "['a', 'b']",
            "['a,b']",
            "{ env = 'A' }",
            "\"a\\nb\"",
        ];
        let inputs = [Input::Text, Input::Secret, Input::Number, Input::Flag, Input::List, Input::Choice(&["a"])];
        let documents = ["it = X", "outer = X", "outer.it = X", "outer = { it = X, other = 1 }"];
        for (value, input, document) in itertools::iproduct!(values, inputs, documents) {
            let fields = ["it", "outer.it"].map(|key| Field { key, input, label: "", example: "" });
            let entry: Table = document.replace('X', value).parse().unwrap();
            let mut rest = entry.clone();
            let taken = fields.iter().filter_map(|it| Some((format!("set.{}", it.key), it.take_from(&mut rest)?)));
            let mut form: HashMap<_, _> = taken.collect();
            form.insert(REST.into(), rest.to_string());
            assert_eq!(settings(&fields, |name| form.get(name).map(String::as_str)).unwrap(), entry);
        }
    }
}
