//! TMC with stock Dubbo and a real ZooKeeper. `scripts/test-dubbo` runs these where loopback is the only interface.

mod bad_input;
mod checker;
mod codec;
mod consumer;
mod coordinator;
mod java;
mod shops;
mod support;
mod tls;
