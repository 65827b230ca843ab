//! Hessian counts a string in UTF-16 units, and writes each by itself, so an emoji takes six bytes.

use crate::{Malformed, malformed};

/// Gathers a string's chunks. A surrogate pair may lie across two of them.
#[derive(Default)]
pub struct Decoder {
    text: String,
    high_surrogate: Option<u16>,
}

impl Decoder {
    /// Returns what follows the units.
    pub fn take<'a>(&mut self, units: usize, mut input: &'a [u8]) -> Result<&'a [u8], Malformed> {
        if let Some((chunk, rest)) = input.split_at_checked(units)
            && self.high_surrogate.is_none()
            && let Ok(ascii) = str::from_utf8(chunk)
            && ascii.is_ascii()
        {
            self.text.push_str(ascii);
            return Ok(rest);
        }
        let bits = |byte: &u8, mask: u8| u16::from(byte & mask);
        for _ in 0..units {
            let unit;
            (unit, input) = match input {
                [a @ ..0x80, rest @ ..] => (u16::from(*a), rest),
                [a @ 0xc0..0xe0, b @ 0x80..0xc0, rest @ ..] => (bits(a, 0x1f) << 6 | bits(b, 0x3f), rest),
                [a @ 0xe0..0xf0, b @ 0x80..0xc0, c @ 0x80..0xc0, rest @ ..] => {
                    (bits(a, 0x0f) << 12 | bits(b, 0x3f) << 6 | bits(c, 0x3f), rest)
                }
                _ => return malformed("a string is cut short, or is not in Hessian's form of UTF-8"),
            };
            match self.high_surrogate.take() {
                None if (0xd800..0xdc00).contains(&unit) => self.high_surrogate = Some(unit),
                high => match char::decode_utf16(high.into_iter().chain([unit])).next() {
                    Some(Ok(letter)) => self.text.push(letter),
                    _ => return half_a_pair(),
                },
            }
        }
        Ok(input)
    }

    pub fn finish(self) -> Result<String, Malformed> {
        if self.high_surrogate.is_some() { half_a_pair() } else { Ok(self.text) }
    }
}

/// No UTF-8 stands for it, and a replacement would alter a key.
fn half_a_pair<T>() -> Result<T, Malformed> {
    malformed("a string has half of a surrogate pair")
}

/// The longest start of `text` with at most `limit` units, how many it has, and the rest.
pub fn split(text: &str, limit: usize) -> (&str, usize, &str) {
    let mut units = 0;
    for (at, letter) in text.char_indices() {
        if units + letter.len_utf16() > limit {
            return (&text[..at], units, &text[at..]);
        }
        units += letter.len_utf16();
    }
    (text, units, "")
}

pub fn encode(text: &str, out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend(text.as_bytes());
    }
    let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
    for unit in text.encode_utf16() {
        match unit {
            ..0x80 => out.push(unit as u8),
            0x80..0x800 => out.extend([0xc0 | (unit >> 6) as u8, tail(unit)]),
            _ => out.extend([0xe0 | (unit >> 12) as u8, tail(unit >> 6), tail(unit)]),
        }
    }
}
