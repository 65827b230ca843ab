//! `tmc tail`. It only lists and gets, so it joins no group and changes no state.

use super::remote::{Remote, reply};
use super::txn::list;
use super::{output, views};
use std::collections::{HashSet, VecDeque};
use std::time::Duration;
use tmc_proto as pb;

const POLL_GAP: Duration = Duration::from_millis(200);
/// Transactions in one poll, and undecided ones that are watched.
const MOST: u32 = 2000;

#[derive(clap::Args)]
pub struct TailArgs {
    /// Only this topic's messages
    topic: Option<String>,
    /// Start with this many of the latest transactions
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(MOST)))]
    last: u32,
    /// Exit after this many messages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Exit after the latest transactions
    #[arg(long)]
    no_follow: bool,
}

struct Tail<'a> {
    remote: &'a mut Remote,
    topic: Option<String>,
    messages_left: u64,
    /// The id and the time of prepare of the newest transaction seen.
    newest: Option<(String, String)>,
    /// Listings go by time of prepare, so a transaction that commits late has to be watched. Oldest first.
    undecided: VecDeque<String>,
}

impl TailArgs {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        remote.infer_stream(self.topic.as_deref(), None).await?;
        let messages_left = self.count.unwrap_or(u64::MAX);
        let mut tail = Tail { remote, topic: self.topic, messages_left, newest: None, undecided: VecDeque::new() };
        tail.undecided = tail.list_undecided().await?.into_iter().rev().collect();
        let latest = tail.list_new(self.last.max(1)).await?;
        tail.take(latest.into_iter().take(self.last as usize).collect())?;
        while tail.messages_left > 0 && !self.no_follow {
            tokio::time::sleep(POLL_GAP).await;
            tail.look_at_undecided().await?;
            let new = tail.list_new(MOST).await?;
            if new.len() == MOST as usize {
                output::note("Transactions come faster than they can be shown, so some are left out.");
            }
            tail.take(new)?;
        }
        Ok(())
    }
}

impl Tail<'_> {
    fn request(&self) -> pb::ListRequest {
        pb::ListRequest { topic: self.topic.clone(), ..Default::default() }
    }

    /// Newest first.
    async fn list_new(&mut self, limit: u32) -> anyhow::Result<Vec<pb::Transaction>> {
        let (known, since) = self.newest.clone().unzip();
        let request = pb::ListRequest { since, full: Some(true), ..self.request() };
        let found = list(self.remote, request, limit).await?.transactions;
        let new: Vec<_> = found.into_iter().take_while(|it| Some(&it.id) != known.as_ref()).collect();
        if let Some(first) = new.first() {
            self.newest = Some((first.id.clone(), first.prepared_at.clone()));
        }
        Ok(new)
    }

    /// Their ids, newest first.
    async fn list_undecided(&mut self) -> anyhow::Result<Vec<String>> {
        let mut ids = Vec::new();
        for state in ["prepared", "in_doubt"] {
            let request = pb::ListRequest { state: Some(state.into()), ..self.request() };
            ids.extend(list(self.remote, request, MOST / 2).await?.transactions.into_iter().map(|it| it.id));
        }
        Ok(ids)
    }

    async fn look_at_undecided(&mut self) -> anyhow::Result<()> {
        if self.undecided.is_empty() {
            return Ok(());
        }
        let still: HashSet<_> = self.list_undecided().await?.into_iter().collect();
        for id in std::mem::take(&mut self.undecided) {
            if still.contains(&id) {
                self.undecided.push_back(id);
                continue;
            }
            match reply(self.remote.transactions.get(pb::GetRequest { stream: self.remote.stream.clone(), id })).await {
                Err(error) if error.code() == "unknown_transaction" => {}
                found => self.take(vec![found?])?,
            }
        }
        Ok(())
    }

    /// Prints those that are committed and watches those that are undecided, from the oldest on.
    fn take(&mut self, newest_first: Vec<pb::Transaction>) -> anyhow::Result<()> {
        for transaction in newest_first.into_iter().rev() {
            self.undecided.retain(|id| *id != transaction.id);
            if transaction.decision.is_none() {
                self.undecided.push_back(transaction.id);
                self.undecided.drain(..self.undecided.len().saturating_sub(MOST as usize));
            } else if views::committed_at(&transaction).is_some() {
                self.print(&transaction)?;
            }
        }
        Ok(())
    }

    fn print(&mut self, transaction: &pb::Transaction) -> anyhow::Result<()> {
        for message in &transaction.messages {
            if self.messages_left > 0 && self.topic.as_ref().is_none_or(|topic| *topic == message.topic) {
                self.remote.show(&views::Placed::of(transaction, message), views::line)?;
                self.messages_left -= 1;
            }
        }
        Ok(())
    }
}
