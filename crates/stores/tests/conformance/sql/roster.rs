use super::Source;
use crate::cases::name;
use futures_util::future::join_all;
use std::time::Duration;
use tmc_engine::{Census, Clock, Node, NodeId, Roster, Store, SystemClock};
use tmc_testbed::eventually;

pub fn node(id: u64, notice: &[u8]) -> Node {
    Node { id: NodeId(id), address: format!("[::1]:{id}"), notice: notice.to_vec().into() }
}

fn nodes(census: &Census) -> Vec<Node> {
    census.members.iter().map(|member| member.node.clone()).collect()
}

pub async fn members_see_each_other(source: Source) {
    let (here, there) = (source.store(), source.store());
    // The first contact makes the tables, which may take longer than a beat is given.
    here.check().await.unwrap();
    let (mut one, two) = (node(1, b""), node(i64::MAX as u64, &vec![0xff; 1 << 20]));
    let first = here.beat(&one).await.unwrap();
    let second = there.beat(&two).await.unwrap();
    assert!(nodes(&first) == [one.clone()] && nodes(&second) == [one.clone(), two.clone()]);
    assert_eq!((first.secret.len(), &first.secret), (32, &second.secret));
    let skew = first.now.0.abs_diff(SystemClock.now().0);
    assert!(skew < 600_000, "the database's clock is read in UTC, but is {skew} ms off");

    let silence = async |at: usize| there.beat(&two).await.unwrap().members[at].silent_for;
    eventually("a silent node is seen to be", async || silence(0).await > Duration::from_millis(300)).await;
    assert!(silence(1).await < silence(0).await);

    one.notice = "changed".into();
    here.beat(&one).await.unwrap();
    assert!(nodes(&there.beat(&two).await.unwrap()) == [one.clone(), two.clone()]);
    here.leave(two.id).await.unwrap();
    assert_eq!(nodes(&here.beat(&one).await.unwrap()), [one.clone()]);

    source.database.execute("UPDATE tmc_nodes SET beat_at = 0 WHERE stream = 0").await.unwrap();
    there.beat(&two).await.unwrap();
    assert!(nodes(&there.beat(&two).await.unwrap()) == [two]);
}

pub async fn one_of_many_rivals_is_assigned(source: Source) {
    let (store, stream) = (source.store(), name("shop", "orders"));
    store.check().await.unwrap();
    let owner = async || store.beat(&node(1, b"")).await.unwrap().owners.get(&stream.key()).copied();
    let rivals = [(); 4].map(|()| source.store());
    for ids in [10.., 20..] {
        let from = owner().await;
        let wishes = rivals.iter().zip(ids.clone()).map(|(rival, id)| rival.assign(&stream, from, Some(NodeId(id))));
        let winners = join_all(wishes).await.into_iter().zip(ids).filter(|(won, _)| won.clone().unwrap());
        assert_eq!(Vec::from_iter(winners.map(|(_, id)| Some(NodeId(id)))), [owner().await]);
    }
    let current = owner().await;
    assert_eq!(store.assign(&stream, None, None).await, Ok(false));
    assert_eq!(store.assign(&stream, current, current).await, Ok(true));
    store.leave(current.unwrap()).await.unwrap();
    assert_eq!(owner().await, current);
    assert_eq!(store.assign(&stream, current, None).await, Ok(true));
    assert_eq!((store.assign(&stream, None, None).await, owner().await), (Ok(true), None));
    assert_eq!(store.assign(&name("shop", "new"), current, current).await, Ok(false));
    assert_eq!(store.streams().await, Ok(Vec::new()));
}

pub async fn the_configuration_is_kept(source: Source) {
    let store = source.store();
    store.check().await.unwrap();
    crate::archive::one_of_many_rivals_replaces_the_configuration(store).await;
}
