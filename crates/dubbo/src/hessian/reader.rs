//! Reads the whole grammar, within limits. A back-reference costs as much as a copy, so whoever walks the result does
//! no more work than the limits allow.

use super::{Class, Value, text};
use crate::{Malformed, malformed};
use std::sync::Arc;

pub const MAX_DEPTH: usize = 64;
pub const MAX_VALUES: usize = 400_000;
const MAX_CLASSES: usize = 256;
/// The bytes of strings and binaries that back-references may repeat.
const MAX_REPEATED_BYTES: usize = 16 << 20;

/// A list, map or object that a back-reference can name, and what it took to read.
struct Container {
    value: Value,
    values: usize,
    bytes: usize,
    height: usize,
}

/// Reads consecutive values, which share their classes, back-references and limits.
#[derive(Default)]
pub struct Reader<'a> {
    input: &'a [u8],
    classes: Vec<Arc<Class>>,
    containers: Vec<Container>,
    types: usize,
    values: usize,
    repeated_bytes: usize,
    depth: usize,
    /// The greatest depth within the innermost open container.
    deepest: usize,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a [u8]) -> Reader<'a> {
        Reader { input, ..Reader::default() }
    }

    /// Goes on with bytes that were written by themselves, under what is left of the limits.
    pub fn followed_by(self, input: &[u8]) -> Reader<'_> {
        Reader { input, values: self.values, repeated_bytes: self.repeated_bytes, ..Reader::default() }
    }

    pub fn is_at_end(&self) -> bool {
        self.input.is_empty()
    }

    pub fn value(&mut self) -> Result<Value, Malformed> {
        self.spend(1, 0)?;
        let mut tag = self.byte()?;
        while tag == b'C' {
            self.class()?;
            tag = self.byte()?;
        }
        let from = |zero: u8| i64::from(tag) - i64::from(zero);
        Ok(match tag {
            b'N' => Value::Null,
            b'T' | b'F' => Value::Bool(tag == b'T'),
            0x80..=0xd7 | b'I' => Value::Int(self.int_from(tag)?),
            0xd8..=0xef => Value::Long(from(0xe0)),
            0xf0..=0xff => Value::Long(self.below(from(0xf8), 1)?),
            0x38..=0x3f => Value::Long(self.below(from(0x3c), 2)?),
            0x59 => Value::Long(self.signed(4)?),
            b'L' => Value::Long(self.signed(8)?),
            0x5b | 0x5c => Value::Double(from(0x5b) as f64),
            0x5d | 0x5e => Value::Double(self.signed(from(0x5c) as usize)? as f64),
            0x5f => Value::Double(0.001 * self.signed(4)? as f64),
            b'D' => Value::Double(f64::from_bits(self.signed(8)? as u64)),
            0x4a => Value::Date(self.signed(8)?),
            0x4b => Value::Date(self.signed(4)? * 60_000),
            0x00..=0x1f | 0x30..=0x33 | b'R' | b'S' => Value::Text(self.text_from(tag)?),
            0x20..=0x2f | 0x34..=0x37 | b'A' | b'B' => self.binary_from(tag)?,
            0x55..=0x58 | 0x70..=0x7f => self.container(|reader| reader.list_from(tag))?,
            b'H' | b'M' => self.container(|reader| reader.map_from(tag))?,
            0x60..=0x6f | b'O' => self.container(|reader| reader.object_from(tag))?,
            0x51 => self.reference()?,
            _ => return malformed(format!("no Hessian value starts with the byte {tag:#04x}")),
        })
    }

    fn spend(&mut self, values: usize, repeated_bytes: usize) -> Result<(), Malformed> {
        (self.values, self.repeated_bytes) = (self.values + values, self.repeated_bytes + repeated_bytes);
        if self.values > MAX_VALUES {
            return malformed(format!("there are more than {MAX_VALUES} values"));
        }
        if self.repeated_bytes > MAX_REPEATED_BYTES {
            return malformed(format!("back-references repeat more than {MAX_REPEATED_BYTES} bytes"));
        }
        Ok(())
    }

    fn reach(&mut self, depth: usize) -> Result<(), Malformed> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH { malformed(format!("values are nested more than {MAX_DEPTH} deep")) } else { Ok(()) }
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.input.split_off(..count).map_or_else(|| malformed("a value is cut short"), Ok)
    }

    fn byte(&mut self) -> Result<u8, Malformed> {
        Ok(self.bytes(1)?[0])
    }

    /// A number with `high` for its top, and the next bytes for the rest.
    fn below(&mut self, high: i64, count: usize) -> Result<i64, Malformed> {
        Ok(self.bytes(count)?.iter().fold(high, |number, &byte| number << 8 | i64::from(byte)))
    }

    fn signed(&mut self, count: usize) -> Result<i64, Malformed> {
        let high = self.byte()? as i8;
        self.below(high.into(), count - 1)
    }

    fn int_from(&mut self, tag: u8) -> Result<i32, Malformed> {
        let number = match tag {
            0x80..=0xbf => i64::from(tag) - 0x90,
            0xc0..=0xcf => self.below(i64::from(tag) - 0xc8, 1)?,
            0xd0..=0xd7 => self.below(i64::from(tag) - 0xd4, 2)?,
            b'I' => self.signed(4)?,
            _ => return malformed("a length or an index is not an integer"),
        };
        Ok(number as i32)
    }

    fn count(&mut self) -> Result<usize, Malformed> {
        let tag = self.byte()?;
        self.int_from(tag)?.try_into().or_else(|_| malformed("a length or an index is negative"))
    }

    fn text_from(&mut self, mut tag: u8) -> Result<String, Malformed> {
        let mut decoder = text::Decoder::default();
        loop {
            let units = match tag {
                0x00..=0x1f => tag.into(),
                0x30..=0x33 => self.below(i64::from(tag - 0x30), 1)?,
                b'R' | b'S' => self.below(0, 2)?,
                _ => return malformed("a name, or the rest of a string, is not a string"),
            };
            self.input = decoder.take(units as usize, self.input)?;
            if tag != b'R' {
                return decoder.finish();
            }
            tag = self.byte()?;
        }
    }

    fn binary_from(&mut self, mut tag: u8) -> Result<Value, Malformed> {
        let mut bytes = Vec::new();
        loop {
            let length = match tag {
                0x20..=0x2f => i64::from(tag - 0x20),
                0x34..=0x37 => self.below(i64::from(tag - 0x34), 1)?,
                b'A' | b'B' => self.below(0, 2)?,
                _ => return malformed("the rest of a binary is not a binary"),
            };
            bytes.extend(self.bytes(length as usize)?);
            if tag != b'A' {
                return Ok(Value::Binary(bytes.into()));
            }
            tag = self.byte()?;
        }
    }

    fn name(&mut self) -> Result<String, Malformed> {
        self.spend(1, 0)?;
        let tag = self.byte()?;
        self.text_from(tag)
    }

    fn class(&mut self) -> Result<(), Malformed> {
        if self.classes.len() == MAX_CLASSES {
            return malformed(format!("there are more than {MAX_CLASSES} classes"));
        }
        let (name, count) = (self.name()?, self.count()?);
        let fields = (0..count).map(|_| self.name()).collect::<Result<_, _>>()?;
        self.classes.push(Arc::new(Class { name, fields }));
        Ok(())
    }

    /// The Java class of a list or map, or the number of an earlier one. It changes nothing for TMC.
    fn skip_type(&mut self) -> Result<(), Malformed> {
        if let Some(0x80..=0xd7 | b'I') = self.input.first() {
            return if self.count()? < self.types { Ok(()) } else { malformed("a type is not defined") };
        }
        self.types += 1;
        self.name().map(drop)
    }

    fn takes_end(&mut self) -> bool {
        self.input.strip_prefix(b"Z").map(|rest| self.input = rest).is_some()
    }

    fn values(&mut self, count: usize) -> Result<Arc<Vec<Value>>, Malformed> {
        let mut values = Vec::with_capacity(count.min(16));
        for _ in 0..count {
            values.push(self.value()?);
        }
        Ok(Arc::new(values))
    }

    fn list_from(&mut self, tag: u8) -> Result<Value, Malformed> {
        if let 0x55 | b'V' | 0x70..=0x77 = tag {
            self.skip_type()?;
        }
        if let 0x55 | 0x57 = tag {
            let mut items = Vec::new();
            while !self.takes_end() {
                items.push(self.value()?);
            }
            return Ok(Value::List(Arc::new(items)));
        }
        let count = if tag >= 0x70 { usize::from(tag & 7) } else { self.count()? };
        self.values(count).map(Value::List)
    }

    fn map_from(&mut self, tag: u8) -> Result<Value, Malformed> {
        if tag == b'M' {
            self.skip_type()?;
        }
        let mut entries = Vec::new();
        while !self.takes_end() {
            entries.push((self.value()?, self.value()?));
        }
        Ok(Value::Map(Arc::new(entries)))
    }

    fn object_from(&mut self, tag: u8) -> Result<Value, Malformed> {
        let number = if tag == b'O' { self.count()? } else { usize::from(tag - 0x60) };
        let Some(class) = self.classes.get(number).cloned() else { return malformed("a class is not defined") };
        let values = self.values(class.fields.len())?;
        Ok(Value::Object(class, values))
    }

    fn container(&mut self, read: impl FnOnce(&mut Self) -> Result<Value, Malformed>) -> Result<Value, Malformed> {
        let (number, values, repeated, left) =
            (self.containers.len(), self.values, self.repeated_bytes, self.input.len());
        self.containers.push(Container { value: Value::Cycle, values: 0, bytes: 0, height: 0 });
        let outside = std::mem::take(&mut self.deepest);
        self.depth += 1;
        self.reach(self.depth)?;
        let value = read(self)?;
        self.depth -= 1;
        self.containers[number] = Container {
            value: value.clone(),
            values: self.values - values,
            bytes: left - self.input.len() + self.repeated_bytes - repeated,
            height: self.deepest - self.depth,
        };
        self.deepest = self.deepest.max(outside);
        Ok(value)
    }

    fn reference(&mut self) -> Result<Value, Malformed> {
        let number = self.count()?;
        let Some(&Container { ref value, values, bytes, height }) = self.containers.get(number) else {
            return malformed("a back-reference names nothing");
        };
        let value = value.clone();
        self.spend(values, bytes)?;
        self.reach(self.depth + height)?;
        Ok(value)
    }
}
