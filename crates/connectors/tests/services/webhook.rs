use crate::conformance::{SERVER_LIMIT, Subject, conformance};
use tmc_connectors::{DestinationSettings, Secret, WebhookSettings};
use tmc_testbed::{Endpoint, Inbox, Proxy, Reaction};

struct Hook(Endpoint);

impl Subject for Hook {
    fn new(_: &str) -> Hook {
        let endpoint = Endpoint::start();
        endpoint.react(|_| Reaction::status(404));
        Hook(endpoint)
    }

    fn target(&self) -> String {
        "hook".into()
    }

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings {
        let url = Secret::new(format!("http://127.0.0.1:{}", proxy.map_or(self.0.port(), Proxy::port)));
        DestinationSettings::Webhook(WebhookSettings { url, max_message_bytes, ..WebhookSettings::default() })
    }

    fn proxy(&self) -> Proxy {
        Proxy::to(self.0.port())
    }

    async fn create_target(&mut self) -> Inbox {
        self.0.react(|arrival| Reaction::status(if arrival.body.len() > SERVER_LIMIT { 413 } else { 200 }));
        self.0.inbox.clone()
    }
}

conformance!(Hook);
