//! What was committed and what arrived, exactly, at two bits a transaction.

use super::workload::Stamp;
use hdrhistogram::Histogram;
use std::ops::Range;
use std::time::Duration;

#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    fn has(&self, number: u64) -> bool {
        self.0.get((number / 64) as usize).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Returns whether it is new.
    fn insert(&mut self, number: u64) -> bool {
        let (word, is_new) = ((number / 64) as usize, !self.has(number));
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (number % 64);
        is_new
    }
}

/// In nanoseconds, to three digits.
pub struct Latencies(pub Histogram<u64>);

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies(Histogram::new_with_max(1 << 50, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }
}

/// All times run from the start of the run.
#[derive(Default)]
pub struct Ledger {
    run: u64,
    /// The numbers below this have been given out.
    pub issued: u64,
    committed: Bits,
    arrived: Bits,
    pub commits: u64,
    /// First arrivals.
    pub arrivals: u64,
    /// Committed, and not arrived.
    pub owed: u64,
    pub duplicates: u64,
    /// By order key: the highest number that has arrived.
    newest: Vec<u64>,
    pub order_violations: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    /// A transaction is due this long after its start, and no sooner than `due_from`.
    due_after: Duration,
    pub due_from: Duration,
    pub last_due: Duration,
    pub last_arrival: Duration,
    pub prepare_latency: Latencies,
    /// From when each was due.
    pub arrival_latency: Latencies,
    /// When measuring began, and the arrivals by then.
    window_start: (Duration, u64),
    window_end: Option<(Duration, u64)>,
}

impl Ledger {
    pub fn new(run: u64, order_keys: u32, due_after: Duration) -> Ledger {
        Ledger { run, newest: vec![0; order_keys as usize], due_after, ..Ledger::default() }
    }

    pub fn due(&self, started: Duration) -> Duration {
        (started + self.due_after).max(self.due_from)
    }

    pub fn prepared(&mut self, latency: Duration) {
        if self.window_end.is_none() {
            self.prepare_latency.record(latency);
        }
    }

    /// A message can arrive before its caller hears of the commit.
    pub fn committed(&mut self, numbers: Range<u64>) {
        for number in numbers {
            self.committed.insert(number);
            self.commits += 1;
            self.owed += u64::from(!self.arrived.has(number));
        }
    }

    pub fn body_arrived(&mut self, body: &[u8], now: Duration) {
        if let Some(stamp) = Stamp::read(body).filter(|stamp| stamp.run == self.run && stamp.number < self.issued) {
            self.arrived(stamp, now);
        }
    }

    pub fn arrived(&mut self, Stamp { number, started, order_key, .. }: Stamp, now: Duration) {
        if !self.arrived.insert(number) {
            self.duplicates += 1;
            return;
        }
        self.arrivals += 1;
        self.owed -= u64::from(self.committed.has(number));
        if let Some(newest) = self.newest.get_mut(order_key as usize) {
            self.order_violations += u64::from(number < *newest);
            *newest = number.max(*newest);
        }
        (self.last_due, self.last_arrival) = (self.last_due.max(self.due(started)), now);
        if self.window_end.is_none() {
            self.arrival_latency.record(now.saturating_sub(self.due(started)));
        }
    }

    pub fn failed(&mut self, error: &anyhow::Error) {
        self.errors += 1;
        self.first_error.get_or_insert_with(|| format!("{error:#}"));
    }

    /// Forgets the warm-up's latencies.
    pub fn open_window(&mut self, now: Duration) {
        self.window_start = (now, self.arrivals);
        self.prepare_latency.0.reset();
        self.arrival_latency.0.reset();
    }

    pub fn close_window(&mut self, now: Duration) {
        self.window_end = Some((now, self.arrivals));
    }

    /// The time measured, and the arrivals in it. With no window, it runs from the first that was due to the last to
    /// arrive.
    pub fn measured(&self) -> (Duration, u64) {
        let (start, before) = self.window_start;
        let (end, after) = self.window_end.unwrap_or((self.last_arrival, self.arrivals));
        (end.saturating_sub(self.due(start)), after - before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(run: u64, number: u64, order_key: u32) -> Vec<u8> {
        [&run.to_be_bytes()[..], &number.to_be_bytes(), &[0; 8], &order_key.to_be_bytes()].concat()
    }

    #[test]
    fn losses_duplicates_and_disorder_are_counted_exactly() {
        let mut ledger = Ledger { issued: 200, ..Ledger::new(7, 2, Duration::ZERO) };
        ledger.body_arrived(&body(7, 0, 0), Duration::ZERO);
        ledger.committed(0..130);
        for (run, number, order_key) in [(7, 129, 0), (7, 1, 1), (7, 64, 0), (7, 0, 0), (8, 2, 0), (7, u64::MAX, 0)] {
            ledger.body_arrived(&body(run, number, order_key), Duration::ZERO);
        }
        ledger.body_arrived(b"short", Duration::ZERO);
        assert_eq!((ledger.arrivals, ledger.owed, ledger.duplicates, ledger.order_violations), (4, 126, 1, 1));
    }

    #[test]
    fn only_the_window_is_measured() {
        let mut ledger = Ledger { issued: 6, ..Ledger::new(7, 0, Duration::ZERO) };
        for second in 0..6 {
            match second {
                2 => ledger.open_window(Duration::from_secs(second)),
                5 => ledger.close_window(Duration::from_secs(second)),
                _ => {}
            }
            ledger.body_arrived(&body(7, second, 0), Duration::from_secs(second));
        }
        assert_eq!((ledger.measured(), ledger.arrival_latency.0.len()), ((Duration::from_secs(3), 3), 3));
    }
}
