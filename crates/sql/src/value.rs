use crate::{Error, ErrorKind};
use bytes::Bytes;

/// A parameter or a column's value. `None` is NULL. Oracle turns empty bytes and text into NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A boolean column is read as 0 or 1.
    Int(Option<i64>),
    Bytes(Option<Bytes>),
    /// As a parameter it acts like a quoted literal, so it can be compared with a column of any type.
    Text(Option<String>),
    /// Only as a parameter on PostgreSQL. Its values have one type, and there is at least one.
    Array(Vec<Value>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Int(None) | Value::Bytes(None) | Value::Text(None))
    }

    /// Roughly what it adds to a statement.
    pub(crate) fn size(&self) -> usize {
        8 + match self {
            Value::Bytes(Some(bytes)) => bytes.len(),
            Value::Text(Some(text)) => text.len(),
            Value::Array(values) => values.iter().map(Value::size).sum(),
            _ => 0,
        }
    }
}

macro_rules! conversions {
    ($($source:ty => $variant:ident by $convert:expr),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Some(value).into()
            }
        }

        impl From<Option<$source>> for Value {
            fn from(value: Option<$source>) -> Value {
                Value::$variant(value.map($convert))
            }
        }
    )*};
}

conversions!(
    i64 => Int by i64::from,
    Bytes => Bytes by Bytes::from,
    Vec<u8> => Bytes by Bytes::from,
    &[u8] => Bytes by Bytes::copy_from_slice,
    String => Text by String::from,
    &str => Text by String::from
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row(pub Vec<Value>);

impl Row {
    pub fn is_null(&self, column: usize) -> bool {
        self.0.get(column).is_some_and(Value::is_null)
    }

    /// Also reads a whole number that came as text, as MySQL's decimals do.
    pub fn int(&self, column: usize) -> Result<i64, Error> {
        match self.0.get(column) {
            Some(Value::Int(number)) => *number,
            Some(Value::Text(Some(text))) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| mismatch(column, "a whole number"))
    }

    /// NULL is read as empty.
    pub fn bytes(&self, column: usize) -> Result<Bytes, Error> {
        match self.0.get(column) {
            Some(Value::Bytes(Some(bytes))) => Ok(bytes.clone()),
            Some(Value::Text(Some(text))) => Ok(text.clone().into()),
            Some(value) if value.is_null() => Ok(Bytes::new()),
            _ => Err(mismatch(column, "bytes or text")),
        }
    }

    /// NULL is read as empty, and a number as its digits.
    pub fn text(&self, column: usize) -> Result<String, Error> {
        match self.0.get(column) {
            Some(Value::Int(Some(number))) => Ok(number.to_string()),
            _ => String::from_utf8(self.bytes(column)?.into()).map_err(|_| mismatch(column, "text in UTF-8")),
        }
    }
}

fn mismatch(column: usize, wanted: &str) -> Error {
    Error::new(ErrorKind::Other, format!("column {} of the result is not {wanted}", column + 1))
}
