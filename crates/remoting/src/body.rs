use crate::malformed;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use std::io::{self, Read};
use tmc_lifecycle::{Code, Error};

/// What zstd's level 19 needs.
const ZSTD_WINDOW_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
    Lz4,
    Zstd,
}

impl Compression {
    /// From a send's `sysFlag`.
    pub fn of(system_flag: i32) -> Result<Compression, Error> {
        match (system_flag & 1, system_flag >> 8 & 7) {
            (0, _) => Ok(Compression::None),
            (_, 0 | 3) => Ok(Compression::Zlib),
            (_, 1) => Ok(Compression::Lz4),
            (_, 2) => Ok(Compression::Zstd),
            (_, other) => Err(malformed(format!("there is no compression {other}"))),
        }
    }

    /// Stops as soon as the body passes `limit`.
    pub fn inflate(self, body: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
        let inflated = match self {
            Compression::None => return Ok(body.into()),
            Compression::Zlib => read(ZlibDecoder::new(body), limit),
            Compression::Gzip => read(MultiGzDecoder::new(body), limit),
            Compression::Lz4 => read(lz4_flex::frame::FrameDecoder::new(body), limit),
            Compression::Zstd => StreamingDecoder::new_with_max_window_size(body, ZSTD_WINDOW_BYTES)
                .map_err(io::Error::other)
                .and_then(|decoder| read(decoder, limit)),
        };
        let inflated = inflated.map_err(|error| malformed(format!("the body is not valid {self:?}: {error}")))?;
        if inflated.len() > limit {
            return Err(Error::new(Code::TooLarge, format!("the body inflates past the limit of {limit} bytes")));
        }
        Ok(inflated)
    }
}

fn read(decoder: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut body)?;
    body.shrink_to_fit();
    Ok(body)
}
