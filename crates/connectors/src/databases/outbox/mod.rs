//! The outbox relay: stores a table's rows in a stream, then deletes them.
//!
//! It remembers nothing. What is left in the table is what is left to do, so a row that commits late is found like any
//! other, and a row's id makes its transaction's id, so storing it again is a repeat (G4).

mod columns;
mod store;
mod table;

use super::{AppDatabase, refusal};
use async_trait::async_trait;
use std::time::Duration;
use store::store_in_order;
use table::Table;
use tmc_engine::{Chore, Stream};
use tmc_sql::{Database, Error, Value};
use tokio::time::{Instant, sleep};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const SHOWN_REFUSALS: usize = 10;

/// `[[….outboxes]]`
#[derive(Clone, Debug, Default)]
pub struct OutboxSettings {
    /// Default: `outbox`.
    pub table: Option<String>,
    /// One topic for all rows, in place of a column.
    pub topic: Option<String>,
    /// `ordered = false`
    pub unordered: bool,
    /// The pause when the table is empty. Default: 100ms.
    pub poll: Option<Duration>,
    pub columns: OutboxColumns,
}

/// The defaults are Debezium's, and for `order` the column that the database counts up.
#[derive(Clone, Debug, Default)]
pub struct OutboxColumns {
    pub id: Option<String>,
    pub topic: Option<String>,
    pub key: Option<String>,
    pub tag: Option<String>,
    pub payload: Option<String>,
    pub order: Option<String>,
}

impl OutboxSettings {
    fn table(&self) -> &str {
        self.table.as_deref().unwrap_or("outbox")
    }
}

pub struct OutboxRelay {
    /// `DATABASE.TABLE`
    name: String,
    database: Database,
    settings: OutboxSettings,
}

/// One way through the table. It gets past the rows that stay, and starts over now and then to try them again.
#[derive(Default)]
struct Walk {
    /// The id of the last row that stayed.
    after: Option<Value>,
    refusals: Vec<String>,
    more_refusals: usize,
    /// Set once it has reached the end.
    start_over_at: Option<Instant>,
}

impl OutboxRelay {
    pub fn new(database: &AppDatabase, settings: OutboxSettings) -> Result<OutboxRelay, String> {
        if settings.topic.is_some() && settings.columns.topic.is_some() {
            return Err("give `topic` or `columns.topic`, not both".into());
        }
        if settings.unordered && settings.columns.order.is_some() {
            return Err("`columns.order` has no use with `ordered = false`".into());
        }
        Ok(OutboxRelay {
            name: format!("{}.{}", database.name, settings.table()),
            database: database.pool_for_chore(),
            settings,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    async fn relay(&self, stream: &Stream) -> Result<(), Error> {
        let table = Table::open(&self.database, &self.settings).await?;
        let (mut walk, mut began, mut shows_refusals) = (Walk::default(), Instant::now(), false);
        while stream.is_served_here() {
            let page = table.page(walk.after.as_ref(), stream.policy().max_body_bytes).await?;
            let stored = store_in_order(stream, &self.name, !self.settings.unordered, page.rows).await;
            table.delete(stored.done).await?;
            if let Some(error) = stored.interruption {
                return Err(refusal(format!("the stream takes nothing for now: {error}")));
            }
            walk.pass(stored.last_left, stored.refusals);
            if page.is_last || !shows_refusals {
                shows_refusals = !walk.refusals.is_empty();
                stream.report_trouble("outbox", &self.name, walk.trouble());
            }
            if page.is_last {
                sleep(self.settings.poll.unwrap_or(Duration::from_millis(100))).await;
                // However many rows stay, trying them again takes a fifth of the time at most.
                let now = Instant::now();
                let start_over_at =
                    *walk.start_over_at.get_or_insert(now + RETRY_AFTER.max(4 * (now - began).min(60 * RETRY_AFTER)));
                if walk.after.is_none() || start_over_at <= now {
                    (walk, began) = (Walk::default(), now);
                }
            }
        }
        Ok(())
    }
}

impl Walk {
    fn pass(&mut self, last_left: Option<Value>, refusals: Vec<String>) {
        self.after = last_left.or(self.after.take());
        self.refusals.extend(refusals);
        self.more_refusals += self.refusals.len().saturating_sub(SHOWN_REFUSALS);
        self.refusals.truncate(SHOWN_REFUSALS);
    }

    fn trouble(&self) -> Option<String> {
        let more = if self.more_refusals > 0 { format!("; and {} more", self.more_refusals) } else { String::new() };
        let listed = self.refusals.join("; ");
        (!listed.is_empty()).then(|| format!("refused rows stay, and hold back their keys: {listed}{more}"))
    }
}

#[async_trait]
impl Chore for OutboxRelay {
    async fn run(&self, stream: Stream) {
        loop {
            let relayed = if stream.is_served_here() { self.relay(&stream).await } else { Ok(()) };
            let trouble = relayed.err().filter(|_| stream.is_served_here());
            stream.report_trouble("outbox", &self.name, trouble.map(|error| error.to_string()));
            sleep(RETRY_AFTER).await;
        }
    }
}
