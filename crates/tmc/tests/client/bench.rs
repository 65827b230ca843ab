use crate::support::*;
use serde_json::Value;
use tmc_testbed::{Server, eventually};

async fn bench(server: &Server, options: &str) -> Value {
    let report = cli_json(server, &format!("bench --server {} {options}", server.url())).await;
    assert_eq!([&report["lost"], &report["duplicates"], &report["errors"]], [0, 0, 0], "{options}: {report}");
    report
}

#[tokio::test]
async fn the_total_is_what_the_server_delivered() {
    let server = server("").await;
    let ran = cli(&server, &format!("bench --server {} --seconds 1 --json", server.address())).await;
    let (report, status) = (ran.json(), status(&server).await);
    assert!(report["rate"].is_u64() && report["lost"] == 0 && report["duplicates"] == 0, "{report}");
    assert_eq!([&status["totals"]["commits"], &status["totals"]["confirmations"]], [&report["total"]; 2]);
    assert!(ran.stderr().contains("a second"));
}

#[tokio::test]
async fn every_interface_carries_ordered_traffic_with_a_key() {
    let server = server("[apps.a]\nkeys = ['secret']").await;
    for interface in ["session", "grpc", "http", "HTTP-batch"] {
        let options = format!("--interface {interface} --count 300 --order-keys 30 --batch 7 --key secret --topic a/é");
        let report = bench(&server, &options).await;
        assert_eq!([&report["total"], &report["order_violations"]], [300, 0], "{report}");
        assert!(report["end_to_end_ms"]["max"].as_f64() >= report["prepare_ms"]["p50"].as_f64(), "{report}");
    }
}

#[tokio::test]
async fn a_backlog_of_another_run_is_ignored() {
    let server = server(&shop("")).await;
    assert_eq!(bench(&server, "--topic t --no-consumer --count 200 --body-bytes 1000").await["total"], 200);
    assert_eq!(status(&server).await["counts"]["committed"], 200);
    cli(&server, "send t short").await.text();
    assert_eq!(bench(&server, "--topic t --stream shop --count 100 --backlog 5 --threads 2").await["total"], 100);
}

#[tokio::test]
async fn a_fixed_rate_a_delay_and_abandoning_have_their_figures() {
    let server = server("").await;
    let paced = bench(&server, "--rate 100 --count 50").await;
    assert!(paced["total"] == 50 && paced["rate"].as_u64() <= Some(103), "{paced}");
    let delayed = bench(&server, "--delay 300ms --count 100").await;
    assert!(delayed["total"] == 100 && delayed["lateness_ms"]["p99"].is_f64(), "{delayed}");
    let abandoned = bench(&server, "--abandon --check-after 200ms --count 700").await;
    assert!(abandoned["total"] == 700 && abandoned["settle_seconds"].is_f64(), "{abandoned}");
    assert_eq!(status(&server).await["totals"]["checks"], 700);
}

#[tokio::test]
async fn a_loss_is_counted_and_fails_the_run() {
    let server = server("").await;
    let line = format!("bench --server {} --topic t --target elsewhere --count 20 --patience 2s --json", server.url());
    let ran = cli(&server, &line).await;
    let report: Value = serde_json::from_slice(&ran.0.stdout).unwrap();
    assert!(report["lost"] == 20 && ran.0.status.code() == Some(1), "{report}");
}

#[tokio::test]
async fn a_run_loses_nothing_through_a_crash() {
    let mut server = server("").await;
    let mut command = tmc_at(&server, &format!("bench --server {} --rate 500 --count 1500 --json", server.url()));
    let crashing = async {
        eventually("it is under way", async || status(&server).await["totals"]["commits"].as_u64() > Some(100)).await;
        server.crash_and_restart().await;
    };
    let report = tokio::join!(run(&mut command), crashing).0.json();
    assert_eq!(report["lost"], 0, "{report}");
}

#[tokio::test]
async fn a_wrong_set_up_ends_the_run_with_its_cause() {
    let server = server(&shop("")).await;
    for (options, cause) in [
        ("--topic none", "unknown_topic"),
        ("--topic none --no-consumer --interface http", "unknown_topic"),
        ("--topic none --no-consumer --interface http-batch", "unknown_topic"),
        ("--topic t --stream none", "unknown_stream"),
        ("--body-bytes 3", "28"),
        ("--seconds 0", "above zero"),
    ] {
        cli(&server, &format!("bench --server {} {options}", server.url())).await.fails_with(cause);
    }
    let bad_url = run(&mut tmc(["bench", "--floor", "rabbitmq", "--rabbitmq", "amqq://me:hunter2@127.0.0.1"])).await;
    bad_url.fails_with("takes a URL");
    assert!(!bad_url.stderr().contains("hunter2"));
}

#[tokio::test]
async fn its_own_server_and_the_floors_need_nothing_and_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for options in [["--callers", "1"], ["--floor", "fdatasync"], ["--floor", "loopback"]] {
        let ran = run(tmc(["bench", "--count", "50"]).args(options).env("TMPDIR", folder.path())).await;
        ran.shows(&["total       ", " 50\n", "p99", "1 callers"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
