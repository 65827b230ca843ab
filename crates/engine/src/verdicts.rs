//! From a checker's answer to a verdict on each transaction.

use crate::stream::Shared;
use crate::{Query, Stream};
use std::sync::Arc;
use tmc_lifecycle::{Answer, Record, Sibling, Verdict};

const SIBLINGS: usize = 100;

pub(crate) async fn verdicts_on(
    shared: Arc<Shared>,
    records: &[Arc<Record>],
    answer: &Result<Answer, String>,
) -> Vec<(u64, Verdict)> {
    let (stream, mut verdicts) = (Stream { shared }, Vec::with_capacity(records.len()));
    for record in records {
        let verdict = match answer {
            Ok(answer) if answer.commits_by_key(&record.content.id) => {
                siblings_of(&stream, record).await.map_or_else(Verdict::Unknown, Verdict::CommitByKey)
            }
            Ok(answer) => answer.verdict_on(&record.content.id),
            Err(error) => Verdict::Unknown(error.clone()),
        };
        verdicts.push((record.seq, verdict));
    }
    verdicts
}

/// Read after the answer: whichever business transaction the checker saw had its prepare on disk before it committed.
async fn siblings_of(stream: &Stream, record: &Record) -> Result<Vec<Sibling>, String> {
    let key = record.content.business_key.clone().ok_or("the checker answers by business key, and there is none")?;
    let query = Query { business_key: Some(key), limit: SIBLINGS, ..Query::default() };
    let page = stream.list(&query).await.map_err(|error| error.detail)?;
    if page.next.is_some() {
        return Err("the checker said commit by business key, which too many transactions share".into());
    }
    Ok(page.transactions.iter().filter(|other| other.record.seq != record.seq).map(Sibling::of).collect())
}
