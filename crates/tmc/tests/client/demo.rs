use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn the_demo_proves_that_the_money_adds_up_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let demo = run(tmc(["demo"]).env("TMPDIR", folder.path())).await;
    demo.shows(&["had been debited, and were delivered", "$200000 in all", "The money adds up"]);
    assert!(!demo.text().contains(" 0 had"), "check-backs settle both ways:\n{}", demo.text());
    assert_eq!((demo.stderr(), folder.path().read_dir().unwrap().count()), (String::new(), 0));
}

#[tokio::test]
async fn an_interrupted_demo_ends_its_server_and_removes_its_folder() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = tempfile::tempdir().unwrap();
        let mut demo = tmc(["demo"]).env("TMPDIR", folder.path()).spawn().unwrap();
        let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
        let first = lines.next_line().await.unwrap().unwrap();
        assert!(first.contains(folder.path().to_str().unwrap()), "{first}");
        kill_process(Pid::from_raw(demo.id().unwrap() as i32).unwrap(), signal).unwrap();
        // The server shares the demo's stderr, so this ends only when both have.
        let ending = tokio::time::timeout(tmc_testbed::PATIENCE, demo.wait_with_output());
        Ran(ending.await.unwrap().unwrap()).fails_with("interrupted");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
