//! `tmc config check`, and the same errors from `tmc serve`.

use crate::support::*;
use std::process::Command;
use tmc_testbed::Server;

/// What it prints, as `Ok` if it exits with zero.
pub fn check(config: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tmc.toml"), config).unwrap();
    let output = Command::new(TMC).args(["config", "check", "tmc.toml"]).current_dir(&folder).output().unwrap();
    let printed = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(printed(output.stdout)) } else { Err(printed(output.stderr)) }
}

/// A line that ends in `# ! WORDS` must get one error, which has those words, and no other line any.
#[track_caller]
fn assert_errors(config: &str) -> String {
    let printed = check(config).unwrap_err();
    let marked = (1..).zip(config.lines()).filter_map(|(line, text)| Some((line, text.split_once("# ! ")?.1)));
    assert_eq!(printed.lines().count() - 1, marked.clone().count(), "{printed}");
    for ((line, words), error) in marked.zip(printed.lines().skip(1)) {
        assert!(error.starts_with(&format!("tmc.toml:{line}:")) && error.contains(words), "line {line} in {printed}");
    }
    printed
}

#[test]
fn unknown_keys_and_wrong_types_are_all_reported_at_once() {
    let printed = assert_errors(
        r#"lisen = "x" # ! unknown key; the keys here are alerts, apps, cmdb, coordinator, data_sources, destinations, dubbo, limits, operators, rocketmq, tls, tracing
[limits]
max_body_bytes = "65MiB" # ! at most 64MiB
max_connections = 0 # ! from 1 to
idle_timeout = 30 # ! a duration in quotes
[destinations.events]
kind = "kafak" # ! must be one of "kafka"
brokers = []
[destinations.hook] # ! `url` is missing
kind = "Webhook"
uri = "http://127.0.0.1:1" # ! did you mean `url`?
[apps.shop]
keys = "k" # ! must be an array, not a string
[apps.shop.streams.orders]
  retension = "3d" # ! did you mean `retention`?
in_doubt_after = "10M" # ! minutes or months
retry = { attempts = "ten" } # ! retry.attempts: must be a whole number
check = { timeout = "1s" } # ! `url` is missing
[apps.shop.streams.orders.routes] # ! double brackets
topic = "t"
"#,
    );
    assert!(printed.starts_with("error: tmc.toml has 13 errors\n"));
    assert!(printed.contains("tmc.toml:15:3: apps.shop.streams.orders.retension: "));
}

#[test]
fn routes_and_groups_that_cannot_work_are_reported() {
    assert_errors(
        r#"[destinations.hook]
kind = "webhook"
url = "http://127.0.0.1:1"
[destinations.queue] # ! built-in queue
[apps.shop.streams.orders]
routes = [
  { topic = "a", destination = "hok" }, # ! routes[0].destination: there is no [destinations.hok]; did you mean "hook"
  { topic = "b", destination = "hook", filter = "amount >" }, # ! does not parse
  { topic = "c", destination = "hook", tags = "x | y" }, # ! joined by `||`
  { topic = "d", destination = "queue" },
  { topic = "d", destination = "queue", name = "again" }, # ! the same target as apps.shop.streams.orders.routes[3]
  { topic = "d", destination = "queue", target = "e" }, # ! orders.routes[3] is also named "d/queue"
  { topic = "f", destination = "queue", confirm = "consumer" }, # ! always waits
  { topic = "g", destination = "queue", timeout = "1s" }, # ! does not apply
  { destination = "queue" }, # ! `topic` is missing
]
groups = [
  { topic = "b", name = "g" }, # ! no route of the stream "orders"
  { topic = "d", name = "g" },
  { topic = "d", name = "g" }, # ! also named "d/queue/g"
]
[apps.shop.streams.refunds]
routes = [
  { topic = "d", destination = "queue" }, # ! the topic "d" already belongs to the stream "orders"
  { topic = "h", destination = "queue", target = "e" }, # ! the queue topic "e" already belongs to the stream "orders"
]
[apps.bank.streams.orders]
routes = [{ topic = "d", destination = "queue" }]
"#,
    );
}

#[test]
fn errors_in_fences_queries_and_outboxes_are_reported_where_they_are() {
    let printed = assert_errors(
        r#"[apps.shop.fences.main]
url = "postgres://tmc@127.0.0.1/shop"
keep_commits = "0s" # ! at least 1ms
[apps.shop.fences.empty] # ! `url` is missing
[apps.shop.databases.main] # ! a fence has this name
url = "mysql://tmc@127.0.0.1/shop"
[apps.shop.streams.a]
check = { database = "main", query = "SELECT 1 FROM payments" } # ! must have a `?`
outboxes = [
  { database = "main" },
  { database = "main", table = "Outbox" }, # ! drains the same table
  { database = "mysql://tmc:hunter2@127.0.0.1/shop" }, # ! must be the NAME
  { database = "main", table = "b", topic = "t" }, # ! no route for this topic
  { database = "main", table = "c", columns = { paylod = "data" } }, # ! did you mean `payload`
  { database = "main", table = "d", ordered = false, columns = { order = "n" } }, # ! has no use
]
[apps.shop.streams.b]
check = { url = "http://127.0.0.1:1", database = "main", query = "SELECT ?" } # ! not both
[apps.shop.streams.c]
check = { query = "SELECT ?" } # ! `database` is missing
"#,
    );
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[test]
fn no_error_shows_a_secret() {
    let printed = assert_errors(
        r#"[data_sources.main]
url = "postgers://tmc:hunter2@127.0.0.1/tmc" # ! data_sources.main.url: 
[destinations.broker] # ! destinations.broker: 
kind = "rabbitmq"
url = "ampq://tmc:hunter2@127.0.0.1"
[apps.shop]
keys = ["hunter2", "hunter2 too"] # ! no space
keys = ["hunter2"] # ! duplicate key
[apps.shop.fences.db]
url = "postgress://tmc:hunter2@127.0.0.1/shop" # ! fences.db.url: 
[apps.shop.streams.s]
data_source = "mian" # ! did you mean "main"?
routes = [{ topic = "t", destination = "amqp://tmc:hunter2@127.0.0.1" }] # ! there is no [destinations.NAME]
[operators.oncall]
keys = [
  "hunter2", # ! the application "shop" already has this key
  "${HUNTER}", # ! is not expanded
  { env = "TMC_TEST_UNSET" }, # ! "TMC_TEST_UNSET" is not set
  { file = "missing.key" }, # ! cannot read
  { value = "hunter2" }, # ! must be a string, { env
]
"hunter2" # ! 
"#,
    );
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let clean = stream(
        &["retention = '3D'", r#"routes = [{ topic = "t", destination = "queue", confirm = "Destination" }]"#],
        &[],
    );
    let printed = check(&clean).unwrap();
    assert!(printed.contains("stream default/default: 1 route\n"), "{printed}");
    assert_eq!(check(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), Ok(printed));
}

#[test]
fn a_pasted_space_or_quote_is_named() {
    assert_errors("[limits]\nmax_connections =\u{a0}9 # ! U+00A0\nidle_timeout = “9s” # ! U+201C\n");
}

#[tokio::test]
async fn secrets_come_from_the_environment_and_from_files() {
    let mut server = Server::stopped(TMC, "apps.shop.keys = [{ env = 'SHOP_KEY' }, { file = 'shop.key' }]");
    assert_eq!(server.try_launch(&["--listen", "127.0.0.1:0"]).await, Err(Some(1)));
    assert!(server.log().starts_with("error: tmc.toml has 2 errors\n") && !server.data().exists());
    server.environment.push(("SHOP_KEY".into(), "from-environment".into()));
    std::fs::write(server.folder().join("shop.key"), "from-file\r\n").unwrap();
    server.launch().await;
    server.http.with_key("from-environment").prepare(one("a")).await;
    server.http.with_key("from-file").look("a").await;

    let mut elsewhere = Command::new(TMC);
    elsewhere.args(["config", "check", "--config"]).arg(server.folder().join("tmc.toml")).env("SHOP_KEY", "k");
    assert!(tmc_testbed::output_of(&mut elsewhere).contains("is valid"));
}
