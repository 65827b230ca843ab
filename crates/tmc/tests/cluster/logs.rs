//! The log through real outages.

use crate::nodes::data_source;
use crate::support::*;
use itertools::Itertools;
use serde_json::{Value, json};
use std::time::Instant;
use tmc_testbed::{Endpoint, Postgres, Proxy, Reaction, Server, eventually};

const STREAMS: usize = 40;

fn streams(status: &Value) -> &[Value] {
    status["streams"].as_array().map_or(&[], |streams| streams)
}

#[tokio::test(flavor = "multi_thread")]
async fn outages_of_a_destination_a_checker_and_the_database_do_not_flood_it() {
    let (postgres, shop) = (Postgres::start(), Endpoint::start());
    shop.react(|_| Reaction::ok("{}"));
    let (link, began) = (Proxy::to(shop.port()), Instant::now());
    let url = format!("http://127.0.0.1:{}", link.port());
    let stream = |nth| {
        let settings = format!("check = {{ url = '{url}', after = '10ms' }}\n{QUICK_RETRY}");
        format!("[apps.default.streams.s{nth}]\n{settings}\nroutes = [{{ topic = 't{nth}', destination = 'hook' }}]\n")
    };
    let shared = data_source("main", &postgres.url("postgres"))
        + &format!("[destinations.hook]\nkind = 'webhook'\nurl = '{url}'\n");
    let mut server = Server::stopped(TMC, &(shared + &(0..STREAMS).map(stream).join("")));
    server.environment.push(("TMC_LOG_FORMAT".into(), "json".into()));
    server.launch().await;
    let tmc = server.http.clone();
    let everywhere = async |what: &str, holds: fn(&Value) -> bool| {
        let look = async || streams(&tmc.get("/v1/status").await.json).iter().filter(|it| holds(it)).count() == STREAMS;
        eventually(what, look).await;
    };
    everywhere("all streams run", |_| true).await;

    link.cut().await;
    for nth in 0..STREAMS {
        let call =
            |at: usize| json!({"prepare": {"commit": at > 0, "messages": [{"topic": format!("t{nth}"), "body": ""}]}});
        tmc.post(&format!("/v1/streams/s{nth}/batch"), json!({"calls": (0..20).map(call).collect_vec()})).await.ok();
    }
    everywhere("sends and checks have failed again and again", |it| {
        it["totals"]["failures"].as_u64() >= Some(22) && it["checks"][0]["failures"].as_u64() >= Some(3)
    })
    .await;
    link.heal().await;
    everywhere("both work again", |it| it["counts"]["committed"] == 0 && it["checks"][0]["error"].is_null()).await;
    postgres.service.kill();
    eventually("the outage is known", async || server.log().contains("a data source is down")).await;
    postgres.service.restart();
    everywhere("all streams run again", |_| true).await;
    eventually("its end is known", async || server.log().contains("a data source works again")).await;
    server.terminate().await;

    let lines: Vec<Value> =
        server.log().lines().filter(|line| line.starts_with('{')).map(|line| line.parse().unwrap()).collect();
    let (kinds, minutes) =
        (lines.iter().counts_by(|line| text(&line["message"])), began.elapsed().as_secs() as usize / 60 + 1);
    println!("{kinds:#?}");
    assert!(kinds.values().all(|&count| count <= 30 * minutes) && kinds.len() < 20);
    for told in ["a route works again", "check-backs work again"] {
        assert!(kinds.contains_key(told), "{told}");
    }
    // Each stream's outage is either a line of its own, with its cause, or counted.
    for outage in ["a route is paused by an outage", "check-backs fail, and will be repeated"] {
        let left_out: u64 =
            lines.iter().filter(|line| line["like"] == outage).flat_map(|line| line["left_out"].as_u64()).sum();
        assert!((STREAMS..=4 * STREAMS).contains(&(kinds[outage] + left_out as usize)), "{outage}: {left_out}");
        assert!(
            lines
                .iter()
                .any(|line| line["message"] == outage && line["error"].is_string() && line["stream"].is_string())
        );
    }
}
