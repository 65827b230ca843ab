//! Listing and looking up over several streams at once.

use crate::query::parse_cursor;
use crate::{Query, Stream};
use futures_util::{StreamExt, stream};
use std::time::Duration;
use tmc_lifecycle::{Code, Error, MessageId, Time, Transaction, limits};

const STREAMS_AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Findings {
    /// Newest first.
    pub found: Vec<(Stream, Transaction)>,
    pub next: Option<String>,
    /// The time of prepare that the search has got back to, if there may be more.
    pub reached: Option<Time>,
    /// One stream's trouble does not hide what the others hold.
    pub failed: Vec<(Stream, Error)>,
}

/// Where a transaction stands in the order of all: its time of prepare, its stream and its sequence number.
type Place = (u64, String, u64);

fn place(stream: &Stream, transaction: &Transaction) -> Place {
    (transaction.record.prepared_at.0, stream.name().to_string(), transaction.record.seq)
}

fn parse_place(text: &str) -> Result<Place, Error> {
    let (cursor, stream) = text.split_once('@').unwrap_or_default();
    parse_cursor(cursor).map(|(time, seq)| (time, stream.into(), seq))
}

/// One page of what matches in any of the streams. `term` is a transaction's id, a message's id or a business key.
pub async fn search(streams: Vec<Stream>, query: Query, term: Option<String>) -> Result<Findings, Error> {
    limits::at_most("`limit`", query.limit, limits::PAGE)?;
    let after = query.cursor.as_deref().map(parse_place).transpose()?;
    let patience = Some(PATIENCE / streams.len().div_ceil(STREAMS_AT_ONCE).max(1) as u32);
    let query = Query { business_key: term.clone().or(query.business_key), patience, ..query };
    let asks = Vec::from_iter(streams.into_iter().map(|it| ask(it, query.clone(), term.clone(), after.clone())));
    let mut answers = stream::iter(asks).buffered(STREAMS_AT_ONCE);
    // No stream has been read past the frontier, so what lies behind it waits for the next page.
    let (mut findings, mut found, mut frontier) = (Findings::default(), Vec::new(), None);
    while let Some((stream, answer)) = answers.next().await {
        match answer {
            Ok((transactions, stopped_at)) => {
                found.extend(transactions.into_iter().map(|it| (place(&stream, &it), stream.clone(), it)));
                frontier = frontier.max(stopped_at);
            }
            Err(error) if error.code == Code::UnknownRoute => {}
            Err(error) if matches!(error.code, Code::InvalidField | Code::LimitExceeded) => return Err(error),
            Err(error) => findings.failed.push((stream, error)),
        }
        found.retain(|(place, ..)| after.as_ref().is_none_or(|after| place < after));
        found.sort_by(|a, b| b.0.cmp(&a.0));
        found.dedup_by(|a, b| a.0 == b.0);
        let mut bytes = 0;
        let fit = found.iter().take(query.limit).take_while(|(.., transaction)| {
            let has_room = bytes < crate::query::PAGE_BYTES;
            bytes += transaction.record.content.weight();
            has_room
        });
        let fit = fit.count();
        if fit < found.len() {
            found.truncate(fit);
            frontier = frontier.max(found.last().map(|(place, ..)| place.clone()));
        }
    }
    found.retain(|(place, ..)| frontier.as_ref().is_none_or(|frontier| place >= frontier));
    findings.found = found.into_iter().map(|(_, stream, transaction)| (stream, transaction)).collect();
    findings.reached = frontier.as_ref().map(|(time, ..)| Time(*time));
    findings.next = frontier.map(|(time, stream, seq)| format!("{time}-{seq}@{stream}"));
    Ok(findings)
}

/// What one stream holds, and where it stopped if it may hold more.
type Answer = Result<(Vec<Transaction>, Option<Place>), Error>;

async fn ask(stream: Stream, mut query: Query, term: Option<String>, after: Option<Place>) -> (Stream, Answer) {
    let name = stream.name().to_string();
    query.cursor = None;
    match after {
        Some((time, of, seq)) if of == name => query.cursor = Some(format!("{time}-{seq}")),
        Some((time, of, _)) => {
            let until = Time(time.saturating_add((name < of).into()));
            query.until = Some(query.until.map_or(until, |given| given.min(until)));
        }
        None => {}
    }
    let answer = async {
        let mut page = stream.list(&query).await?;
        if let Some(term) = term {
            let query = Query { business_key: None, ..query };
            page.transactions.extend(stream.ask(crate::cluster::questions::Named { term, query }).await?);
        }
        let stopped_at = page.next.as_deref().map(parse_cursor).transpose()?;
        Ok((page.transactions, stopped_at.map(|(time, seq)| (time, name, seq))))
    };
    let answer = answer.await;
    (stream, answer)
}

impl Stream {
    /// The transaction with this id, and the one that holds the message with this id, where they match.
    pub(crate) async fn named_here(&self, term: String, query: Query) -> Result<Vec<Transaction>, Error> {
        let mut named = Vec::new();
        if let Ok(id) = term.parse::<MessageId>() {
            named.extend(self.get_by_seq_here(id.seq).await?.filter(|found| found.record.holds(id)));
        }
        if limits::name("id", &term).is_ok() {
            named.extend(self.get_here(term).await?);
        }
        let lane = self.lane_of(&query).await?;
        named.retain(|found| self.matches(&query, lane, found));
        Ok(named)
    }
}
