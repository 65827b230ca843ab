use crate::conformance::{Subject, arrivals_of, conformance};
use crate::support::*;
use std::collections::HashSet;
use std::sync::LazyLock;
use tmc_connectors::{Connection, DestinationSettings, RocketMqSettings};
use tmc_lifecycle::Message;
use tmc_testbed::{Inbox, Proxy, RocketMq, Sandbox};

static BROKER: LazyLock<RocketMq> = LazyLock::new(RocketMq::start);

fn at(name_servers: &[&str]) -> RocketMqSettings {
    RocketMqSettings { name_servers: name_servers.iter().map(|it| it.to_string()).collect(), ..Default::default() }
}

struct Topic(String);

impl Subject for Topic {
    fn new(name: &str) -> Topic {
        Topic(name.into())
    }

    fn target(&self) -> String {
        self.0.clone()
    }

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings {
        let name_server = proxy.map_or_else(RocketMq::name_server, |proxy| BROKER.name_server_for(proxy));
        DestinationSettings::RocketMq(RocketMqSettings { max_message_bytes, ..at(&[&name_server]) })
    }

    fn proxy(&self) -> Proxy {
        BROKER.proxy()
    }

    async fn create_target(&mut self) -> Inbox {
        BROKER.create_and_read(&self.0)
    }
}

#[test]
fn the_suite_passes_in_a_network_of_its_own() {
    let mut suite = RocketMq::isolated(std::env::current_exe().unwrap());
    // The namespace ends its processes before they can remove their folders.
    let folders = Sandbox::new("isolated");
    suite.env("TMPDIR", folders.folder());
    let output = suite.args(["--ignored", "--test-threads=8", "rocketmq::isolated"]).output().unwrap();
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && !printed.contains(" 0 passed"), "{printed}\n{errors}");
}

mod isolated {
    use super::*;

    conformance!(Topic, ignore = "the_suite_passes_in_a_network_of_its_own runs it");

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "the_suite_passes_in_a_network_of_its_own runs it"]
    async fn a_stock_consumer_finds_tags_keys_and_ids_and_a_key_keeps_its_queue() {
        let inbox = BROKER.create_and_read("keyed");
        let down = format!("127.0.0.1:{}", tmc_testbed::free_port());
        let route = Route::new(DestinationSettings::RocketMq(at(&[&down, &RocketMq::name_server()])), to("keyed"));
        let keyed =
            |number| Message { key: Some(format!("k{}", number % 20)), tag: Some("paid".into()), ..message("") };
        let mut records = Vec::from_iter((0..40).map(keyed).map(record));
        records.extend([with_header("UNIQ_KEY", "C0A8"), with_header("ROCKETMQ_FLAG", "-7")]);
        assert_confirmed(&route.send_all(&records).await);

        let arrivals = arrivals_of(&inbox, &records).await;
        let first = ["TAGS", "KEYS", "UNIQ_KEY"].map(|name| arrivals[0].header(name));
        assert_eq!(first, ["paid", "k0", &id_of(&records[0])].map(Some));
        assert_eq!((arrivals[40].header("UNIQ_KEY"), arrivals[41].field("flag")), (Some("C0A8"), Some("-7")));
        let queues = Vec::from_iter(arrivals[..40].iter().map(|it| it.field("queue")));
        assert_eq!((&queues[..20], HashSet::<_>::from_iter(&queues).len()), (&queues[20..], 4));
    }
}

#[tokio::test]
async fn what_a_broker_would_act_on_or_change_is_refused_up_front() {
    let settings = || DestinationSettings::RocketMq(at(&["127.0.0.1:1; 127.0.0.1:2"]));
    let route = Route::new(settings(), to("orders"));
    let long = "v".repeat(32_000);
    for (name, value, why) in
        [("DELAY", "3", "its own use"), ("h", "", "empty"), ("h", "a\u{2}", "separators"), ("h", &long, "32000")]
    {
        assert_says(&route.objection(&with_header(name, value)).await, why);
    }
    assert_says(&Connection::new(settings()).unwrap().route(to("orders.paid")).err().unwrap(), "`target`");
    assert_says(&Connection::new(DestinationSettings::RocketMq(at(&["host"]))).err().unwrap(), "host:port");
}
