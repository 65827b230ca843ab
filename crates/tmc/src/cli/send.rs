//! `tmc send`.

use super::output::escaped;
use super::remote::{Remote, reply};
use super::views;
use anyhow::{Context, bail};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use tmc_client::Outcome;
use tmc_lifecycle::limits::MAX_BODY_BYTES;
use tmc_proto as pb;

#[derive(clap::Args)]
pub struct SendArgs {
    topic: String,
    /// The body. Without it, the bytes of --file or of stdin
    body: Option<OsString>,
    /// Take the body from a file
    #[arg(long, conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Kafka's record key [default: the order key]
    #[arg(long, value_name = "KEY")]
    message_key: Option<String>,
    /// RabbitMQ's routing key [default: the message key]
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    #[arg(long)]
    tag: Option<String>,
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// A header. Give it once for each
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// Deliver it this long after the commit, such as 10m
    #[arg(long, value_name = "DURATION")]
    delay: Option<String>,
    /// Deliver it at this time, such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    deliver_at: Option<String>,
    /// The transaction's id. Sending again under the same one sends nothing more [default: a new one]
    #[arg(long)]
    id: Option<String>,
    #[arg(long, value_name = "KEY")]
    business_key: Option<String>,
    #[arg(long, value_name = "KEY")]
    order_key: Option<String>,
    /// Only prepare it, and leave the decision to `tmc txn` or a check-back
    #[arg(long)]
    prepare: bool,
    /// Send straight to the topic's routes, with no storing and no retries
    #[arg(long, conflicts_with_all = ["id", "business_key", "order_key", "prepare", "delay", "deliver_at"])]
    direct: bool,
}

/// Also takes curl's `NAME: VALUE`.
fn header(text: &str) -> anyhow::Result<(String, String)> {
    let at = text.find(['=', ':']).context("a header is NAME=VALUE")?;
    let value = text[at..].strip_prefix(": ").unwrap_or(&text[at + 1..]);
    Ok((text[..at].into(), value.into()))
}

impl SendArgs {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let message = self.message()?;
        if self.direct {
            let sent = reply(remote.transactions.send_direct(message)).await?;
            return remote.show(&sent, |it| escaped(&format!("{}  confirmed by {}", it.id, it.routes.join(", "))));
        }
        remote.infer_stream(Some(&self.topic), None).await?;
        let id = self.id.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        // To gRPC an empty id is none, and an unset shell variable would then make each retry a new message.
        tmc_lifecycle::limits::name("--id", &id)?;
        let transaction = Some(pb::NewTransaction {
            id: id.clone(),
            business_key: self.business_key,
            order_key: self.order_key,
            commit: !self.prepare,
            messages: vec![message],
            ..Default::default()
        });
        let request = pb::PrepareRequest { stream: remote.stream.clone(), transaction };
        match reply(remote.transactions.prepare(request)).await {
            Err(error) if error.outcome() == Outcome::Unknown => bail!("{error}; repeating it with --id {id} is safe"),
            sent => remote.show(&sent?, views::summary),
        }
    }

    fn message(&self) -> anyhow::Result<pb::Message> {
        let mut headers = BTreeMap::new();
        for (name, value) in &self.headers {
            if headers.insert(name.clone(), value.clone()).is_some() {
                bail!("the header {name:?} is given twice");
            }
        }
        Ok(pb::Message {
            topic: self.topic.clone(),
            body: self.body()?,
            key: self.message_key.clone(),
            routing_key: self.routing_key.clone(),
            tag: self.tag.clone(),
            content_type: self.content_type.clone(),
            headers,
            delay: self.delay.clone(),
            deliver_at: self.deliver_at.clone(),
        })
    }

    fn body(&self) -> anyhow::Result<Vec<u8>> {
        match (&self.body, &self.file) {
            (Some(body), _) if body != "-" => Ok(body.clone().into_encoded_bytes()),
            (_, Some(file)) => {
                let body = std::fs::File::open(file).map_err(Into::into).and_then(read_body);
                body.with_context(|| format!("cannot send {}", file.display()))
            }
            (None, None) if std::io::stdin().is_terminal() => bail!("give a body, or --file, or pipe one in"),
            _ => read_body(std::io::stdin()),
        }
    }
}

fn read_body(source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    if source.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body)? > MAX_BODY_BYTES {
        bail!("the body is past {} MiB, which no server takes", MAX_BODY_BYTES >> 20);
    }
    Ok(body)
}
