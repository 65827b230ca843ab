//! Which messages a route or group takes: a list of tags, and an SQL-92 style expression over headers.

use crate::{Code, Error, Message, limits};
use serde::{Deserialize, Serialize};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};
use sqlparser::dialect::AnsiDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
use std::cmp::Ordering;

/// A filter as it was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterText {
    /// Such as `paid || refunded`, or `*` for all.
    pub tags: Option<String>,
    /// Such as `region = 'eu' AND amount > 100`. `TAGS` stands for the message's tag.
    pub expression: Option<String>,
}

/// The default takes everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "FilterText", into = "FilterText")]
pub struct Filter {
    text: FilterText,
    tags: Option<Vec<String>>,
    test: Option<Test>,
}

impl TryFrom<FilterText> for Filter {
    type Error = Error;

    fn try_from(text: FilterText) -> Result<Filter, Error> {
        Filter::parse(text)
    }
}

impl From<Filter> for FilterText {
    fn from(filter: Filter) -> FilterText {
        filter.text
    }
}

#[derive(Clone, Debug)]
enum Test {
    Constant(bool),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
    Missing(Operand),
    Compare(Operand, fn(Ordering) -> bool, Operand),
    Like(Operand, Vec<char>),
}

#[derive(Clone, Debug)]
enum Operand {
    Header(String),
    Text(String),
    Number(String),
    Boolean(bool),
}

impl Filter {
    pub fn parse(text: FilterText) -> Result<Filter, Error> {
        for part in [&text.tags, &text.expression].into_iter().flatten() {
            limits::at_most("bytes of a filter", part.len(), limits::FILTER_BYTES)?;
        }
        let invalid = |part: &str, why: String| Error::new(Code::InvalidFilter, format!("the filter {part:?} {why}"));
        let tags = text.tags.as_deref().filter(|tags| tags.trim() != "*");
        let tags = tags.map(|tags| parse_tags(tags).map_err(|why| invalid(tags, why))).transpose()?;
        let test =
            text.expression.as_deref().map(|sql| parse_test(sql).map_err(|why| invalid(sql, why))).transpose()?;
        Ok(Filter { text, tags, test })
    }

    pub fn text(&self) -> &FilterText {
        &self.text
    }

    pub fn matches(&self, message: &Message) -> bool {
        self.tags.as_ref().is_none_or(|tags| message.tag.as_ref().is_some_and(|tag| tags.contains(tag)))
            && self.test.as_ref().is_none_or(|test| test.run(message) == Some(true))
    }
}

fn parse_tags(text: &str) -> Result<Vec<String>, String> {
    let tag = |tag: &str| match tag.trim() {
        tag if tag.is_empty() || tag == "*" || tag.contains(['|', ',']) => {
            Err("is not a list of tags joined by `||`".into())
        }
        tag => Ok(tag.to_owned()),
    };
    text.split("||").map(tag).collect()
}

fn parse_test(sql: &str) -> Result<Test, String> {
    let unparsed = |error| format!("does not parse: {error}");
    let mut parser = Parser::new(&AnsiDialect {}).try_with_sql(sql).map_err(unparsed)?;
    let expression = parser.parse_expr().map_err(unparsed)?;
    match parser.peek_token().token {
        Token::EOF => Test::compile(&expression),
        rest => Err(format!("does not parse: `{rest}` is unexpected")),
    }
}

impl Test {
    fn compile(expression: &Expr) -> Result<Test, String> {
        let compare = |left, accepts, right| match (Operand::compile(left)?, Operand::compile(right)?) {
            // Far more often a slip than meant, and it would pass over every message.
            (Operand::Header(_), Operand::Header(name)) => {
                Err(format!("compares two headers; for text, write '{name}'"))
            }
            (left, right) => Ok(Test::Compare(left, accepts, right)),
        };
        let unless = |negated: bool, test: Test| if negated { Test::Not(Box::new(test)) } else { test };
        let unsupported = || Err(format!("uses `{expression}`, which is not a supported condition"));
        match expression {
            Expr::Nested(inner) => Test::compile(inner),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Ok(unless(true, Test::compile(expr)?)),
            Expr::IsNull(operand) => Ok(Test::Missing(Operand::compile(operand)?)),
            Expr::IsNotNull(operand) => Ok(unless(true, Test::Missing(Operand::compile(operand)?))),
            Expr::BinaryOp { left, op, right } => match op {
                BinaryOperator::And => Ok(Test::All(Test::compile_chain(expression, op)?)),
                BinaryOperator::Or => Ok(Test::Any(Test::compile_chain(expression, op)?)),
                BinaryOperator::Eq => compare(left, Ordering::is_eq, right),
                BinaryOperator::NotEq => compare(left, Ordering::is_ne, right),
                BinaryOperator::Lt => compare(left, Ordering::is_lt, right),
                BinaryOperator::LtEq => compare(left, Ordering::is_le, right),
                BinaryOperator::Gt => compare(left, Ordering::is_gt, right),
                BinaryOperator::GtEq => compare(left, Ordering::is_ge, right),
                _ => unsupported(),
            },
            Expr::Between { expr, negated, low, high } => {
                let bounds = vec![compare(expr, Ordering::is_ge, low)?, compare(expr, Ordering::is_le, high)?];
                Ok(unless(*negated, Test::All(bounds)))
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                let options = list.iter().map(|option| compare(expr, Ordering::is_eq, option));
                Ok(unless(*negated, Test::Any(options.collect::<Result<_, String>>()?)))
            }
            Expr::Like { negated, expr, pattern, escape_char: None, any: false } => match Operand::compile(pattern)? {
                Operand::Text(pattern) => {
                    Ok(unless(*negated, Test::Like(Operand::compile(expr)?, pattern.chars().collect())))
                }
                _ => unsupported(),
            },
            _ => match Operand::compile(expression) {
                Ok(Operand::Boolean(value)) => Ok(Test::Constant(value)),
                _ => unsupported(),
            },
        }
    }

    /// The parser limits nesting but not the length of `a AND b AND …`, so a chain is walked without recursion.
    fn compile_chain(mut expression: &Expr, joiner: &BinaryOperator) -> Result<Vec<Test>, String> {
        let mut tests = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expression
            && op == joiner
        {
            tests.push(Test::compile(right)?);
            expression = left;
        }
        tests.push(Test::compile(expression)?);
        Ok(tests)
    }

    /// `None` is SQL's unknown, which a missing header gives.
    fn run(&self, message: &Message) -> Option<bool> {
        let decided_by = |tests: &[Test], decisive: bool| {
            let mut result = Some(!decisive);
            for test in tests {
                match test.run(message) {
                    Some(value) if value == decisive => return Some(decisive),
                    Some(_) => {}
                    None => result = None,
                }
            }
            result
        };
        match self {
            Test::Constant(value) => Some(*value),
            Test::Not(test) => test.run(message).map(|value| !value),
            Test::All(tests) => decided_by(tests, false),
            Test::Any(tests) => decided_by(tests, true),
            Test::Missing(operand) => Some(operand.value(message).is_none()),
            Test::Compare(left, accepts, right) => left.compare(right, message).map(accepts),
            Test::Like(operand, pattern) => operand.value(message).map(|text| is_like(text, pattern)),
        }
    }
}

impl Operand {
    fn compile(expression: &Expr) -> Result<Operand, String> {
        let unsupported =
            || Err(format!("uses `{expression}` where a header, \"odd-header\", 'text' or number belongs"));
        match expression {
            Expr::Nested(inner) => Operand::compile(inner),
            Expr::Identifier(name) => Ok(Operand::Header(name.value.clone())),
            Expr::CompoundIdentifier(parts) => {
                Ok(Operand::Header(parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")))
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match Operand::compile(expr)? {
                Operand::Number(number) if !number.starts_with('-') => Ok(Operand::Number(format!("-{number}"))),
                _ => unsupported(),
            },
            Expr::Value(literal) => match &literal.value {
                Value::SingleQuotedString(text) => Ok(Operand::Text(text.clone())),
                Value::Number(number, _) => Ok(Operand::Number(number.clone())),
                Value::Boolean(value) => Ok(Operand::Boolean(*value)),
                _ => unsupported(),
            },
            _ => unsupported(),
        }
    }

    fn value<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        match self {
            Operand::Header(name) if name == "TAGS" => message.tag.as_deref(),
            Operand::Header(name) => message.header(name),
            Operand::Text(text) | Operand::Number(text) => Some(text),
            Operand::Boolean(value) => Some(if *value { "true" } else { "false" }),
        }
    }

    /// Headers are text. A number or boolean on either side makes the comparison one of that type.
    fn compare(&self, other: &Operand, message: &Message) -> Option<Ordering> {
        let (left, right) = (self.value(message)?, other.value(message)?);
        match (self, other) {
            (Operand::Number(_), _) | (_, Operand::Number(_)) => match (left.parse::<i128>(), right.parse::<i128>()) {
                (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
            },
            (Operand::Boolean(_), _) | (_, Operand::Boolean(_)) => {
                let truth = |text: &str| text.to_ascii_lowercase().parse::<bool>().ok();
                Some(truth(left)?.cmp(&truth(right)?))
            }
            _ => Some(left.cmp(right)),
        }
    }
}

fn is_like(text: &str, pattern: &[char]) -> bool {
    let (mut rest, mut at) = (text.chars(), 0);
    let mut last_wildcard = None;
    loop {
        if pattern.get(at) == Some(&'%') {
            at += 1;
            last_wildcard = Some((at, rest.clone()));
            continue;
        }
        match (rest.next(), pattern.get(at)) {
            (None, wanted) => return wanted.is_none(),
            (Some(found), Some(&wanted)) if wanted == '_' || wanted == found => at += 1,
            _ => {
                let Some((after, from)) = &mut last_wildcard else { return false };
                from.next();
                (at, rest) = (*after, from.clone());
            }
        }
    }
}
