use crate::{Row, Value};
use std::fmt::Write;

/// One SQL statement, with `?` for each parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub sql: String,
    pub parameters: Vec<Value>,
    /// Oracle runs the statement this often, each time with the next share of the parameters.
    pub(crate) runs: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub rows: Vec<Row>,
    /// The rows that an INSERT, UPDATE or DELETE matched, whether or not their values changed.
    pub affected: u64,
    /// The statement was sent before, on a connection that died, and may have run there too.
    pub is_repeat: bool,
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Statement {
        Statement { sql: sql.into(), parameters: Vec::new(), runs: 1 }
    }

    pub fn bind(self, value: impl Into<Value>) -> Statement {
        self.bind_all([value.into()])
    }

    pub fn bind_all(mut self, values: impl IntoIterator<Item = Value>) -> Statement {
        self.parameters.extend(values);
        self
    }

    /// The SQL with `$1` or `:1` in place of each `?` that stands outside quotes and comments.
    pub(crate) fn numbered(&self, sign: char) -> String {
        const SKIPPED: [(&str, &str); 5] = [("'", "'"), ("\"", "\""), ("$$", "$$"), ("--", "\n"), ("/*", "*/")];
        if self.parameters.is_empty() {
            return self.sql.clone();
        }
        let (mut numbered, mut rest, mut count) = (String::with_capacity(self.sql.len() + 32), &*self.sql, 0);
        while let Some(at) = rest.find(['?', '\'', '"', '$', '-', '/']) {
            numbered.push_str(&rest[..at]);
            rest = &rest[at..];
            let length = SKIPPED.iter().find(|(open, _)| rest.starts_with(open)).map_or(1, |(open, close)| {
                rest[open.len()..].find(close).map_or(rest.len(), |inside| open.len() + inside + close.len())
            });
            if rest.starts_with('?') {
                count += 1;
                let _ = write!(numbered, "{sign}{count}");
            } else {
                numbered.push_str(&rest[..length]);
            }
            rest = &rest[length..];
        }
        numbered + rest
    }
}

impl From<&str> for Statement {
    fn from(sql: &str) -> Statement {
        Statement::new(sql)
    }
}

impl From<String> for Statement {
    fn from(sql: String) -> Statement {
        Statement::new(sql)
    }
}

#[cfg(test)]
mod tests {
    use super::Statement;

    #[test]
    fn only_bare_question_marks_are_parameters() {
        let statement = Statement::new("SELECT ?-1, 'it''s ?', \"ä?\" /* ? */, $$?$$ -- ?\n, 4/? '?").bind(1);
        assert_eq!(statement.numbered('$'), "SELECT $1-1, 'it''s ?', \"ä?\" /* ? */, $$?$$ -- ?\n, 4/$2 '?");
    }
}
