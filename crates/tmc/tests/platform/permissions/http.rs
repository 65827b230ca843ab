//! The calls that the OpenAPI document lists.

use super::{Shop, Tried, Who};
use crate::support::text;
use serde_json::{Map, Value, json};

pub async fn try_all(shop: &Shop, who: Who) -> Vec<Tried> {
    let (mut http, document, mut all) =
        (shop.server.http.clone(), shop.server.http.get("/openapi.json").await.ok(), Vec::new());
    who.key().into_iter().for_each(|key| http = http.with_key(key));
    who.app().into_iter().for_each(|app| http = http.with_header("tmc-app", app));
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap().iter().filter(|(_, it)| it["security"] != json!([])) {
            let call = text(&operation["operationId"]);
            let aimed = |step| {
                str::strip_prefix(step, '{').map_or(step, |name| shop.aim(&call, name.trim_end_matches('}')).unwrap())
            };
            let body = match &operation["requestBody"]["content"]["application/json"]["schema"] {
                Value::Null => String::new(),
                schema => least(shop, &document, "", schema).to_string(),
            };
            let reply =
                http.send(&method.to_uppercase(), &Vec::from_iter(path.split('/').map(aimed)).join("/"), body).await;
            let refusal = (reply.status >= 300).then(|| text(&reply.json["code"]));
            all.push(Tried { call, only_reads: method == "get", refusal, reply: reply.text });
        }
    }
    all
}

/// The smallest value that a schema takes.
fn least(shop: &Shop, document: &Value, name: &str, schema: &Value) -> Value {
    let schema = schema["$ref"].as_str().map_or(schema, |reference| document.pointer(&reference[1..]).unwrap());
    match schema["type"].as_str() {
        Some("object") => {
            let is_needed = |name: &str| {
                name == "body" || schema["required"].as_array().is_some_and(|all| all.contains(&name.into()))
            };
            let fields = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| is_needed(name));
            Map::from_iter(fields.map(|(name, schema)| (name.clone(), least(shop, document, name, schema)))).into()
        }
        Some("array") => json!([]),
        Some("integer") => json!(0),
        _ => shop.aim("", name).unwrap_or("x").into(),
    }
}
