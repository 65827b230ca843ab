//! What one node knows by itself, for metrics and alerts. A stream is read only where it runs, so it counts once.

use super::Caller;
use super::alerts::alerts_of;
use futures_util::future::join_all;
use std::time::Duration;
use tmc_engine::{Overview, SourceView, Stream, StreamName};
use tmc_lifecycle::{Code, Error, Time};
use tmc_proto as pb;

/// Well within Prometheus's usual time-out, so that one hung database does not hide the other streams.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Readings {
    pub ready: bool,
    pub certificate_until: Option<Time>,
    pub streams: Vec<Reading>,
    /// Those of no running stream.
    pub alerts: Vec<pb::Alert>,
    /// None for an application's key.
    pub sources: Vec<SourceView>,
}

#[derive(Debug)]
pub struct Reading {
    pub name: StreamName,
    pub owned_elsewhere: bool,
    /// Absent if another node owns the stream, or if it did not answer.
    pub overview: Option<Overview>,
    pub alerts: Vec<pb::Alert>,
    pub call_errors: Vec<(&'static str, u64)>,
}

impl Reading {
    pub async fn of(stream: &Stream) -> Reading {
        let silent = |_| Err(Error::new(Code::Unavailable, format!("the stream did not answer within {PATIENCE:?}")));
        let owned_elsewhere = stream.is_owned_elsewhere();
        let overview = match owned_elsewhere {
            true => None,
            false => Some(tokio::time::timeout(PATIENCE, stream.glance()).await.unwrap_or_else(silent)),
        };
        let alerts = overview.iter().flat_map(|overview| alerts_of(stream, overview)).collect();
        let (name, overview) = (stream.name().clone(), overview.and_then(Result::ok));
        Reading { name, owned_elsewhere, overview, alerts, call_errors: stream.call_errors() }
    }
}

impl Caller {
    pub async fn readings(&self) -> Result<Readings, Error> {
        Ok(Readings {
            streams: join_all(self.streams_in_sight("")?.into_iter().map(Reading::of)).await,
            ready: self.api.readiness().is_ok(),
            certificate_until: self.api.tls.as_ref().map(|tls| tls.valid_until()),
            alerts: self.alerts_in_sight(),
            sources: if self.is_confined_to_app() { Vec::new() } else { self.api.engine.sources() },
        })
    }
}
