//! The destinations against real brokers. Tests share one broker of each kind, unless they harm it.

mod activemq;
mod conformance;
mod kafka;
mod rabbitmq;
mod rocketmq;
#[path = "../local/support.rs"]
mod support;
mod webhook;
