use crate::malformed;
use tmc_lifecycle::Error;

/// Reads big-endian numbers and counted bytes, and never past the end.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..count).ok_or_else(|| malformed("a length points past the end of its frame"))
    }

    /// An unsigned number of `width` bytes, at most four.
    pub fn number(&mut self, width: usize) -> Result<u32, Error> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    /// Bytes that follow their count, which has `width` bytes.
    pub fn bytes(&mut self, width: usize) -> Result<&'a [u8], Error> {
        let count = self.number(width)?;
        self.take(count as usize)
    }

    pub fn text(&mut self, width: usize) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes(width)?).map_err(|_| malformed("a name, value or property is not UTF-8"))
    }
}
