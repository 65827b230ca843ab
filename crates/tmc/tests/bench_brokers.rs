//! `tmc bench` reads real brokers, behind a server of its own and with none.

use serde_json::Value;
use std::process::Command;
use tmc_testbed::{Kafka, RabbitMq, output_of};

fn goes_through(broker: &str, address: &str) {
    for way in [["--order-keys", "20"], ["--floor", broker]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tmc"));
        command.args(["bench", "--json", "--count", "500", &format!("--{broker}"), address]).args(way);
        let report: Value = serde_json::from_str(&output_of(&mut command)).unwrap();
        assert_eq!([&report["total"], &report["lost"], &report["duplicates"]], [500, 0, 0], "{report}");
        assert!(report["end_to_end_ms"]["p50"].as_f64().unwrap() > 0.0, "{report}");
    }
}

#[test]
fn kafka() {
    let kafka = Kafka::start();
    goes_through("kafka", &kafka.address());
}

#[test]
fn rabbitmq() {
    let rabbitmq = RabbitMq::start();
    goes_through("rabbitmq", &rabbitmq.url());
}
