use crate::HttpCheckSettings;
use crate::http::{Endpoint, describe, read_body};
use crate::input::{timeout_or, without_bom};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Message, Record};
use url::Url;

const REPLY_BYTES: usize = 4 << 20;

/// Asks an endpoint what became of transactions.
pub struct HttpChecker {
    client: Client,
    url: Url,
    timeout: Duration,
    include_messages: bool,
}

/// `null` counts as left out, which is how many languages write an empty list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdicts {
    commit: Option<Vec<String>>,
    rollback: Option<Vec<String>>,
    fenced: Option<bool>,
}

impl HttpChecker {
    pub fn new(settings: HttpCheckSettings) -> Result<HttpChecker, String> {
        let endpoint = Endpoint::new(&settings.url, &settings.headers, &settings.certificates)?;
        let timeout = timeout_or(10, settings.timeout)?;
        let client = endpoint.client(timeout)?;
        Ok(HttpChecker { client, url: endpoint.url, timeout, include_messages: settings.include_messages })
    }

    fn question_on(&self, record: &Record) -> Value {
        let content = &record.content;
        let mut topics: Vec<&str> = content.messages.iter().map(|message| message.topic.as_str()).collect();
        topics.sort_unstable();
        topics.dedup();
        let prepared_at = jiff::Timestamp::from_millisecond(record.prepared_at.0 as i64).unwrap_or_default();
        let mut question = json!({
            "id": content.id,
            "business_key": content.business_key,
            "origin": content.origin,
            "prepared_at": format!("{prepared_at:.3}"),
            "topics": topics,
        });
        if self.include_messages {
            question["messages"] = content.messages.iter().map(message_json).collect();
        }
        question
    }
}

fn message_json(message: &Message) -> Value {
    let body = match std::str::from_utf8(&message.body) {
        Ok(text) => ("body", Some(text.into())),
        Err(_) => ("body_base64", Some(BASE64_STANDARD.encode(&message.body))),
    };
    let texts = [
        ("topic", Some(message.topic.clone())),
        body,
        ("key", message.key.clone()),
        ("routing_key", message.routing_key.clone()),
        ("tag", message.tag.clone()),
        ("content_type", message.content_type.clone()),
    ];
    let mut fields: Map<_, _> =
        texts.into_iter().filter_map(|(name, text)| Some((name.into(), text?.into()))).collect();
    if !message.headers.is_empty() {
        fields.insert("headers".into(), message.headers.iter().cloned().collect());
    }
    fields.into()
}

fn parse_answer(body: &[u8]) -> Result<Answer, String> {
    let body = without_bom(body).trim_ascii_start();
    // Serde would also read a struct from an array, by position.
    if !body.starts_with(b"{") {
        return Err("the reply is not a JSON object".into());
    }
    let verdicts: Verdicts =
        serde_json::from_slice(body).map_err(|error| format!("the reply is malformed: {error}"))?;
    Ok(Answer {
        commit: verdicts.commit.into_iter().flatten().collect(),
        rollback: verdicts.rollback.into_iter().flatten().collect(),
        fenced: verdicts.fenced.unwrap_or(false),
        ..Answer::default()
    })
}

#[async_trait]
impl Checker for HttpChecker {
    async fn check(&self, stream: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let transactions: Vec<Value> = records.iter().map(|record| self.question_on(record)).collect();
        let question = json!({ "app": stream.app, "stream": stream.stream, "transactions": transactions });
        let request = self.client.post(self.url.clone()).timeout(self.timeout).json(&question);
        let response = request.send().await.map_err(describe)?;
        if response.status() != StatusCode::OK {
            return Err(format!("the endpoint answered {}, and only 200 counts", response.status()));
        }
        parse_answer(&read_body(response, REPLY_BYTES).await?)
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }
}
