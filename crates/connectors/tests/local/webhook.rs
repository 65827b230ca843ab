use crate::support::*;
use reqwest::header::HeaderMap;
use std::time::{Duration, SystemTime};
use tmc_connectors::{Certificates, DestinationSettings, RouteSettings, Secret, WebhookSettings};
use tmc_engine::Report;
use tmc_lifecycle::{Content, Message};
use tmc_testbed::{Arrival, Endpoint, Reaction, free_port};

const OLD_SECRET: &str = "whsec_b2xkLW9sZC1vbGQtb2xkLW9sZC1vbGQtb2xk";
const NEW_SECRET: &str = "whsec_bmV3LW5ldy1uZXctbmV3LW5ldy1uZXctbmV3LQ==";
const OTHER_SECRET: &str = "whsec_b3RoZXItb3RoZXItb3RoZXItb3RoZXItb3Ro";

fn at(url: &str) -> WebhookSettings {
    WebhookSettings { url: Secret::new(url), ..WebhookSettings::default() }
}

fn route(settings: WebhookSettings) -> Route {
    Route::new(DestinationSettings::Webhook(settings), to(""))
}

fn verifies(arrival: &Arrival, secret: &str) -> bool {
    let headers: HeaderMap =
        arrival.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    standardwebhooks::Webhook::new(secret).unwrap().verify(&arrival.body, &headers).is_ok()
}

#[tokio::test]
async fn every_key_signs_and_each_attempt_is_signed_afresh() {
    let endpoint = Endpoint::start();
    let secrets = vec![Secret::new(OLD_SECRET), Secret::new(format!("{NEW_SECRET}\n"))];
    let (route, record) = (route(WebhookSettings { secrets, ..at(&endpoint.url()) }), record(message("{\"é\": 1}")));
    tmc_testbed::eventually("the timestamp moves on", async || {
        assert_eq!(route.send(&record).await, Report::Confirmed);
        let all = endpoint.inbox.all();
        all[0].header("webhook-timestamp") != all[all.len() - 1].header("webhook-timestamp")
    })
    .await;
    for arrival in endpoint.inbox.all() {
        assert_eq!(arrival.header("webhook-id"), Some(&*id_of(&record)));
        assert_eq!([OLD_SECRET, NEW_SECRET, OTHER_SECRET].map(|it| verifies(&arrival, it)), [true, true, false]);
    }
}

#[tokio::test]
async fn statuses_fall_into_their_classes() {
    let endpoint = Endpoint::start();
    endpoint.react(|arrival| Reaction::status(arrival.text().parse().unwrap()));
    let route = route(at(&endpoint.url()));
    for status in 200..600 {
        let (report, error) = (route.send(&record(message(status.to_string()))).await, status.to_string());
        match status {
            200..=299 => assert_eq!(report, Report::Confirmed),
            401 | 403 | 404 | 410 | 429 | 502..=504 => assert_unavailable(&report, &error),
            400..=499 => assert!(matches!(&report, Report::Refused(it) if it.contains(&error)), "{report:?}"),
            _ => assert_unclear(&report, &error),
        }
    }
}

#[tokio::test]
async fn retry_after_is_read_as_seconds_or_as_a_date() {
    let endpoint = Endpoint::start();
    let (route, hour) = (route(at(&endpoint.url())), Duration::from_secs(3600));
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + hour);
    for (status, value, minutes) in [
        (429, "120", Some(2)),
        (500, "60", Some(1)),
        (503, in_an_hour.as_str(), Some(60)),
        (503, "Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        (429, "soon", None),
    ] {
        let reaction = Reaction::status_with(status, "retry-after", value);
        endpoint.react(move |_| reaction.clone());
        let Report::Unavailable { retry_after, .. } = route.send(&record(message(""))).await else { panic!("{value}") };
        assert_eq!(retry_after.map(|wait| wait.as_secs().div_ceil(60)), minutes, "{value}");
    }
}

#[tokio::test]
async fn redirects_are_not_followed() {
    let (endpoint, elsewhere) = (Endpoint::start(), Endpoint::start());
    let redirect = Reaction::status_with(307, "location", &elsewhere.url());
    endpoint.react(move |_| redirect.clone());
    assert_unclear(&route(at(&endpoint.url())).send(&record(message(""))).await, "redirects are not followed");
    assert_eq!(elsewhere.inbox.all(), []);
}

/// Runs another test in a process of its own, as the environment is not safe to change.
#[tokio::test(flavor = "multi_thread")]
async fn the_environments_proxy_is_ignored() {
    let proxy = Endpoint::start();
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.args(["the_target_is_a_path_under_the_url", "the_question_has_the_contracts_fields"]);
    tests.env("http_proxy", proxy.url()).env("HTTP_PROXY", proxy.url()).env_remove("no_proxy").env_remove("NO_PROXY");
    assert_says(&tmc_testbed::output_of(&mut tests), "2 passed");
    assert_eq!(proxy.inbox.all(), []);
}

#[tokio::test]
async fn the_target_is_a_path_under_the_url() {
    let endpoint = Endpoint::start();
    let headers = vec![("X-Api-Key".into(), Secret::new("key\n"))];
    let url = format!("{}/hooks/?token=t", endpoint.url().replace("://", "://user:p%40ss@"));
    let destination = DestinationSettings::Webhook(WebhookSettings { headers, ..at(&url) });
    for target in [None, Some("/orders/paid"), Some("订 单")] {
        let settings = RouteSettings { target: target.map(Into::into), ..to("") };
        assert_eq!(Route::new(destination.clone(), settings).send(&record(message(""))).await, Report::Confirmed);
    }
    let all = endpoint.inbox.all();
    let uris: Vec<_> = all.iter().map(|arrival| arrival.field("uri").unwrap()).collect();
    assert_eq!(uris, ["/hooks/?token=t", "/hooks/orders/paid?token=t", "/hooks/%E8%AE%A2%20%E5%8D%95?token=t"]);
    assert_eq!(all[0].field("method"), Some("POST"));
    assert_eq!(
        ["x-api-key", "authorization", "tmc-topic", "content-length", "webhook-signature"].map(|it| all[0].header(it)),
        [Some("key"), Some("Basic dXNlcjpwQHNz"), Some("topic"), Some("0"), None]
    );
}

#[tokio::test]
async fn a_hanging_route_keeps_to_its_cap_and_delays_no_other() {
    let endpoint = Endpoint::start();
    endpoint.react(|it| if it.field("uri") == Some("/hang") { Reaction::Hang } else { Reaction::status(204) });
    let destination = DestinationSettings::Webhook(at(&endpoint.url()));
    let hanging = Route::new(destination.clone(), RouteSettings { concurrency: Some(3), ..to("hang") });
    assert_eq!(hanging.0.capacity(), 3);
    let _reports = hanging.send_all(&numbered(10));
    endpoint.inbox.first_arrivals(3).await;
    assert_confirmed(&Route::new(destination, to("healthy")).send_all(&numbered(100)).await);
    assert_eq!(endpoint.inbox.all().len(), 3 + 100);
}

#[tokio::test]
async fn silence_could_be_either_ones_fault() {
    let endpoint = Endpoint::start();
    endpoint.react(|_| Reaction::Hang);
    let route = Route::new(DestinationSettings::Webhook(at(&endpoint.url())), impatiently_to(""));
    assert_unclear(&route.send(&record(message(""))).await, "no reply within 2s");
}

#[tokio::test]
async fn errors_leave_out_the_url() {
    let url = format!("http://user:hunter2@127.0.0.1:{}/hunter2?token=hunter2", free_port());
    let report = route(at(&url)).send(&record(message(""))).await;
    assert_unavailable(&report, "cannot connect");
    assert!(!format!("{report:?}").contains("hunter2"));
}

#[tokio::test]
async fn what_http_cannot_carry_is_refused_up_front() {
    let endpoint = Endpoint::start();
    let headers = vec![("Authorization".into(), Secret::new("Bearer key"))];
    let route = route(WebhookSettings { headers, ..at(&endpoint.url()) });
    let twice = Message { headers: vec![("A".into(), "1".into()), ("a".into(), "2".into())], ..message("") };
    for (record, words) in [
        (with_header("two words", "v"), "HTTP token"),
        (with_header("名", "v"), "HTTP token"),
        (with_header("h", "a\r\nx-more: b"), "control character"),
        (with_header("h", "v "), "ends with a space"),
        (with_header("Host", "elsewhere"), "belongs to the protocol"),
        (with_header("Transfer-Encoding", "chunked"), "belongs to the protocol"),
        (with_header("Webhook-Signature", "v1,x"), "reserved"),
        (with_header("authorization", "Bearer other"), "set by the destination"),
        (record(twice), "given twice"),
        (record(Message { key: Some("a\0b".into()), ..message("") }), "tmc-key"),
        (
            record_of(Content { id: " txn".into(), messages: vec![message("")], ..Content::default() }),
            "tmc-transaction",
        ),
    ] {
        assert_says(&route.objection(&record).await, words);
    }
    assert_eq!(endpoint.inbox.all(), []);
}

#[tokio::test]
async fn https_checks_both_ends() {
    let endpoint = Endpoint::start_secure();
    let (both, record) = (certificates(|name| endpoint.file(name)), record(message("")));
    let with = |certificates| route(WebhookSettings { certificates, ..at(&endpoint.url()) });
    assert_unavailable(&with(Certificates { ca_file: None, ..both.clone() }).send(&record).await, "certificate");
    let anonymous = with(Certificates { cert_file: None, key_file: None, ..both.clone() }).send(&record).await;
    assert_ne!(anonymous, Report::Confirmed);
    assert_eq!(with(both).send(&record).await, Report::Confirmed);
    let versions: Vec<_> = endpoint.inbox.all().into_iter().map(|it| it.fields["version"].clone()).collect();
    assert_eq!(versions, ["HTTP/2.0"]);
}
