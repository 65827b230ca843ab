//! Where Remoting clients reach the other nodes of a cluster.

use crate::api::Api;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const ASK_EVERY: Duration = Duration::from_millis(500);
/// One slow answer must not change the route, since consumers would drop that node's queues.
const FORGET_AFTER: Duration = Duration::from_secs(5);

/// Each with when it last answered.
#[derive(Default)]
pub struct OtherNodes(Mutex<HashMap<String, Instant>>);

impl OtherNodes {
    pub fn addresses(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    pub async fn follow(self: Arc<Self>, api: Arc<Api>) {
        let following = async {
            loop {
                let answers = api.engine.other_switchboards().await;
                self.0.lock().retain(|known, heard_at| answers.contains(known) || heard_at.elapsed() < FORGET_AFTER);
                self.0.lock().extend(answers.into_iter().map(|address| (address, Instant::now())));
                tokio::time::sleep(ASK_EVERY).await;
            }
        };
        api.stopping.run_until_cancelled(following).await;
    }
}
