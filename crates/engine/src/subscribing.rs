//! Receiving for consumers whose filter may change at any time.

use crate::{Receive, Received, Settlement, Stream};
use tmc_lifecycle::{Error, Message};
use tokio::time::Instant;

impl Stream {
    /// As [`Stream::receive`], but the group passes over what `wanted` does not take, whatever its own filter is.
    pub async fn receive_only(
        &self,
        mut receive: Receive,
        wanted: impl Fn(&Message) -> bool,
    ) -> Result<Vec<Received>, Error> {
        let until = Instant::now() + receive.wait;
        loop {
            let mut messages = self.receive(receive.clone()).await?;
            let unwanted = messages.extract_if(.., |it| !wanted(it.message()));
            let unwanted = Vec::from_iter(unwanted.map(|it| it.receipt()));
            if unwanted.is_empty() {
                return Ok(messages);
            }
            drop(self.settle(&receive.topic, &receive.group, unwanted, Settlement::Skip, true));
            receive.wait = until.saturating_duration_since(Instant::now());
            if !messages.is_empty() || receive.wait.is_zero() {
                return Ok(messages);
            }
        }
    }
}
