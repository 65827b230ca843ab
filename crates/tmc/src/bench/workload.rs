//! The transactions of a run.

use super::Run;
use crate::text;
use bytes::{Buf, BufMut};
use std::time::Duration;
use tmc_proto as pb;

pub const STAMP_BYTES: usize = 28;

/// The start of each body. The rest is random.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    pub run: u64,
    /// Counts up from zero within the run.
    pub number: u64,
    /// Since the start of the run.
    pub started: Duration,
    pub order_key: u32,
}

impl Stamp {
    fn write(&self, mut body: &mut [u8]) {
        body.put_u64(self.run);
        body.put_u64(self.number);
        body.put_u64(self.started.as_nanos() as u64);
        body.put_u32(self.order_key);
    }

    pub fn read(body: &[u8]) -> Option<Stamp> {
        let mut stamp = body.get(..STAMP_BYTES)?;
        let (run, number, started) = (stamp.get_u64(), stamp.get_u64(), Duration::from_nanos(stamp.get_u64()));
        Some(Stamp { run, number, started, order_key: stamp.get_u32() })
    }
}

/// One caller's.
pub struct Workload {
    random: fastrand::Rng,
    /// It has every order key that equals its index modulo the number of callers.
    index: u32,
    order_key: u32,
    topic: String,
    delay: Option<String>,
}

impl Workload {
    pub fn new(run: &Run, index: u32) -> Workload {
        let (topic, delay) = (run.args.for_caller(&run.topic, index), run.args.delay.map(text::of_duration));
        Workload { random: fastrand::Rng::new(), index, order_key: index, topic, delay }
    }

    pub fn next(&mut self, run: &Run, number: u64, started: Duration) -> pb::NewTransaction {
        let (args, order_key) = (&run.args, self.order_key);
        if let Some(keys) = args.order_keys {
            self.order_key = Some(order_key + args.callers()).filter(|&next| next < keys).unwrap_or(self.index);
        }
        let mut body = vec![0; args.body_bytes as usize];
        self.random.fill(&mut body[STAMP_BYTES..]);
        Stamp { run: run.id, number, started, order_key }.write(&mut body);
        let message = pb::Message { topic: self.topic.clone(), body, delay: self.delay.clone(), ..Default::default() };
        pb::NewTransaction {
            id: self.random_name(),
            business_key: Some(self.random_name()),
            order_key: args.order_keys.map(|_| format!("{}-{order_key}", run.name)),
            origin: args.abandon.then(|| run.name.clone()),
            check_after: args.abandon.then(|| text::of_duration(args.check_after)),
            messages: vec![message],
            ..Default::default()
        }
    }

    fn random_name(&mut self) -> String {
        uuid::Uuid::from_u128(self.random.u128(..)).simple().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
    }
}
