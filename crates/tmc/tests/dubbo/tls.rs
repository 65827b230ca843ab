//! Stock consumers on a port that has TLS and demands a client certificate.

use crate::java::{Java, RELEASES};
use crate::support::*;
use futures_util::future::join_all;
use tmc_testbed::Certificates;

#[tokio::test(flavor = "multi_thread")]
async fn stock_consumers_call_over_tls_within_their_trace_and_without_tls_are_told_why_not() {
    let certificates = Certificates::make();
    let options = format!("-Dcertificates={}", certificates.fill("@"));
    let secure = RELEASES.map(|release| (Java::start(release, &[&options, "checks.Consumer"]), release));
    let mut plain = Java::start("3.3", &["checks.Consumer"]);
    let shop =
        "[apps.shop]\nkeys = ['shop-key']\nstreams.orders.routes = [{ topic = 'orders.paid', destination = 'queue' }]";
    let (server, port) = start_tmc(&(certificates.section() + shop)).await;
    join_all(secure.map(async |(mut java, release)| {
        for (_, protocol) in KINDS.iter().filter(|kind| kind.0 == release) {
            let url = format!("{protocol}://127.0.0.1:{port}?ssl-enabled=true");
            assert_eq!(java.ask(&format!("traced {url}")).await, "ok", "{release} {protocol}");
        }
    }))
    .await;
    for protocol in ["dubbo", "tri"] {
        let answer = plain.ask(&format!("toldOfTls {protocol}://127.0.0.1:{port}")).await;
        assert_eq!(answer, "ok", "{protocol}");
    }
    let stored = transactions(&server.http.over_tls(&certificates).with_key("shop-key"), "orders", "full=true").await;
    let traces = Vec::from_iter(stored.iter().map(|it| it["messages"][0]["headers"]["traceparent"].as_str()));
    assert_eq!(traces, [Some("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"); KINDS.len()]);
}
