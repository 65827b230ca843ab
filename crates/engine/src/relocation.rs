//! Moving a stream from one data source to another, and finding streams that were left behind.
//!
//! The copy is marked as arriving until it has been compared and the original marked as gone. No node runs a marked
//! stream, so at no moment can both be run, and a move that is cut short can simply be repeated.

use crate::cluster::node_with;
use crate::codec::{Encoder, encode};
use crate::marks;
use crate::rows::{MOVE_KEY, Move, Rows};
use crate::store::{Acquired, Batch, Direction, Key, Mark, Scan, Search, Tenure};
use crate::stream::read_failed;
use crate::{Store, StreamName, decode_transaction};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use tmc_lifecycle::{Code, Error, Status, Transaction};

const PAGE: usize = 2048;
const PAGE_BYTES: usize = 4 << 20;

/// A data source with its name.
pub type Named<'a> = (&'a str, &'a dyn Store);

#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Transactions so far, and the share of the stream's sequence that they cover.
    Copied(u64, f64),
    Compared(u64, f64),
}

/// What a store has of a stream. A stream that was moved out, or has not fully arrived, counts for nothing.
#[derive(Default)]
pub struct Holding {
    pub has_begun: bool,
    pub unfinished: u64,
}

impl Holding {
    pub async fn of(store: &dyn Store, name: &StreamName) -> Result<Holding, Error> {
        let Rows { header, moving: None, .. } = Rows::decode(store.rows(name).await.map_err(read_failed)?)? else {
            return Ok(Holding::default());
        };
        Ok(Holding { has_begun: header.last_seq > 0, unfinished: header.counts.unfinished() + header.counts.conflicts })
    }
}

fn refusal(why: String) -> Error {
    Error::new(Code::WrongState, why)
}

/// Returns how many transactions the stream has, or `None` if an earlier move has done it all.
pub async fn move_stream(
    name: &StreamName,
    (from_name, from): Named<'_>,
    (to_name, to): Named<'_>,
    mut report: impl FnMut(Progress),
) -> Result<Option<u64>, Error> {
    let (left, arriving) = (Move::Left { to: to_name.into() }, Move::Arriving { from: from_name.into() });
    let rows_in = async |store: &dyn Store| Rows::decode(store.rows(name).await.map_err(read_failed)?);
    let (here, there) = (rows_in(from).await?, rows_in(to).await?);
    let is_resumed = there.moving.as_ref() == Some(&arriving);
    match &here.moving {
        Some(moving) if *moving == left && there.moving.is_none() => return Ok(None),
        Some(moving) if *moving != left || !is_resumed => return Err(refusal(format!("in {from_name:?}, {moving}"))),
        None if !from.streams().await.map_err(read_failed)?.contains(name) => {
            return Err(refusal(format!("the data source {from_name:?} does not hold the stream {name}")));
        }
        _ if !is_resumed && there.header.last_seq > 0 => {
            return Err(refusal(format!(
                "{to_name:?} already holds transactions of {name}, and they cannot be merged"
            )));
        }
        _ => {}
    }
    for store in [from, to] {
        if let Some(address) = node_with(store, name).await.map_err(read_failed)? {
            return Err(refusal(format!("the node at {address} has it configured; stop that node first")));
        }
    }
    let Acquired { tenure: target, rows: target_rows } = to.acquire(name).await.map_err(read_failed)?;
    set_rows(&*target, [(MOVE_KEY, Some(encode(&arriving)))]).await?;
    let Acquired { tenure: original, mut rows } = from.acquire(name).await.map_err(read_failed)?;
    rows.retain(|(key, _)| *key != MOVE_KEY);
    let last_seq = Rows::decode(rows.clone())?.header.last_seq;
    let share = |seq: u64| seq as f64 / last_seq.max(1) as f64;

    let mut pages = Pages { original: &*original, copy: &*target, next: 1, transactions: 0 };
    while let Some(page) = pages.next().await? {
        target.write(differences(page)).await.map_err(read_failed)?;
        report(Progress::Copied(pages.transactions, share(pages.next - 1)));
    }
    let mut changed_rows: BTreeMap<_, _> = target_rows.into_iter().map(|(key, _)| (key, None)).collect();
    changed_rows.extend(rows.iter().map(|(key, row)| (*key, Some(row.clone()))));
    changed_rows.remove(&MOVE_KEY);
    set_rows(&*target, changed_rows).await?;
    target.release().await;

    // Acquired afresh, so that what is compared comes from the data source and not from this process's memory.
    let Acquired { tenure: target, rows: target_rows } = to.acquire(name).await.map_err(read_failed)?;
    if !target_rows.iter().filter(|(key, _)| *key != MOVE_KEY).eq(&rows) {
        return Err(differs("the routes, groups and counts"));
    }
    let mut pages = Pages { original: &*original, copy: &*target, next: 1, transactions: 0 };
    while let Some(page) = pages.next().await? {
        compare(&page, &*target).await?;
        report(Progress::Compared(pages.transactions, share(pages.next - 1)));
    }
    // This fails if any node has taken the stream since it was read.
    set_rows(&*original, [(MOVE_KEY, Some(encode(&left)))]).await?;
    set_rows(&*target, [(MOVE_KEY, None)]).await?;
    tokio::join!(original.release(), target.release());
    Ok(Some(pages.transactions))
}

fn differs(what: &str) -> Error {
    Error::new(Code::Damaged, format!("the copy differs from the original in {what}, so the stream stays where it is"))
}

async fn set_rows(
    tenure: &dyn Tenure,
    rows: impl IntoIterator<Item = (u64, Option<bytes::Bytes>)>,
) -> Result<(), Error> {
    let mut batch = Batch::default();
    batch.rows.extend(rows);
    tenure.write(batch).await.map_err(read_failed)
}

/// Each transaction as the original and the copy have it.
type Page = Vec<(Option<Transaction>, Option<Transaction>)>;

struct Pages<'a> {
    original: &'a dyn Tenure,
    copy: &'a dyn Tenure,
    next: u64,
    transactions: u64,
}

impl Pages<'_> {
    async fn next(&mut self) -> Result<Option<Page>, Error> {
        let search =
            Search { business_key: None, seqs: self.next..Mark::MAX_SEQ, direction: Direction::Ascending, limit: PAGE };
        let found = tokio::try_join!(self.original.search(search.clone()), self.copy.search(search));
        let (originals, copies) = found.map_err(read_failed)?;
        let seqs = Vec::from_iter(originals.into_iter().merge(copies).dedup().take(PAGE));
        let keys = Vec::from_iter(seqs.iter().copied().map(Key::Seq));
        if keys.is_empty() {
            return Ok(None);
        }
        let loaded = tokio::try_join!(self.original.load(&keys, PAGE_BYTES), self.copy.load(&keys, PAGE_BYTES));
        let (originals, copies) = loaded.map_err(read_failed)?;
        let mut page = Page::new();
        for ((seq, original), copy) in seqs.into_iter().zip(originals).zip(copies) {
            let original = decode_transaction(original)?;
            self.transactions += u64::from(original.as_ref().is_some_and(|it| !it.status.deleted));
            page.push((original, decode_transaction(copy)?));
            self.next = seq + 1;
        }
        Ok(Some(page))
    }
}

fn marks_of(transaction: &Transaction) -> Vec<Mark> {
    let mut all = Vec::new();
    marks::collect(transaction, &mut all);
    all
}

/// The copy has older versions if an earlier move was cut short and the stream has run since.
fn differences(page: Page) -> Batch {
    let (mut batch, mut encoder) = (Batch::default(), Encoder::default());
    for (original, copy) in page {
        let expired = || copy.clone().map(|it| Transaction { status: Status { deleted: true, ..it.status }, ..it });
        if let Some(wanted) = original.or_else(expired).filter(|wanted| Some(wanted) != copy.as_ref()) {
            encoder.push(&wanted, copy.as_ref().map(marks_of).as_deref(), &mut batch);
        }
    }
    batch
}

/// Also looks each transaction up by its id, and each of its marks up in its list.
async fn compare(page: &Page, target: &dyn Tenure) -> Result<(), Error> {
    let kept = |side: &Option<Transaction>| side.clone().filter(|it| !it.status.deleted);
    if let Some((original, copy)) = page.iter().find(|(original, copy)| kept(original) != kept(copy)) {
        let id = original.iter().chain(copy).map(|it| &it.record.content.id).next();
        return Err(differs(&format!("the transaction {:?}", id.cloned().unwrap_or_default())));
    }
    let copies = Vec::from_iter(page.iter().filter_map(|(_, copy)| kept(copy)));
    let ids = Vec::from_iter(copies.iter().map(|it| Key::Id(&it.record.content.id)));
    for (copy, found) in copies.iter().zip(target.load(&ids, 2 * PAGE_BYTES).await.map_err(read_failed)?) {
        if decode_transaction(found)?.is_none_or(|latest| latest.record.seq < copy.record.seq) {
            return Err(differs(&format!("the look-up of {:?}", copy.record.content.id)));
        }
    }
    let mut missing = BTreeSet::from_iter(copies.iter().flat_map(marks_of));
    // A page's marks mostly lie together, so one scan of each list finds nearly all.
    let together =
        missing.iter().copied().chunk_by(|mark| mark.list).into_iter().map(|(_, it)| it.collect_vec()).collect_vec();
    let scan = |first: Mark, last, limit| Scan { range: first..=last, direction: Direction::Ascending, limit };
    let mut scans = Vec::from_iter(together.iter().map(|list| scan(list[0], list[list.len() - 1], 2 * list.len())));
    for _ in 0..2 {
        target.scan(&scans).await.map_err(read_failed)?.iter().flatten().for_each(|found| _ = missing.remove(found));
        scans = missing.iter().map(|mark| scan(*mark, *mark, 1)).collect();
    }
    missing.first().map_or(Ok(()), |mark| Err(differs(&format!("the due work of transaction number {}", mark.seq))))
}
