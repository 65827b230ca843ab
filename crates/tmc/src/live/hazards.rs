//! What a valid configuration would do to the streams that run now.

use super::invalid;
use crate::api::Api;
use crate::config::{Config, EMBEDDED, StreamConfig};
use futures_util::future::try_join_all;
use std::collections::BTreeMap;
use tmc_engine::Stream;
use tmc_lifecycle::Error;

/// Refuses what would strand transactions, and warns of what makes messages wait.
pub async fn of(api: &Api, after: &Config, force: bool) -> Result<Vec<String>, Error> {
    let (catalog, is_shared) = (api.engine.catalog(), api.live.editor.startup.home().is_some());
    for StreamConfig { name, data_source: home, .. } in &after.streams {
        let why = match catalog.stream(&name.app, &name.stream).map(Stream::data_source) {
            Ok(now) if now != home => {
                format!("the stream {name} is in {now:?}, and only `tmc store move` takes it to {home:?}")
            }
            Err(_) if is_shared && home == EMBEDDED => {
                format!("only one node can have the embedded stream {name}, so put it in that node's start-up file")
            }
            _ => continue,
        };
        return Err(invalid(why));
    }
    let by_name = BTreeMap::from_iter(after.streams.iter().map(|stream| (&stream.name, stream)));
    let of_stream = async |stream: &Stream| match by_name.get(stream.name()) {
        Some(next) => Ok(stranded_backlogs(stream, next).await),
        None if force => Ok(Vec::new()),
        None => refuse_unless_finished(stream).await.map(|()| Vec::new()),
    };
    Ok(try_join_all(Vec::from_iter(catalog.all_streams().map(of_stream))).await?.concat())
}

/// A stream that goes keeps what it has stored, but its producers could no longer commit.
async fn refuse_unless_finished(stream: &Stream) -> Result<(), Error> {
    let why = match stream.overview().await.map(|it| it.counts.unfinished() + it.counts.conflicts) {
        Ok(0) => return Ok(()),
        Ok(count) => format!("which has {count} unfinished transactions"),
        Err(error) => format!("which may have unfinished transactions ({})", error.detail),
    };
    Err(invalid(format!("this would remove the stream {}, {why}; let them finish, or force the change", stream.name())))
}

async fn stranded_backlogs(stream: &Stream, next: &StreamConfig) -> Vec<String> {
    let stays = |name: &String| next.policy.routes.iter().any(|rule| rule.name == *name);
    if stream.policy().routes.iter().all(|rule| stays(&rule.name)) {
        return Vec::new();
    }
    let routes = stream.overview().await.map(|overview| overview.routes).unwrap_or_default();
    let left = routes.into_iter().filter(|route| route.configured && route.pending > 0 && !stays(&route.name));
    let remedy = |name| format!("they wait until a route has `name = {name:?}`");
    left.map(|it| format!("a route of {} goes with {} messages: {}", stream.name(), it.pending, remedy(it.name)))
        .collect()
}
