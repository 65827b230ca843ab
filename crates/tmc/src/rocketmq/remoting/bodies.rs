//! The requests' bodies that are JSON.

use crate::rocketmq::filter_of;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, Filter, limits};
use tmc_remoting::Frame;

const BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    #[serde(rename = "clientID")]
    pub client_id: String,
    pub producer_data_set: Option<Vec<Group>>,
    pub consumer_data_set: Option<Vec<Group>>,
}

pub fn body_of<'a, T: Deserialize<'a>>(request: &Frame<'a>) -> Result<T, Error> {
    limits::at_most("bytes of the request's body", request.body.len(), BYTES)?;
    let unread = |error| Error::new(Code::Malformed, format!("the request's body does not parse: {error}"));
    serde_json::from_slice(request.body).map_err(unread)
}

/// A producer or consumer in a heartbeat.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub group_name: String,
    #[serde(default)]
    pub consume_type: Value,
    #[serde(default)]
    pub message_model: Value,
    pub subscription_data_set: Option<Vec<Wish>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wish {
    pub topic: String,
    pub expression_type: Option<String>,
    pub sub_string: Option<String>,
}

impl Wish {
    pub fn filter(&self) -> Result<Arc<Filter>, Error> {
        let is_sql = self.expression_type.as_deref() == Some("SQL92");
        filter_of(is_sql, self.sub_string.as_deref().unwrap_or_default()).map(Arc::new)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub subscription_data: Wish,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    pub consumer_group: String,
    pub mq_set: Box<serde_json::value::RawValue>,
}
