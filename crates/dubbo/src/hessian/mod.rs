//! Hessian 2.0, as Dubbo's Java library reads and writes it.

mod reader;
mod text;
mod writer;

pub use reader::{MAX_DEPTH, MAX_VALUES, Reader};
pub use writer::Writer;

use bytes::Bytes;
use std::sync::Arc;

/// A back-reference shares what it refers to, so a value is always a finite tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Double(f64),
    /// Milliseconds since 1970.
    Date(i64),
    Text(String),
    Binary(Bytes),
    /// Also an array or a set.
    List(Arc<Vec<Value>>),
    Map(Arc<Vec<(Value, Value)>>),
    /// With one value for each of the class's fields.
    Object(Arc<Class>, Arc<Vec<Value>>),
    /// A back-reference to something that contains it, as an exception's `cause` is. It is written as null.
    Cycle,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Class {
    pub name: String,
    pub fields: Vec<String>,
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        Value::List(Arc::new(items.into_iter().map(Into::into).collect()))
    }

    pub fn map(entries: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>) -> Value {
        Value::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }

    pub fn object<'a>(class: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        let (fields, values) = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).unzip();
        Value::Object(Arc::new(Class { name: class.into(), fields }), Arc::new(values))
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// An object's fields, or the entries of a map that have text for a key: a generic call has maps for objects.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let (names, values, entries): (&[String], &[Value], &[(Value, Value)]) = match self {
            Value::Object(class, values) => (&class.fields, values, &[]),
            Value::Map(entries) => (&[], &[], entries),
            _ => (&[], &[], &[]),
        };
        let of_map = entries.iter().filter_map(|(key, value)| Some((key.as_text()?, value)));
        names.iter().map(String::as_str).zip(values).chain(of_map)
    }

    /// Null counts as absent.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields().find(|&(field, value)| field == name && *value != Value::Null).map(|(_, value)| value)
    }

    pub fn class_name(&self) -> Option<&str> {
        match self {
            Value::Object(class, _) => Some(&class.name),
            _ => self.field("class")?.as_text(),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
