//! Reading applications and their owners from a CMDB's JSON, a page at a time.

use crate::http::{Endpoint, describe, read_body};
use crate::input::without_bom;
use crate::{Certificates, Secret};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;
use tmc_lifecycle::limits;
use tokio::io::AsyncReadExt;
use url::Url;

const PAGE_BYTES: usize = 32 << 20;
const PAGE_TIME: Duration = Duration::from_secs(30);
const PAGES: usize = 2000;
const APPLICATIONS: usize = 20_000;
const OWNERS: usize = 1000;

/// Each application's owners.
pub type Applications = BTreeMap<String, BTreeSet<String>>;

/// Fields are given as names with dots between. Where one meets an array, the rest applies to each of its items.
pub struct Inventory {
    pub origin: Origin,
    /// The field with the applications, or nothing if they are the whole document.
    pub items: String,
    pub name: String,
    pub owners: String,
}

pub enum Origin {
    File(PathBuf),
    Endpoint(Box<Pages>),
}

pub struct Pages {
    endpoint: Endpoint,
    paging: Paging,
}

pub enum Paging {
    None,
    /// The query's `parameter` counts pages up from `first`, until one is empty.
    Number {
        parameter: String,
        first: usize,
    },
    /// The query's `parameter` is the number of items so far, until a page is empty.
    Offset {
        parameter: String,
    },
    /// Each page's `field` has the next one's URL or, with a `parameter`, the value for that.
    Next {
        field: String,
        parameter: Option<String>,
    },
}

impl Origin {
    pub fn endpoint(
        url: &Secret,
        headers: &[(String, Secret)],
        tls: &Certificates,
        paging: Paging,
    ) -> Result<Origin, String> {
        Ok(Origin::Endpoint(Box::new(Pages { endpoint: Endpoint::new(url, headers, tls)?, paging })))
    }
}

impl Inventory {
    /// Gives all or nothing, since whatever is left out counts as gone.
    pub async fn read(&self) -> Result<Applications, String> {
        let mut found = Applications::new();
        match &self.origin {
            Origin::File(path) => {
                let (mut json, unreadable) = (Vec::new(), |why| format!("cannot read {path:?}: {why}"));
                let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
                file.take(PAGE_BYTES as u64 + 1).read_to_end(&mut json).await.map_err(unreadable)?;
                limits::at_most("bytes in the file", json.len(), PAGE_BYTES).map_err(|error| error.detail)?;
                self.take(&parse(&json)?, &mut found)?;
            }
            Origin::Endpoint(pages) => self.read_pages(pages, &mut found).await?,
        }
        if found.is_empty() { Err("it lists no application".into()) } else { Ok(found) }
    }

    async fn read_pages(&self, Pages { endpoint, paging }: &Pages, found: &mut Applications) -> Result<(), String> {
        let (client, mut items) = (endpoint.client(PAGE_TIME)?, 0);
        let mut url = match paging {
            Paging::Number { parameter, first } => with(&endpoint.url, parameter, &first.to_string()),
            Paging::Offset { parameter } => with(&endpoint.url, parameter, "0"),
            _ => endpoint.url.clone(),
        };
        for pages in 1..=PAGES {
            let response = client.get(url.clone()).timeout(PAGE_TIME).send().await.map_err(describe)?;
            if response.status() != reqwest::StatusCode::OK {
                return Err(format!("it answered {} for page {pages}, and only 200 counts", response.status()));
            }
            let (page, known) = (parse(&read_body(response, PAGE_BYTES).await?)?, found.len());
            let count = self.take(&page, found)?;
            if count > 0 && found.len() == known {
                return Err(format!("page {pages} has only what earlier pages had, so check `paging`"));
            }
            items += count;
            url = match paging {
                Paging::Number { parameter, first } if count > 0 => with(&url, parameter, &(first + pages).to_string()),
                Paging::Offset { parameter } if count > 0 => with(&url, parameter, &items.to_string()),
                Paging::Next { field, parameter } => match (texts_at(&page, field).pop(), parameter) {
                    (None, _) => return Ok(()),
                    (Some(cursor), Some(parameter)) => with(&url, parameter, &cursor),
                    // The headers hold credentials, and only an operator says where TMC calls.
                    (Some(link), None) => url.join(&link).ok().filter(|next| next.origin() == url.origin()).ok_or(
                        "the link to the next page leads to another host, port or scheme, and is not followed",
                    )?,
                },
                _ => return Ok(()),
            };
        }
        Err(format!("it has more than {PAGES} pages"))
    }

    /// Returns how many items the page has.
    fn take(&self, page: &Value, found: &mut Applications) -> Result<usize, String> {
        let items = steps(&self.items).try_fold(page, |value, step| value.get(step)).and_then(Value::as_array);
        let items = items.ok_or_else(|| format!("the reply has no array at `items` ({:?})", self.items))?;
        for (at, item) in items.iter().enumerate() {
            let [name] = &texts_at(item, &self.name)[..] else {
                return Err(format!("item {at} of a page has no name at {:?}", self.name));
            };
            let owners = texts_at(item, &self.owners);
            for text in [name].into_iter().chain(&owners) {
                limits::name("name or owner", text)
                    .map_err(|error| format!("item {at} of a page: {}", error.detail))?;
            }
            limits::at_most("owners of an application", owners.len(), OWNERS).map_err(|error| error.detail)?;
            found.entry(name.clone()).or_default().extend(owners);
        }
        limits::at_most("applications", found.len(), APPLICATIONS).map_err(|error| error.detail)?;
        Ok(items.len())
    }
}

fn parse(json: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(without_bom(json)).map_err(|error| format!("it is not JSON: {error}"))
}

fn steps(field: &str) -> impl Iterator<Item = &str> {
    field.split('.').filter(|step| !step.is_empty())
}

fn texts_at(value: &Value, field: &str) -> Vec<String> {
    fn each(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let step = |values: Vec<_>, name| values.into_iter().filter_map(|it: &Value| it.get(name)).flat_map(each).collect();
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    steps(field).fold(vec![value], step).into_iter().filter_map(text).collect()
}

fn with(url: &Url, parameter: &str, value: &str) -> Url {
    let mut next = url.clone();
    let others = url.query_pairs().filter(|(name, _)| name != parameter);
    next.query_pairs_mut().clear().extend_pairs(others).append_pair(parameter, value);
    next
}
