use crate::Subject;
use crate::model::{Kept, Model};
use std::sync::Arc;
use tmc_engine::store::{Batch, Direction, Key, Loaded, Mark, Scan, Search, StoreError, Tenure};
use tmc_engine::{Store, StreamName};
use tmc_lifecycle::Time;

pub fn name(app: &str, stream: &str) -> StreamName {
    StreamName { app: app.into(), stream: stream.into() }
}

pub async fn acquire(store: &Arc<dyn Store>) -> Arc<dyn Tenure> {
    store.acquire(&name("shop", "orders")).await.unwrap().tenure
}

pub async fn load(tenure: &Arc<dyn Tenure>, key: Key<'_>) -> Loaded {
    tenure.load(&[key], 0).await.unwrap().remove(0)
}

pub fn whole_list(list: u64) -> Scan {
    Scan { range: Mark::range(list, 0..=u64::MAX), direction: Direction::Ascending, limit: usize::MAX }
}

pub async fn a_stale_owner_cannot_write(mut subject: impl Subject) {
    let store = subject.open().await;
    let (stale, current) = (acquire(&store).await, acquire(&store).await);
    assert_eq!(stale.write(Model::default().put(1, Kept::new("late")).take_batch()).await, Err(StoreError::Fenced));
    assert_eq!(stale.write(Batch::default()).await, Err(StoreError::Fenced));
    assert_eq!(stale.purge(Time::MAX).await, Err(StoreError::Fenced));
    stale.release().await;
    assert_eq!(load(&current, Key::Id("late")).await, Loaded::Absent);
    assert_eq!(current.write(Batch::default()).await, Ok(()));
    current.release().await;
    assert_eq!(current.write(Batch::default()).await, Err(StoreError::Fenced));
}

pub async fn ids_and_keys_are_kept_byte_for_byte(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    let ids = ["a", "A", "a ", "ä", "a\u{308}", "😀", "😁", "'; --", "\\x00?"];
    for (seq, id) in (1..).zip(ids) {
        model.put(
            seq,
            Kept { business_key: Some(id.into()), record: (0..=255).chain(id.bytes()).collect(), ..Kept::new(id) },
        );
    }
    for (seq, key) in (20..).zip([None, Some(String::new()), Some("\0".into()), Some("ä".repeat(512))]) {
        model.put(seq, Kept { business_key: key, ..Kept::new(&format!("{seq:0255}")) });
    }
    tenure.write(model.take_batch()).await.unwrap();
    for _ in 0..2 {
        for (seq, kept) in &model.transactions {
            assert_eq!(load(&tenure, Key::Id(&kept.id)).await, kept.loaded());
            if let business_key @ Some(_) = kept.business_key.as_deref() {
                let search = Search { business_key, seqs: 0..u64::MAX, direction: Direction::Ascending, limit: 100 };
                assert_eq!(tenure.search(search).await.unwrap(), [*seq]);
            }
        }
        subject.settle().await;
    }
}

pub async fn streams_do_not_see_each_other(mut subject: impl Subject) {
    let store = subject.open().await;
    let marked = Kept { marks: [Mark::default()].into(), ..Kept::new("mine") };
    acquire(&store)
        .await
        .write(Model::default().put(1, marked).set_row(0, Some("row".into())).take_batch())
        .await
        .unwrap();
    assert_eq!(store.streams().await.unwrap(), [name("shop", "orders")]);
    assert_eq!(store.rows(&name("shop", "orders")).await.unwrap(), [(0, "row".into())]);
    assert_eq!(store.rows(&name("shop", "Orders")).await.unwrap(), []);
    for other in [name("shop", "Orders"), name("bank", "orders")] {
        let other = store.acquire(&other).await.unwrap();
        assert_eq!(other.rows, []);
        assert_eq!(
            other.tenure.load(&[Key::Id("mine"), Key::Seq(1)], usize::MAX).await.unwrap(),
            [Loaded::Absent, Loaded::Absent]
        );
        assert_eq!(other.tenure.scan(&[whole_list(0)]).await.unwrap(), [[]]);
    }
}

pub async fn a_reused_id_leads_to_the_latest(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    for seq in 1..=20 {
        model.put(seq, Kept { record: vec![seq as u8; 5000], expires_from: Some(Time(1)), ..Kept::new("same") });
        tenure.write(model.take_batch()).await.unwrap();
        assert!(load(&tenure, Key::Id("same")).await == model.transactions[&seq].loaded());
        if seq % 10 == 0 {
            subject.settle().await;
            assert!(load(&tenure, Key::Id("same")).await == model.transactions[&seq].loaded());
        }
    }
}

pub async fn until_forgotten(tenure: &Arc<dyn Tenure>, seq: u64) {
    let is_gone = async || load(tenure, Key::Seq(seq)).await == Loaded::Absent;
    tmc_testbed::eventually("what has expired is forgotten", is_gone).await;
}

pub async fn purging_forgets_only_what_has_expired(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    let expiry = |seq: u64| (!seq.is_multiple_of(20)).then_some(if seq > 380 { Time(9000) } else { Time(1000) });
    for seq in 1..=400 {
        let marks = [Mark { list: 1, position: seq, ..Mark::default() }].into();
        model.put(seq, Kept { record: vec![7; 500], expires_from: expiry(seq), marks, ..Kept::new(&seq.to_string()) });
        tenure.write(model.take_batch()).await.unwrap();
    }
    tenure.purge(Time(5000)).await.unwrap();
    until_forgotten(&tenure, 302).await;
    drop(tenure);
    let tenure = acquire(&subject.open().await).await;
    let marks = tenure.scan(&[whole_list(1)]).await.unwrap().remove(0);
    for (seq, kept) in model.transactions.iter().filter(|(_, kept)| kept.expires_from != Some(Time(1000))) {
        assert_eq!(load(&tenure, Key::Id(&kept.id)).await, kept.loaded());
        assert_eq!(marks.iter().filter(|mark| mark.seq == *seq).count(), 1);
    }
}

pub async fn a_revived_transaction_outlasts_a_purge(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    let finished =
        |seq: u64| Kept { record: vec![7; 2000], expires_from: Some(Time(seq)), ..Kept::new(&seq.to_string()) };
    for seq in 1..=60 {
        tenure.write(model.put(seq, finished(seq)).take_batch()).await.unwrap();
    }
    subject.settle().await;
    let revived = Kept { expires_from: None, marks: [Mark::default()].into(), ..finished(1) };
    tenure.write(model.put(1, revived).take_batch()).await.unwrap();
    tenure.purge(Time(1000)).await.unwrap();
    until_forgotten(&tenure, 20).await;
    drop(tenure);
    let tenure = acquire(&subject.open().await).await;
    assert_eq!(load(&tenure, Key::Id("1")).await, model.transactions[&1].loaded());
    assert_eq!(tenure.scan(&[whole_list(0)]).await.unwrap(), [model.scan(&whole_list(0))]);
}

pub fn change_something(model: &mut Model, random: &mut fastrand::Rng) {
    let next = model.transactions.len() as u64 + 1;
    let seq = next - random.u64(..next).min(*random.choice(&[0, 0, 3, u64::MAX]).unwrap());
    let fresh = Kept {
        business_key: Some(format!("key {}", random.u8(..30))),
        record: vec![1; random.usize(..600)],
        ..Kept::new(&format!("id {seq}"))
    };
    let mut kept = model.transactions.get(&seq).cloned().unwrap_or(fresh);
    kept.status = random.u64(..).to_le_bytes().into();
    kept.marks.retain(|_| random.bool());
    // Few positions, so that a mark that was removed often comes back.
    kept.marks.extend((0..random.u8(..3)).map(|_| Mark {
        list: random.u64(..3),
        position: random.u64(..4),
        seq,
        item: random.u16(..2),
    }));
    model.put(seq, kept).set_row(random.u64(..5), random.bool().then(|| seq.to_string().into()));
}

pub async fn compare(model: &Model, tenure: &Arc<dyn Tenure>, random: &mut fastrand::Rng) {
    let (direction, limit) =
        (*random.choice(&[Direction::Ascending, Direction::Descending]).unwrap(), random.usize(1..400));
    let (list, end) = (random.u64(..4), model.transactions.len() as u64 + 2);
    let mut bound = || Mark { list, position: random.u64(..5), seq: random.u64(..end), item: random.u16(..2) };
    let scans = [Scan { range: bound()..=bound(), direction, limit }, Scan { direction, ..whole_list(list) }];
    assert_eq!(tenure.scan(&scans).await.unwrap(), scans.each_ref().map(|scan| model.scan(scan)));

    let key = format!("key {}", random.u8(..30));
    let search = Search {
        business_key: random.bool().then_some(&key),
        seqs: random.u64(..end)..random.u64(..2 * end),
        direction,
        limit,
    };
    assert_eq!(tenure.search(search.clone()).await.unwrap(), model.search(&search));

    let seqs = [(); 6].map(|()| random.u64(1..end + 20));
    let ids = seqs.map(|seq| format!("id {seq}"));
    let keys: Vec<Key> =
        seqs.iter().zip(&ids).map(|(seq, id)| if random.bool() { Key::Seq(*seq) } else { Key::Id(id) }).collect();
    assert_eq!(
        tenure.load(&keys, usize::MAX).await.unwrap(),
        seqs.map(|seq| model.transactions.get(&seq).map_or(Loaded::Absent, Kept::loaded))
    );
}

pub async fn random_work_agrees_with_a_model(mut subject: impl Subject) {
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(1));
    for round in 0..8 {
        let acquired = subject.open().await.acquire(&name("shop", "orders")).await.unwrap();
        assert_eq!(acquired.rows, Vec::from_iter(model.rows.clone()));
        for _ in 0..60 {
            (0..random.u8(1..12)).for_each(|_| change_something(&mut model, &mut random));
            acquired.tenure.write(model.take_batch()).await.unwrap();
            compare(&model, &acquired.tenure, &mut random).await;
        }
        if round % 3 == 1 {
            subject.settle().await;
        }
    }
}
