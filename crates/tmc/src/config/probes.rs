//! Trying the connections that a configuration names.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use std::collections::HashSet;
use std::time::Duration;
use tmc_proto as pb;

const AT_ONCE: usize = 32;
const WITHIN: Duration = Duration::from_secs(10);

/// Nothing is contacted until they are run.
#[derive(Default)]
pub struct Probes(parking_lot::Mutex<Vec<Probe>>);

struct Probe {
    path: String,
    /// Of the settings that it tries.
    fingerprint: u64,
    attempt: BoxFuture<'static, Result<(), String>>,
}

impl Probes {
    pub fn add(
        &mut self,
        path: &str,
        fingerprint: u64,
        attempt: impl Future<Output = Result<(), String>> + Send + 'static,
    ) {
        self.0.get_mut().push(Probe { path: path.into(), fingerprint, attempt: attempt.boxed() });
    }

    /// Keeps those that try something else than `earlier` do.
    pub fn keep_changed(&mut self, earlier: &Probes) {
        let earlier = earlier.0.lock();
        let known = HashSet::<_>::from_iter(earlier.iter().map(|probe| (&probe.path, probe.fingerprint)));
        self.0.get_mut().retain(|probe| !known.contains(&(&probe.path, probe.fingerprint)));
    }

    pub async fn run(self) -> Vec<pb::Probe> {
        let run = |Probe { path, attempt, .. }| {
            let silent = |_| Err(format!("no answer within {WITHIN:?}"));
            let limited = async { tokio::time::timeout(WITHIN, attempt).await };
            limited.map(move |tried| pb::Probe { path, error: tried.unwrap_or_else(silent).err() }).boxed()
        };
        stream::iter(Vec::from_iter(self.0.into_inner().into_iter().map(run))).buffered(AT_ONCE).collect().await
    }
}
