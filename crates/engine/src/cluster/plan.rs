//! Which node should own which stream. Nodes that have read the same rosters make the same plan.

use super::NodeId;
use std::collections::BTreeMap;

/// One stream, and the nodes that could run it.
#[derive(Clone, Debug)]
pub struct Placing {
    pub stream: u64,
    pub owner: Option<NodeId>,
    pub candidates: Vec<NodeId>,
}

/// A stream stays where it is, unless its owner is no candidate or has two streams more than another candidate.
pub fn plan(placings: &[Placing]) -> BTreeMap<u64, NodeId> {
    let (mut plan, mut loads) = (BTreeMap::new(), BTreeMap::<NodeId, usize>::new());
    for Placing { stream, owner, candidates } in placings {
        if let Some(owner) = owner.filter(|owner| candidates.contains(owner)) {
            plan.insert(*stream, owner);
            *loads.entry(owner).or_default() += 1;
        }
    }
    let (placed, homeless): (Vec<_>, Vec<_>) = placings.iter().partition(|it| plan.contains_key(&it.stream));
    for Placing { stream, candidates, .. } in homeless.into_iter().chain(placed) {
        let load = |node: &NodeId| loads.get(node).copied().unwrap_or_default();
        let Some(&lightest) = candidates.iter().min_by_key(|node| (load(node), node.0 ^ stream)) else { continue };
        if plan.get(stream).is_none_or(|owner| load(owner) > load(&lightest) + 1) {
            *loads.entry(lightest).or_default() += 1;
            if let Some(owner) = plan.insert(*stream, lightest) {
                *loads.entry(owner).or_default() -= 1;
            }
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    #[test]
    fn streams_spread_evenly_with_the_fewest_moves_and_then_stay() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (nodes, streams) = (random.u64(1..6), random.usize(1..40));
            let candidates = Vec::from_iter((1..=nodes).map(NodeId));
            let place = |_| {
                let owner = random.bool().then(|| NodeId(random.u64(1..8).min(random.u64(1..8))));
                Placing { stream: random.u64(..), owner, candidates: candidates.clone() }
            };
            let mut placings = Vec::from_iter((0..streams).map(place));
            let planned = plan(&placings);
            let (after, before) = (planned.values().counts(), placings.iter().filter_map(|it| it.owner).counts());
            let loads = || candidates.iter().map(|node| after.get(node).copied().unwrap_or_default());
            assert_eq!(loads().sum::<usize>(), streams);
            assert!(loads().max().unwrap() - loads().min().unwrap() <= 1, "seed {seed}: {after:?}");
            let can_stay = |(node, load): (_, usize)| load.min(before.get(node).copied().unwrap_or_default());
            let stayed = placings.iter().filter(|it| it.owner == Some(planned[&it.stream])).count();
            assert_eq!(stayed, candidates.iter().zip(loads()).map(can_stay).sum::<usize>(), "seed {seed}");
            placings.iter_mut().for_each(|it| it.owner = Some(planned[&it.stream]));
            assert_eq!(plan(&placings), planned);
        }
    }

    #[test]
    fn a_stream_goes_only_to_a_node_that_has_it_configured() {
        let only = |stream, candidates: &[u64]| Placing {
            stream,
            owner: None,
            candidates: candidates.iter().copied().map(NodeId).collect(),
        };
        let planned = plan(&[only(1, &[7]), only(2, &[7]), only(3, &[7, 8]), only(4, &[])]);
        assert_eq!(planned, [(1, NodeId(7)), (2, NodeId(7)), (3, NodeId(8))].into());
    }
}
