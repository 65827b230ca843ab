//! STOMP 1.2 frames: writing a client's, and reading a server's.

use bytes::{BufMut, BytesMut};

/// A sender only gets short frames. The longest is an error with a stack trace.
pub const MAX_FRAME_BYTES: usize = 256 << 10;

const ESCAPES: [(u8, u8); 4] = [(b'\\', b'\\'), (b':', b'c'), (b'\n', b'n'), (b'\r', b'r')];

/// A server's frame. Its body says nothing that the headers do not.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    pub command: String,
    pub headers: Vec<(String, String)>,
}

impl Frame {
    /// Of repeated headers the first counts.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}

/// Reads the front of `input`, and returns how many bytes it used. Heart-beats are used up; part of a frame is not.
pub fn parse_frame(input: &[u8]) -> Result<(usize, Option<Frame>), String> {
    let start = input.iter().position(|byte| !b"\r\n".contains(byte)).unwrap_or(input.len());
    let window = &input[start..input.len().min(start + MAX_FRAME_BYTES)];
    let mut rest = window;
    match take_frame(&mut rest)? {
        Some(frame) => Ok((start + window.len() - rest.len(), Some(frame))),
        None if window.len() == MAX_FRAME_BYTES => Err(format!("a frame is longer than {MAX_FRAME_BYTES} bytes")),
        None => Ok((start, None)),
    }
}

fn take_frame(rest: &mut &[u8]) -> Result<Option<Frame>, String> {
    // Checked before the line is whole, so that some other protocol's port is found out at once.
    if !rest.iter().take_while(|byte| !b"\r\n".contains(byte)).all(u8::is_ascii_uppercase) {
        return Err("the server does not speak STOMP on this port".into());
    }
    let Some(command) = take_line(rest) else { return Ok(None) };
    let mut frame = Frame { command: String::from_utf8_lossy(command).into(), headers: Vec::new() };
    loop {
        let Some(line) = take_line(rest) else { return Ok(None) };
        if line.is_empty() {
            break;
        }
        let colon = line.iter().position(|&byte| byte == b':').ok_or("a header has no colon")?;
        frame.headers.push((unescaped(&line[..colon]), unescaped(&line[colon + 1..])));
    }
    let length = match frame.header("content-length") {
        Some(text) => Some(text.parse().map_err(|_| "a content-length is no number")?),
        None => rest.iter().position(|&byte| byte == 0),
    };
    match length.and_then(|length| rest.get(length..)) {
        Some([0, after @ ..]) => *rest = after,
        Some([_, ..]) => return Err("a body is longer than its content-length".into()),
        _ => return Ok(None),
    }
    Ok(Some(frame))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
    *rest = &after[1..];
    Some(line.strip_suffix(b"\r").unwrap_or(line))
}

fn unescaped(mut text: &[u8]) -> String {
    let mut plain = Vec::with_capacity(text.len());
    while let [byte, after @ ..] = text {
        let escape = ESCAPES.iter().find(|(_, letter)| *byte == b'\\' && after.first() == Some(letter));
        plain.push(escape.map_or(*byte, |(meant, _)| *meant));
        text = &after[usize::from(escape.is_some())..];
    }
    String::from_utf8_lossy(&plain).into()
}

fn escape_of(byte: u8) -> Option<u8> {
    ESCAPES.iter().find(|(meant, _)| *meant == byte).map(|(_, letter)| *letter)
}

/// The length of a header's line, without its end.
pub(super) fn line_bytes(name: &str, value: &str) -> usize {
    1 + name.bytes().chain(value.bytes()).map(|byte| 1 + usize::from(escape_of(byte).is_some())).sum::<usize>()
}

/// ActiveMQ undoes escapes in every frame, though the specification leaves out CONNECT.
pub(super) fn write_frame<'a>(
    out: &mut BytesMut,
    command: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: &[u8],
) {
    out.put_slice(command.as_bytes());
    for (name, value) in headers {
        for (separator, text) in [(b'\n', name), (b':', value)] {
            out.put_u8(separator);
            for byte in text.bytes() {
                match escape_of(byte) {
                    Some(letter) => out.put_slice(&[b'\\', letter]),
                    None => out.put_u8(byte),
                }
            }
        }
    }
    out.put_slice(b"\n\n");
    out.put_slice(body);
    out.put_u8(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_text(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..8))
            .map(|_| random.choice(['a', 'n', 'c', ':', '\\', '\n', '\r', ' ', '中']).unwrap())
            .collect()
    }

    #[test]
    fn a_written_frame_reads_back_once_it_is_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let body: Vec<u8> = (0..random.usize(..6)).map(|_| random.u8(..3)).collect();
            let mut headers = vec![("content-length".to_owned(), body.len().to_string())];
            headers.extend((0..random.usize(..4)).map(|_| (random_text(&mut random), random_text(&mut random))));
            let mut wire = BytesMut::from("\n\r\n");
            write_frame(&mut wire, "ERROR", headers.iter().map(|(name, value)| (&**name, &**value)), &body);
            let lines: usize = headers.iter().map(|(name, value)| line_bytes(name, value) + 1).sum();
            assert_eq!(wire.len(), "\n\r\nERROR\n\n\0".len() + lines + body.len());
            for cut in 0..wire.len() {
                assert_eq!(parse_frame(&wire[..cut]), Ok((cut.min(3), None)));
            }
            let (length, frame) = (wire.len(), Frame { command: "ERROR".into(), headers });
            wire.put_slice(b"RECEIPT\n");
            assert_eq!(parse_frame(&wire), Ok((length, Some(frame))));
        }
    }

    #[test]
    fn damage_never_panics_or_overruns() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let mut wire = b"RECEIPT\r\nreceipt-id:1\\c\r\ncontent-length:2\r\n\r\nab\0\n".to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..wire.len());
                wire[at] = random.choice(*b"\0\n\r:\\9A\xff").unwrap();
            }
            assert!(
                parse_frame(&wire).map_or(true, |(used, frame)| used <= wire.len() && (frame.is_none() || used > 0))
            );
        }
    }

    #[test]
    fn bad_frames_are_named() {
        let endless = [b"ERROR\n\n".as_slice(), &vec![b'x'; MAX_FRAME_BYTES]].concat();
        let huge = [format!("ERROR\ncontent-length:{}\n\n", usize::MAX).as_bytes(), &endless].concat();
        for (wire, cause) in [
            (b"\0\0\x01\x52\x01ActiveMQ".as_slice(), "does not speak STOMP"),
            (b"HTTP/1.1 400", "does not speak STOMP"),
            (b"ERROR\nmessage\n\n\0", "no colon"),
            (b"ERROR\ncontent-length:-1\n\n\0", "no number"),
            (b"ERROR\ncontent-length:1\n\nab\0", "longer than its content-length"),
            (&endless, "longer than 262144"),
            (&huge, "longer than 262144"),
        ] {
            assert!(parse_frame(wire).unwrap_err().contains(cause), "{cause}");
        }
    }
}
