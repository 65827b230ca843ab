//! The nodes, and which of them owns which stream.

use super::Caller;
use crate::config::EMBEDDED;
use crate::text;
use tmc_engine::{NodeState, NodeView, SourceView, StreamName};
use tmc_lifecycle::Error;
use tmc_proto as pb;

impl Caller {
    pub async fn cluster(&self, _: pb::ClusterRequest) -> Result<pb::Cluster, Error> {
        self.may_oversee()?;
        let (api, shared) = (&self.api, self.api.engine.sources());
        let mut data_sources = Vec::from_iter(shared.into_iter().map(data_source));
        if api.stores.embedded.is_some() {
            let own = self.snapshot.catalog.all_streams().filter(|stream| stream.data_source() == EMBEDDED);
            let streams = own.map(|stream| placement(stream.name().clone(), Some(api.address.clone()))).collect();
            data_sources.push(pb::DataSource { name: EMBEDDED.into(), streams, ..Default::default() });
        }
        Ok(pb::Cluster { node: api.address.clone(), data_sources })
    }
}

fn data_source(SourceView { name, trouble, nodes, streams }: SourceView) -> pb::DataSource {
    let address_of = |id| nodes.iter().find(|node| Some(node.id) == id).map(|node| node.address.clone());
    let streams = streams.into_iter().map(|(name, owner)| placement(name, address_of(owner))).collect();
    let (error, nodes) = (trouble.map(|it| it.to_string()), nodes.into_iter().map(node).collect());
    pb::DataSource { name, error, nodes, streams }
}

fn placement(StreamName { app, stream }: StreamName, owner: Option<String>) -> pb::Placement {
    pb::Placement { app, stream, owner }
}

fn node(NodeView { id, address, state, silent_for, .. }: NodeView) -> pb::Node {
    let (state, error) = match state {
        NodeState::Live => ("live", None),
        NodeState::Leaving => ("leaving", None),
        NodeState::Unreachable(why) => ("unreachable", Some(why)),
        NodeState::Dead => ("dead", None),
    };
    let silent_for = text::of_duration(std::time::Duration::from_millis(silent_for.as_millis() as u64));
    pb::Node { id: format!("{:016x}", id.0), address, state: state.into(), error, silent_for }
}
