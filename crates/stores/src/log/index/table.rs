//! A sorted array of items in a file, read a block at a time. Each block's first key and checksum stay in memory.

use super::items::Item;
use super::merge::Source;
use crate::log::error::Result;
use crate::log::files::Handle;
use serde::{Deserialize, Serialize};
use std::ops::{Range, RangeInclusive};
use tmc_engine::store::Direction;
use xxhash_rust::xxh3::xxh3_64;

const BLOCK_BYTES: usize = 4096;
const MOST_BLOCKS_AT_ONCE: usize = 32;
const WRITE_BYTES: usize = 1 << 20;
/// A large file is synced as it grows, so that the log's own syncs never queue behind all of it.
const SYNC_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Table<T: Item> {
    offset: u64,
    count: usize,
    blocks: Vec<(T::Key, u32)>,
    last: Option<T::Key>,
}

/// The block that was read last.
pub struct Cursor<T>(Option<(usize, Vec<T>)>);

impl<T> Default for Cursor<T> {
    fn default() -> Cursor<T> {
        Cursor(None)
    }
}

/// Appends to a file in large writes.
pub struct Appender<'a> {
    file: &'a Handle,
    written: u64,
    buffer: Vec<u8>,
}

impl<'a> Appender<'a> {
    pub fn new(file: &'a Handle, offset: u64) -> Appender<'a> {
        Appender { file, written: offset, buffer: Vec::new() }
    }

    pub fn offset(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.write(&self.buffer, self.written)?;
        if self.offset() / SYNC_BYTES > self.written / SYNC_BYTES {
            self.file.sync()?;
        }
        self.written = self.offset();
        self.buffer.clear();
        Ok(())
    }
}

fn checksum<T: Item>(block: &[T]) -> u32 {
    xxh3_64(bytemuck::cast_slice(block)) as u32
}

impl<T: Item> Table<T> {
    const PER_BLOCK: usize = BLOCK_BYTES / size_of::<T>();

    pub fn write(out: &mut Appender, mut items: impl Iterator<Item = Result<T>>) -> Result<Table<T>> {
        let mut table = Table { offset: out.offset(), count: 0, blocks: Vec::new(), last: None };
        let mut block = Vec::with_capacity(Self::PER_BLOCK);
        loop {
            block.clear();
            for item in items.by_ref().take(Self::PER_BLOCK) {
                block.push(item?);
            }
            let Some(first) = block.first() else { break };
            table.blocks.push((first.key(), checksum(&block)));
            (table.count, table.last) = (table.count + block.len(), block.last().map(T::key));
            out.append(bytemuck::cast_slice(&block))?;
        }
        table.blocks.shrink_to_fit();
        Ok(table)
    }

    fn offset_of(&self, block: usize) -> u64 {
        self.offset + (block * Self::PER_BLOCK * size_of::<T>()) as u64
    }

    fn room_for(&self, blocks: &Range<usize>) -> Vec<T> {
        bytemuck::zeroed_vec((blocks.end * Self::PER_BLOCK).min(self.count) - blocks.start * Self::PER_BLOCK)
    }

    fn read(&self, file: &Handle, blocks: Range<usize>) -> Result<Vec<T>> {
        let mut items = self.room_for(&blocks);
        file.read(bytemuck::cast_slice_mut(&mut items), self.offset_of(blocks.start))?;
        match items.chunks(Self::PER_BLOCK).zip(blocks).find(|(items, block)| checksum(items) != self.blocks[*block].1)
        {
            Some((_, block)) => {
                Err(file.damage(self.offset_of(block), "a block of the index fails its checksum").into())
            }
            None => Ok(items),
        }
    }

    /// The blocks that may hold these keys.
    fn blocks_of(&self, keys: &RangeInclusive<T::Key>) -> Range<usize> {
        if keys.is_empty() || self.last.is_none_or(|last| last < *keys.start()) {
            return 0..0;
        }
        let up_to = |key: &T::Key| self.blocks.partition_point(|(first, _)| first <= key);
        up_to(keys.start()).saturating_sub(1)..up_to(keys.end())
    }

    pub fn get(&self, file: &Handle, key: T::Key, cursor: &mut Cursor<T>) -> Result<Option<T>> {
        let Some(block) = self.blocks_of(&(key..=key)).next() else { return Ok(None) };
        let items = match &mut cursor.0 {
            Some((cached, items)) if *cached == block => items,
            other => &mut other.insert((block, self.read(file, block..block + 1)?)).1,
        };
        Ok(items.binary_search_by_key(&key, T::key).ok().map(|at| items[at]))
    }

    /// True only if that can be told without waiting for the disk.
    pub fn surely_lacks(&self, file: &Handle, keys: RangeInclusive<T::Key>) -> bool {
        self.blocks_of(&keys).all(|block| {
            let mut items = self.room_for(&(block..block + 1));
            file.read_cached(bytemuck::cast_slice_mut(&mut items), self.offset_of(block))
                && checksum(&items) == self.blocks[block].1
                && !items.iter().any(|item| keys.contains(&item.key()))
        })
    }

    /// Reads more at once the further it goes.
    pub fn range<'a>(&'a self, file: &'a Handle, keys: RangeInclusive<T::Key>, direction: Direction) -> Source<'a, T> {
        let (mut blocks, mut stride, mut items) = (self.blocks_of(&keys), 1, Vec::new().into_iter());
        let ascending = direction == Direction::Ascending;
        Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(item) = if ascending { items.next() } else { items.next_back() } {
                    return Some(Ok(item));
                }
                let count = stride.min(blocks.len());
                let split = if ascending { blocks.start + count } else { blocks.end - count };
                let (before, after) = (blocks.start..split, split..blocks.end);
                let now;
                (now, blocks) = if ascending { (before, after) } else { (after, before) };
                if now.is_empty() {
                    return None;
                }
                stride = (2 * stride).min(MOST_BLOCKS_AT_ONCE);
                let mut read = match self.read(file, now) {
                    Ok(read) => read,
                    Err(error) => return Some(Err(error)),
                };
                read.truncate(read.partition_point(|item| item.key() <= *keys.end()));
                read.drain(..read.partition_point(|item| item.key() < *keys.start()));
                items = read.into_iter();
            }
        }))
    }

    pub fn all<'a>(&'a self, file: &'a Handle) -> Source<'a, T> {
        self.range(file, T::ALL, Direction::Ascending)
    }

    pub fn verify(&self, file: &Handle) -> Result<()> {
        self.all(file).try_for_each(|item| item.map(drop))
    }
}
