use super::{Class, Value, text};
use std::sync::Arc;

/// In bytes, or in a string's UTF-16 units.
const CHUNK: usize = 0x8000;

/// Writes consecutive values, which share their classes.
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    classes: Vec<Arc<Class>>,
}

impl Writer<'_> {
    pub fn new(out: &mut Vec<u8>) -> Writer<'_> {
        Writer { out, classes: Vec::new() }
    }

    pub fn bytes_of(value: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        Writer::new(&mut out).value(value);
        out
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Null | Value::Cycle => self.out.push(b'N'),
            Value::Bool(flag) => self.out.push(if *flag { b'T' } else { b'F' }),
            Value::Int(number) => self.int(*number),
            Value::Long(number) => self.tagged(b'L', &number.to_be_bytes()),
            Value::Double(number) => self.tagged(b'D', &number.to_be_bytes()),
            Value::Date(millis) => self.tagged(0x4a, &millis.to_be_bytes()),
            Value::Text(text) => self.text(text),
            Value::Binary(bytes) => self.binary(bytes),
            Value::List(items) => {
                self.out.push(0x58);
                self.int(items.len() as i32);
                items.iter().for_each(|item| self.value(item));
            }
            Value::Map(entries) => {
                self.out.push(b'H');
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|part| self.value(part));
                self.out.push(b'Z');
            }
            Value::Object(class, values) => {
                let number = self.number_of(class);
                self.out.push(b'O');
                self.int(number as i32);
                values.iter().for_each(|value| self.value(value));
            }
        }
    }

    pub fn int(&mut self, number: i32) {
        match number {
            -16..=47 => self.out.push((number + 0x90) as u8),
            _ => self.tagged(b'I', &number.to_be_bytes()),
        }
    }

    pub fn text(&mut self, mut rest: &str) {
        loop {
            let (chunk, units);
            (chunk, units, rest) = text::split(rest, CHUNK);
            match (units, rest) {
                (..32, "") => self.out.push(units as u8),
                _ => self.tagged(if rest.is_empty() { b'S' } else { b'R' }, &(units as u16).to_be_bytes()),
            }
            text::encode(chunk, self.out);
            if rest.is_empty() {
                return;
            }
        }
    }

    fn binary(&mut self, mut rest: &[u8]) {
        loop {
            let chunk;
            (chunk, rest) = rest.split_at(rest.len().min(CHUNK));
            self.tagged(if rest.is_empty() { b'B' } else { b'A' }, &(chunk.len() as u16).to_be_bytes());
            self.out.extend(chunk);
            if rest.is_empty() {
                return;
            }
        }
    }

    fn tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        self.out.extend(bytes);
    }

    /// Defines the class if it is new.
    fn number_of(&mut self, class: &Arc<Class>) -> usize {
        self.classes.iter().position(|known| known == class).unwrap_or_else(|| {
            self.out.push(b'C');
            self.text(&class.name);
            self.int(class.fields.len() as i32);
            class.fields.iter().for_each(|field| self.text(field));
            self.classes.push(class.clone());
            self.classes.len() - 1
        })
    }
}
