use crate::Value;
use bytes::{Bytes, BytesMut};
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Int(_) => Type::INT8,
        Value::Bytes(_) => Type::BYTEA,
        Value::Text(_) => Type::UNKNOWN,
        Value::Array(values) => match values.first() {
            Some(Value::Int(_)) => Type::INT8_ARRAY,
            Some(Value::Bytes(_)) => Type::BYTEA_ARRAY,
            _ => Type::TEXT_ARRAY,
        },
    }
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Value::Int(number) => number.to_sql(kind, out),
            Value::Bytes(bytes) => bytes.as_deref().to_sql(kind, out),
            Value::Text(text) => text.to_sql(kind, out),
            Value::Array(values) if matches!(kind.kind(), Kind::Array(_)) => {
                out.reserve(self.size());
                values.to_sql(kind, out)
            }
            Value::Array(_) => Err("an array cannot hold arrays".into()),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Value::Text(_)) { Format::Text } else { Format::Binary }
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Value, Failure> {
        Ok(match *kind {
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::INT4 => i64::from(i32::from_sql(kind, raw)?).into(),
            Type::INT2 => i64::from(i16::from_sql(kind, raw)?).into(),
            Type::BOOL => i64::from(bool::from_sql(kind, raw)?).into(),
            Type::BYTEA => Bytes::copy_from_slice(raw).into(),
            Type::VOID => Value::Text(None),
            Type::JSONB => str::from_utf8(raw.get(1..).unwrap_or_default())?.into(),
            Type::JSON => str::from_utf8(raw)?.into(),
            _ if <&str as FromSql>::accepts(kind) => str::from_utf8(raw)?.into(),
            _ => return Err("an unknown type".into()),
        })
    }

    fn from_sql_null(kind: &Type) -> Result<Value, Failure> {
        Ok(match *kind {
            Type::INT8 | Type::INT4 | Type::INT2 | Type::BOOL => Value::Int(None),
            Type::BYTEA => Value::Bytes(None),
            _ => Value::Text(None),
        })
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
