use crate::{Contents, Server, body_of, wait};
use std::sync::Arc;
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Code, State};
use tmc_simulator::{FakeDisk, run_on_fake_time, small_tuning};
use tmc_stores::log::{LogError, Loss, Report, repair, verify};

const TRANSACTIONS: usize = 60;

fn id(number: usize) -> String {
    format!("t{number:02}")
}

fn state(number: usize) -> State {
    [State::Prepared, State::Committed, State::RolledBack][number % 3]
}

/// A store with merged and single indexes and an active segment, left by a kill.
async fn filled() -> Contents {
    let disk = FakeDisk::new(1, 1 << 30);
    let server = Server::start(&disk).await.unwrap();
    for number in 0..TRANSACTIONS {
        server.prepare(&id(number)).await.unwrap();
        if let Some(outcome) = [None, Some(Commit), Some(Rollback)][number % 3] {
            server.decide(&id(number), outcome).await.unwrap();
        }
    }
    wait(2).await;
    let mut contents = disk.contents();
    contents.remove("reserve");
    assert!(contents.keys().filter(|name| name.ends_with(".idx")).count() > 1, "{:?}", contents.keys());
    contents
}

/// The end of what a file holds, leaving out the zeros that are written ahead.
fn used(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}

fn check(contents: &Contents) -> Report {
    verify(Arc::new(FakeDisk::holding(contents.clone()))).unwrap()
}

/// The server either refuses to start, or gives each transaction as it was or an error. Either way the file is named.
async fn is_never_silent(contents: &Contents, file: &str) {
    let disk = FakeDisk::holding(contents.clone());
    let server = match Server::start(&disk).await {
        Err(error) => {
            assert!(matches!(&error, LogError::Damaged(damage) if damage.file.ends_with(file)), "{file}: {error}");
            let segments = |contents: Contents| {
                contents.into_iter().filter(|(name, _)| !name.ends_with(".idx")).collect::<Contents>()
            };
            return assert!(segments(disk.contents()) == segments(contents.clone()), "a refused start changed the log");
        }
        Ok(server) => server,
    };
    for number in 0..TRANSACTIONS {
        match server.state(&id(number)).await {
            Err(error) => assert!(error.code == Code::Damaged && error.detail.contains(file), "{file}: {error}"),
            Ok(found) => assert_eq!(found, state(number)),
        }
    }
    wait(10).await;
    if file.ends_with(".idx") {
        assert_eq!((server.store.damage(), check(&disk.contents()).damage), (vec![], vec![]), "{file} is rebuilt");
    } else {
        assert!(server.store.damage().iter().any(|damage| damage.contains(file)), "the scrub missed {file}");
    }
}

/// After repair the store is sound, and whatever differs was reported. Returns the report.
async fn repairs(contents: &Contents, file: &str) -> Report {
    let disk = FakeDisk::holding(contents.clone());
    let report = repair(Arc::new(disk.clone()), small_tuning()).unwrap();
    assert!(report.damage.iter().any(|damage| damage.file.ends_with(file)), "{file}: {report:?}");
    assert_eq!((&check(contents).affected, check(&disk.contents()).damage), (&report.affected, vec![]));
    let server = Server::start(&disk).await.unwrap();
    let mut committed = Vec::new();
    for number in 0..TRANSACTIONS {
        let loss = report.affected.iter().find(|it| it.seq == number as u64 + 1).map(|it| it.loss);
        let found = server.state(&id(number)).await.map_err(|error| error.code);
        match loss {
            Some(Loss::Messages) => assert_eq!(found, Err(Code::UnknownTransaction)),
            Some(Loss::LatestChange) => assert_eq!(found, Ok(State::Prepared)),
            Some(Loss::PerhapsLatestChange) => assert!(found == Ok(State::Prepared) || found == Ok(state(number))),
            None => assert!(
                found == Ok(state(number)) || (found.is_err() && report.has_unnamed_loss),
                "{number} in {report:?}"
            ),
        }
        committed.extend((found == Ok(State::Committed)).then(|| id(number)));
    }
    assert_eq!(server.stream.overview().await.unwrap().counts.committed, committed.len() as u64);
    assert_eq!(server.drain("orders").await, committed);
    server.prepare("next").await.unwrap();
    report
}

#[test]
fn a_flipped_bit_anywhere_is_noticed_and_repaired() {
    let (sound, mut random) = (run_on_fake_time(filled()), fastrand::Rng::with_seed(1));
    assert_eq!(check(&sound).damage, []);
    for (file, bytes) in &sound {
        let offsets: Vec<usize> =
            (0..60).map(|_| random.usize(..used(bytes))).chain([0, 8, 63, used(bytes) - 1]).collect();
        for offset in offsets {
            let mut contents = sound.clone();
            contents.get_mut(file).unwrap()[offset] ^= 1 << random.u8(..8);
            run_on_fake_time(is_never_silent(&contents, file));
            let report = run_on_fake_time(repairs(&contents, file));
            assert!(
                report.has_unnamed_loss || report.affected.len() <= 1,
                "one bit affects one transaction: {report:?}"
            );
        }
    }
}

#[test]
fn a_file_that_is_cut_short_or_missing_is_noticed_and_repaired() {
    let sound = run_on_fake_time(filled());
    for (file, bytes) in &sound {
        for size in [None, Some(0), Some(used(bytes) / 2), Some(used(bytes) - 1)] {
            let mut contents = sound.clone();
            contents.remove(file);
            contents.extend(size.map(|size| (file.clone(), bytes[..size].to_vec())));
            run_on_fake_time(is_never_silent(&contents, file));
            if size.is_some() || !file.ends_with(".idx") {
                run_on_fake_time(repairs(&contents, file));
            }
        }
    }
}

#[test]
fn a_damaged_body_is_reported_by_file_offset_and_id() {
    let (mut contents, body) = (run_on_fake_time(filled()), body_of("t04"));
    let segment = contents.get_mut("0000000001.log").unwrap();
    let offset = segment.windows(body.len()).position(|window| window == body.as_bytes()).unwrap();
    segment[offset] ^= 1;
    let report = run_on_fake_time(repairs(&contents, "0000000001.log"));
    let ([damage], [affected]) = (&report.damage[..], &report.affected[..]) else { panic!("{report:?}") };
    assert!((offset - 100..offset).contains(&(damage.offset as usize)));
    assert_eq!(
        (affected.id.as_deref(), affected.state, affected.loss),
        (Some("t04"), Some(State::Committed), Loss::Messages)
    );
}

#[test]
fn a_segment_of_another_store_or_an_older_copy_does_not_pass() {
    let (sound, other) = (run_on_fake_time(filled()), run_on_fake_time(filled()));
    for (file, impostor) in [("0000000002.log", &other["0000000002.log"]), ("0000000002.log", &sound["0000000001.log"])]
    {
        let mut contents = sound.clone();
        contents.insert(file.into(), impostor.clone());
        run_on_fake_time(is_never_silent(&contents, file));
    }
}

#[test]
fn a_torn_tail_is_dropped_and_is_no_damage() {
    let before = run_on_fake_time(filled());
    let after = run_on_fake_time(async {
        let disk = FakeDisk::holding(before.clone());
        Server::start(&disk).await.unwrap().prepare("torn").await.unwrap();
        disk.contents()
    });
    let last = before.keys().rfind(|name| name.ends_with(".log")).unwrap();
    for cut in (used(&before[last]) + 30..used(&after[last])).step_by(7) {
        let mut contents = before.clone();
        contents.insert(last.clone(), after[last][..cut].to_vec());
        assert_eq!((check(&contents).damage, check(&contents).torn_tail.is_some()), (vec![], true));
        run_on_fake_time(async {
            let server = Server::start(&FakeDisk::holding(contents)).await.unwrap();
            assert_eq!(server.state("torn").await.unwrap_err().code, Code::UnknownTransaction);
            assert_eq!(server.state(&id(TRANSACTIONS - 1)).await, Ok(state(TRANSACTIONS - 1)));
        });
    }
}

#[test]
fn a_repair_that_is_cut_short_can_be_run_again() {
    let mut contents = run_on_fake_time(filled());
    contents.get_mut("0000000001.log").unwrap()[600] ^= 1;
    let lost: Vec<u64> = check(&contents).affected.iter().map(|it| it.seq).collect();
    for operations in (0..).step_by(3) {
        let disk = FakeDisk::holding(contents.clone());
        disk.die_after(operations);
        if repair(Arc::new(disk.clone()), small_tuning()).is_ok() {
            break;
        }
        let disk = disk.lose_power();
        repair(Arc::new(disk.clone()), small_tuning()).unwrap();
        run_on_fake_time(async {
            let server = Server::start(&disk).await.unwrap();
            for number in (0..TRANSACTIONS).filter(|number| !lost.contains(&(*number as u64 + 1))) {
                assert_eq!(server.state(&id(number)).await, Ok(state(number)), "cut short after {operations}");
            }
        });
    }
}

#[test]
fn a_failed_sync_is_never_retried_into_a_success() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 30);
        let server = Server::start(&disk).await.unwrap();
        server.prepare("before").await.unwrap();
        disk.fail_sync_after(0);
        assert_eq!(server.decide("before", Commit).await.unwrap_err().code, Code::OutcomeUnknown);
        wait(30).await;
        assert_eq!(server.decide("before", Commit).await.unwrap_err().code, Code::Unavailable);
        assert!(server.engine.trouble().is_some_and(|trouble| trouble.contains("the sync failed")));

        // The commit is in the cache and perhaps nowhere else. Whatever a restart then shows must last.
        let restarted = Server::start(&disk.restart()).await.unwrap();
        let shown = restarted.state("before").await;
        assert_eq!(Server::start(&disk.lose_power()).await.unwrap().state("before").await, shown);
    });
}

#[test]
fn a_sector_that_cannot_be_read_is_damage_like_any_other() {
    let disk = FakeDisk::holding(run_on_fake_time(filled()));
    disk.spoil_sector("0000000001.log", 3000);
    let readable = async || {
        let (server, mut readable) = (Server::start(&disk).await.unwrap(), 0);
        for number in 0..TRANSACTIONS {
            readable += usize::from(server.state(&id(number)).await == Ok(state(number)));
        }
        server.prepare("new").await.unwrap();
        readable
    };
    assert_eq!(run_on_fake_time(readable()), TRANSACTIONS - 1);
    assert!(repair(Arc::new(disk.clone()), small_tuning()).unwrap().damage[0].file.ends_with("0000000001.log"));
    assert!(run_on_fake_time(readable()) >= TRANSACTIONS - 3);
}
