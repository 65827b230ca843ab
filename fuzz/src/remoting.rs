use bytes::BytesMut;
use tmc_remoting::{Compression, Encoding, Frame, Key, Route, Sent, properties};

const LIMIT: usize = 1 << 16;

/// RocketMQ's frames, and all that a frame's body can be. What parses must be written so that it parses alike.
pub fn remoting(input: &[u8]) {
    body(input);
    let Ok(Some((frame, used))) = Frame::parse(input, LIMIT) else { return };
    assert_eq!(Frame::parse(&input[..used - 1], LIMIT), Ok(None));
    assert!(!Key::new("secret").has_signed(&frame));
    for encoding in [Encoding::Json, Encoding::Binary] {
        let (frame, mut out) =
            (Frame { encoding, code: i32::from(frame.code as i16), ..frame.clone() }, BytesMut::new());
        frame.write(&mut out);
        assert_eq!(Frame::parse(&out, usize::MAX), Ok(Some((frame, out.len()))));
    }
    body(frame.body);
}

fn body(bytes: &[u8]) {
    for compression in [Compression::Zlib, Compression::Gzip, Compression::Lz4, Compression::Zstd] {
        assert!(compression.inflate(bytes, LIMIT).unwrap_or_default().len() <= LIMIT);
    }
    for member in Sent::batch(bytes).unwrap_or_default() {
        if let Ok(joined) = properties::join(properties::split(member.properties)) {
            assert!(properties::split(&joined).eq(properties::split(member.properties)));
        }
    }
    if let Ok(route) = Route::parse(bytes) {
        assert!(route.0.iter().all(|broker| broker.queues > 0));
    }
}
