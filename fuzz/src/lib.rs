//! What each fuzz target does with its input. `scripts/fuzz` drives them by coverage, and the tests by seed.

mod dubbo;
mod remoting;

pub use dubbo::dubbo;
pub use remoting::remoting;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use tmc_engine::store::Loaded;
use tmc_lifecycle::{Filter, FilterText, Message, MessageId};
use tmc_simulator::{FakeDisk, run_on_fake_time, small_tuning};
use tmc_stores::log::{LogError, LogStore, repair, verify};

static SAMPLE: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/simulator/tests/samples/format-1");
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
});

/// Each six bytes damage the sample store. What does not open must not verify, and what is repaired must.
pub fn log(input: &[u8]) {
    let mut contents = SAMPLE.clone();
    for &[file, how, high, low, size, value] in input.as_chunks::<6>().0.iter().take(8) {
        let bytes = contents.values_mut().nth(usize::from(file) % SAMPLE.len()).unwrap();
        let start = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
        let range = start..bytes.len().min(start + 1 + 4 * usize::from(size));
        match how % 5 {
            0 => bytes[range].iter_mut().take(1).for_each(|byte| *byte ^= value),
            1 => bytes[range].fill(value),
            2 => bytes.truncate(start),
            3 => drop(bytes.drain(range)),
            _ => bytes.extend_from_within(range),
        }
    }
    let disk = || Arc::new(FakeDisk::holding(contents.clone()));
    let opened = run_on_fake_time(async { LogStore::open_on(disk(), small_tuning(), 1).map(drop) });
    let report = match verify(disk()) {
        Err(LogError::Refused(_)) => return assert!(opened.is_err()),
        report => report.unwrap(),
    };
    assert!(opened.is_ok() || !report.damage.is_empty(), "{opened:?}");
    let repaired = disk();
    repair(repaired.clone(), small_tuning()).unwrap();
    assert_eq!(verify(repaired).unwrap().damage, []);
}

/// What lies behind the log's checksums.
pub fn stored_value(input: &[u8]) {
    let Some((&cut, values)) = input.split_first() else { return };
    let (record, status) = values.split_at(usize::from(cut).min(values.len()));
    let loaded = Loaded::Found { record: record.to_vec().into(), status: status.to_vec().into() };
    if let Ok(Some(transaction)) = tmc_engine::decode_transaction(loaded) {
        assert!(transaction.timeline().is_sorted_by_key(|event| event.at));
    }
}

/// Filters and message ids.
pub fn filter(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let message =
        Message { tag: Some("a".into()), headers: vec![("a".into(), text.to_string())], ..Message::default() };
    let matches =
        |tags, expression| Filter::parse(FilterText { tags, expression }).map(|filter| filter.matches(&message));
    let _ = matches(Some(text.to_string()), None);
    if let (Ok(it), Ok(negation)) =
        (matches(None, Some(text.to_string())), matches(None, Some(format!("NOT ({text})"))))
    {
        assert!(!(it && negation));
    }
    if let Ok(id) = text.parse::<MessageId>() {
        assert!(text.to_ascii_lowercase().ends_with(&id.to_text()));
    }
}

pub fn stomp(input: &[u8]) {
    if let Ok((used, frame)) = tmc_connectors::stomp::parse_frame(input) {
        assert!(used <= input.len());
        assert!(frame.is_none() || tmc_connectors::stomp::parse_frame(&input[..used]) == Ok((used, frame)));
    }
}

/// The configuration reader, with its durations and sizes.
pub fn config(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // A secret can name a file, and a fuzzer must not read whatever it makes up.
    if text.contains("file") {
        return;
    }
    if let Err(error) = tmc::config::Config::parse(&text, Path::new("tmc.toml")) {
        assert!(error.to_string().contains("\ntmc.toml:"), "{error}");
    }
}

#[cfg(test)]
mod tests {
    /// Runs a target on its seed input, and on seeded edits of it.
    fn shake(target: fn(&[u8]), seed: &[u8], runs: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..runs {
            let mut input = seed.to_vec();
            for _ in 0..random.usize(..8) {
                let (at, from) = (random.usize(..input.len()), random.usize(..seed.len()));
                match random.u8(..3) {
                    0 => input[at] = random.u8(..),
                    1 => input.insert(at, seed[from]),
                    _ => drop(input.remove(at)),
                }
            }
            target(&input);
        }
    }

    #[test]
    fn every_target_survives_edits_of_its_seed() {
        shake(super::log, include_bytes!("../seeds/log/edits"), 500);
        shake(super::stored_value, include_bytes!("../seeds/stored_value/rolled-back"), 5000);
        shake(super::filter, include_bytes!("../seeds/filter/expression"), 5000);
        shake(super::stomp, include_bytes!("../seeds/stomp/error"), 5000);
        shake(super::dubbo, include_bytes!("../seeds/dubbo/call"), 20_000);
        shake(super::remoting, include_bytes!("../seeds/remoting/json-send"), 2000);
        shake(super::remoting, include_bytes!("../seeds/remoting/binary-batch"), 2000);
        shake(super::remoting, include_bytes!("../seeds/remoting/lz4"), 2000);
        shake(super::remoting, include_bytes!("../seeds/remoting/zstd"), 2000);
        shake(super::remoting, include_bytes!("../seeds/remoting/route"), 2000);
        shake(super::config, include_bytes!("../seeds/config/tmc.toml"), 1000);
    }
}
