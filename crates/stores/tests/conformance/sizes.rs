//! Large values and long lists.

use crate::Subject;
use crate::cases::{acquire, load, name, whole_list};
use crate::model::{Kept, Model};
use tmc_engine::store::{Direction, Key, Loaded, Mark, Scan};

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    noise
}

pub async fn a_load_stops_at_its_budget_but_never_before_the_first(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    (1..=5)
        .for_each(|seq| _ = model.put(seq, Kept { record: vec![seq as u8; 1 << 20], ..Kept::new(&seq.to_string()) }));
    tenure.write(model.take_batch()).await.unwrap();
    let keys = [1, 2, 3, 4, 5].map(Key::Seq);
    for _ in 0..2 {
        for (budget, count) in [(0, 1), (3 << 19, 2), (usize::MAX, 5)] {
            let expected: Vec<_> = model.transactions.values().take(count).map(Kept::loaded).collect();
            assert!(tenure.load(&keys, budget).await.unwrap() == expected, "with a budget of {budget}");
        }
        subject.settle().await;
    }
}

/// MySQL's `max_allowed_packet` is 4 MiB in these tests.
pub async fn large_values_are_kept_whole(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    let record = noise((5 << 20) + 1);
    for (status_bytes, marks) in [((4 << 20) + 1, 3000), (10, 2), (100_000, 1500)] {
        let marks = (0..marks).map(|item| Mark { position: status_bytes as u64, item, ..Mark::default() }).collect();
        model.put(1, Kept { record: record.clone(), status: noise(status_bytes), marks, ..Kept::new("large") });
        model.set_row(u64::MAX, Some(noise(status_bytes).into())).set_row(1, Some("".into()));
        tenure.write(model.take_batch()).await.unwrap();
        for _ in 0..2 {
            assert!(load(&tenure, Key::Id("large")).await == model.transactions[&1].loaded());
            assert!(tenure.scan(&[whole_list(0)]).await.unwrap() == [model.scan(&whole_list(0))]);
            subject.settle().await;
        }
    }
    drop(tenure);
    let rows = subject.open().await.acquire(&name("shop", "orders")).await.unwrap().rows;
    assert!(rows == Vec::from_iter(model.rows));
}

pub async fn one_call_answers_many_scans_and_keys(mut subject: impl Subject) {
    let (tenure, mut model) = (acquire(&subject.open().await).await, Model::default());
    let list = |number: u64| (number % 100).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let marked = |seq: u64, position| {
        let marks = [Mark { list: list(seq), position, ..Mark::default() }].into();
        Kept { marks, ..Kept::new(&seq.to_string()) }
    };
    let scans = Vec::from_iter((0..211).map(|number| Scan {
        direction: if number % 3 == 0 { Direction::Descending } else { Direction::Ascending },
        limit: number as usize % 5,
        ..whole_list(list(number))
    }));
    let ids = Vec::from_iter((1..=1500).map(|seq| seq.to_string()));
    let keys = Vec::from_iter(ids.iter().map(|id| Key::Id(id)));
    // The second write takes marks away from the front of every list.
    for (seqs, position) in [(1..=1100, 0), (1..=250, u64::MAX)] {
        seqs.for_each(|seq| _ = model.put(seq, marked(seq, position)));
        tenure.write(model.take_batch()).await.unwrap();
        let pages = Vec::from_iter(scans.iter().map(|scan| model.scan(scan)));
        let loaded =
            Vec::from_iter((1..=1500).map(|seq| model.transactions.get(&seq).map_or(Loaded::Absent, Kept::loaded)));
        for _ in 0..2 {
            assert_eq!(tenure.scan(&scans).await.unwrap(), pages);
            assert!(tenure.load(&keys, usize::MAX).await.unwrap() == loaded);
            subject.settle().await;
        }
    }
}
