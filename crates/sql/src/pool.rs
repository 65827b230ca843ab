use crate::drivers::{Connection, Driver, Round};
use crate::{Dialect, Error, ErrorKind, Options, Reply};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub struct Pool {
    pub dialect: Dialect,
    pub driver: Arc<dyn Driver>,
    options: Options,
    slots: Arc<Semaphore>,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Each with the time when it is too old, the youngest last.
    connections: Vec<(Box<dyn Connection>, Instant)>,
    is_watched: bool,
}

/// A place in the pool and, from the first round on, a connection. Dropping it closes the connection.
pub struct Lease {
    pool: Arc<Pool>,
    is_used: bool,
    _slot: Option<OwnedSemaphorePermit>,
    connection: Option<Box<dyn Connection>>,
}

impl Pool {
    pub fn new(dialect: Dialect, driver: Arc<dyn Driver>, options: Options) -> Arc<Pool> {
        let slots = Arc::new(Semaphore::new(options.connections.max(1)));
        Arc::new(Pool { dialect, driver, options, slots, idle: Mutex::default() })
    }

    pub fn lease(self: &Arc<Pool>) -> Lease {
        Lease { pool: self.clone(), is_used: false, _slot: None, connection: None }
    }

    fn take_idle(&self) -> Option<Box<dyn Connection>> {
        loop {
            let (mut connection, too_old_at) = self.idle.lock().connections.pop()?;
            if Instant::now() < too_old_at && connection.is_open() {
                return Some(connection);
            }
        }
    }

    /// What broke one connection has most likely broken them all.
    fn close_idle(&self) {
        self.idle.lock().connections.clear();
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, Error> {
        let patience = self.options.connect_timeout;
        let late = |_| Error::new(ErrorKind::Connection, format!("no connection to the database within {patience:?}"));
        timeout(patience, self.driver.connect(&self.options)).await.map_err(late)?
    }

    async fn watch_idle(pool: Weak<Pool>, mut next: Instant) {
        loop {
            tokio::time::sleep_until(next).await;
            let Some(pool) = pool.upgrade() else { return };
            let mut idle = pool.idle.lock();
            idle.connections.retain(|(_, too_old_at)| Instant::now() < *too_old_at);
            idle.is_watched = !idle.connections.is_empty();
            let Some((_, too_old_at)) = idle.connections.first() else { return };
            next = *too_old_at;
        }
    }
}

impl Lease {
    /// Whether a round has been started.
    pub fn is_used(&self) -> bool {
        self.is_used
    }

    /// The first round is repeated on a new connection if a pooled one turns out to be dead.
    pub async fn run(&mut self, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        let patience = self.pool.options.call_timeout;
        let late = || Error::new(ErrorKind::Timeout, format!("the database did not answer within {patience:?}"));
        timeout(patience, self.run_patiently(round)).await.unwrap_or_else(|_| {
            self.pool.close_idle();
            Err(late())
        })
    }

    async fn run_patiently(&mut self, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        let mut is_repeat = false;
        if !std::mem::replace(&mut self.is_used, true) {
            self._slot = self.pool.slots.clone().acquire_owned().await.ok();
            if let Some(pooled) = self.pool.take_idle() {
                match self.run_on(pooled, round).await {
                    Err(error) if error.kind == ErrorKind::Connection => self.pool.close_idle(),
                    result => return result,
                }
                is_repeat = true;
            }
            self.connection = Some(self.pool.connect().await?);
        }
        let ended = || Error::new(ErrorKind::Other, "the transaction has ended with an earlier error");
        let connection = self.connection.take().ok_or_else(ended)?;
        let replies = self.run_on(connection, round).await?;
        Ok(replies.into_iter().map(|reply| Reply { is_repeat, ..reply }).collect())
    }

    async fn run_on(&mut self, mut connection: Box<dyn Connection>, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        let result = connection.run(round).await;
        let goes_on = match result.as_ref().map_err(|error| error.kind) {
            Ok(_) | Err(ErrorKind::Duplicate) => true,
            // MySQL can be set to undo the whole transaction, and would then commit each later statement.
            Err(ErrorKind::LockTimeout) => self.pool.dialect != Dialect::Mysql,
            Err(_) => false,
        };
        self.connection = goes_on.then_some(connection);
        result
    }

    /// Only for a connection with no transaction open.
    pub fn give_back(mut self) {
        let Some(connection) = self.connection.take() else { return };
        // MySQL ends a silent session whether or not it is in a transaction.
        let cut_after = self.pool.options.abandon_after.filter(|_| self.pool.dialect == Dialect::Mysql);
        let too_old_at = Instant::now() + cut_after.map_or(LONGEST_IDLE, |after| after * 2 / 3);
        let mut idle = self.pool.idle.lock();
        idle.connections.push((connection, too_old_at));
        if !std::mem::replace(&mut idle.is_watched, true) {
            tokio::spawn(Pool::watch_idle(Arc::downgrade(&self.pool), too_old_at));
        }
    }
}
