//! An index file, for one segment or several in a row.

use super::items::{Item, MarkItem, Name, Place, list_hash};
use super::merge::merge;
use super::table::{Appender, Table};
use super::{Memtable, Usage};
use crate::log::error::{LogError, Result};
use crate::log::files::{FileKind, Files, HEADER_BYTES, Handle, Header, run_name};
use sbbf_rs_safe::Filter;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tmc_engine::store::Direction;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// About one false hit in a thousand.
const FILTER_BITS: usize = 16;

pub struct Run {
    pub segments: RangeInclusive<u32>,
    pub file: Handle,
    pub bytes: u64,
    pub usages: Vec<Usage>,
    pub(super) places: Table<Place>,
    pub(super) ids: Table<Name>,
    pub(super) business_keys: Table<Name>,
    pub(super) marks: Table<MarkItem>,
    /// Of the ids and of the lists that have marks here.
    filter: Filter,
    filter_keys: usize,
}

struct Contents<P, I, B, M> {
    usages: Vec<Usage>,
    filter_keys: usize,
    places: P,
    ids: I,
    business_keys: B,
    marks: M,
}

impl Run {
    pub fn name(&self) -> String {
        run_name(&self.segments)
    }

    pub fn may_hold(&self, hash: u64) -> bool {
        self.filter.contains_hash(hash)
    }

    pub fn seal(files: &Files, memtable: &Memtable) -> Result<Run> {
        let contents = Contents {
            usages: vec![memtable.usage.clone()],
            filter_keys: memtable.filter_keys(),
            places: memtable.all_places().map(Ok),
            ids: memtable.all_ids().map(Ok),
            business_keys: memtable.all_business_keys().map(Ok),
            marks: memtable.all_marks().map(Ok),
        };
        Run::write(files, memtable.usage.segment..=memtable.usage.segment, contents)
    }

    /// Merges neighbouring runs, giving up when `closing` is set.
    pub fn merge(files: &Files, runs: &[Arc<Run>], closing: &AtomicBool) -> Result<Run> {
        fn merged<'a, T: Item>(
            runs: &'a [Arc<Run>],
            closing: &'a AtomicBool,
            table: fn(&Run) -> &Table<T>,
        ) -> impl Iterator<Item = Result<T>> {
            let items = merge(runs.iter().map(|run| table(run).all(&run.file)).collect(), Direction::Ascending);
            items.map(|item| {
                if closing.load(Ordering::Relaxed) { Err(LogError::Stopped("it is closing".into())) } else { item }
            })
        }
        let contents = Contents {
            usages: runs.iter().flat_map(|run| run.usages.clone()).collect(),
            filter_keys: runs.iter().map(|run| run.filter_keys).sum(),
            places: merged(runs, closing, |run| &run.places),
            ids: merged(runs, closing, |run| &run.ids),
            business_keys: merged(runs, closing, |run| &run.business_keys),
            marks: merged(runs, closing, |run| &run.marks),
        };
        Run::write(files, *runs[0].segments.start()..=*runs[runs.len() - 1].segments.end(), contents)
    }

    fn write(
        files: &Files,
        segments: RangeInclusive<u32>,
        contents: Contents<
            impl Iterator<Item = Result<Place>>,
            impl Iterator<Item = Result<Name>>,
            impl Iterator<Item = Result<Name>>,
            impl Iterator<Item = Result<MarkItem>>,
        >,
    ) -> Result<Run> {
        let name = run_name(&segments);
        files.prepare(&name, |file| {
            let (mut out, mut filter) =
                (Appender::new(file, HEADER_BYTES.into()), Filter::new(FILTER_BITS, contents.filter_keys));
            let places = Table::write(&mut out, contents.places)?;
            let ids = Table::write(
                &mut out,
                contents.ids.inspect(|id| id.iter().for_each(|id| _ = filter.insert_hash(id.hash))),
            )?;
            let business_keys = Table::write(&mut out, contents.business_keys)?;
            let mut last_list = None;
            let mut note_list = |mark: &MarkItem| {
                if last_list.replace((mark.stream, mark.list)) != last_list {
                    filter.insert_hash(list_hash(files.store_id, mark.stream, mark.list));
                }
            };
            let marks = Table::write(&mut out, contents.marks.inspect(|mark| mark.iter().for_each(&mut note_list)))?;
            out.flush()?;
            let directory = (contents.usages, contents.filter_keys, places, ids, business_keys, marks);
            let directory = postcard::to_stdvec(&directory).expect("plain data always fits a vector");
            let (at, span) = (out.offset(), u64::from(*segments.start()) << 32 | u64::from(*segments.end()));
            file.write(&directory, at)?;
            file.write(filter.as_bytes(), at + directory.len() as u64)?;
            let fields =
                [span, at, directory.len() as u64, filter.as_bytes().len() as u64, checksum(&directory, &filter)];
            file.write_header(Header::new(FileKind::Run, files.store_id, fields))
        })?;
        files.publish(&name)?;
        Run::open(files, segments)
    }

    pub fn open(files: &Files, segments: RangeInclusive<u32>) -> Result<Run> {
        let (file, header) = files.open_checked(&run_name(&segments), FileKind::Run)?;
        let [span, at, directory_bytes, filter_bytes, expected] = header.fields;
        let bytes = file.size()?;
        if at.saturating_add(directory_bytes).saturating_add(filter_bytes) != bytes
            || segments != ((span >> 32) as u32..=span as u32)
        {
            return Err(file.damage(bytes, "its size or name is not the one it was written with").into());
        }
        let (mut directory, mut filter) = (vec![0; directory_bytes as usize], Filter::new(8, filter_bytes as usize));
        file.read(&mut directory, at)?;
        file.read(filter.as_bytes_mut(), at + directory_bytes)?;
        let intact = postcard::from_bytes(&directory).ok().filter(|_| checksum(&directory, &filter) == expected);
        let (usages, filter_keys, places, ids, business_keys, marks) =
            intact.ok_or_else(|| file.damage(at, "its directory fails its checksum"))?;
        Ok(Run { segments, file, bytes, usages, places, ids, business_keys, marks, filter, filter_keys })
    }

    pub fn verify(&self) -> Result<()> {
        self.places.verify(&self.file)?;
        self.ids.verify(&self.file)?;
        self.business_keys.verify(&self.file)?;
        self.marks.verify(&self.file)
    }
}

fn checksum(directory: &[u8], filter: &Filter) -> u64 {
    xxh3_64_with_seed(filter.as_bytes(), xxh3_64(directory))
}
