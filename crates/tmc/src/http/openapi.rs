//! The OpenAPI document, made from the calls' types.

use super::Problem;
use super::table::{Call, Method};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

const DESCRIPTION: &str = "A transactional message center. Durations are strings such as \"500ms\" or \"3d\", and \
    times are RFC 3339. The key selects the application; an operator picks one with the header `tmc-app`.";

const PLAIN_CALLS: [(&str, &str, &str); 4] = [
    ("/healthz", "Health", "Whether the process is alive"),
    ("/readyz", "Readiness", "Whether every stream takes calls"),
    ("/metrics", "Metrics", "Metrics for Prometheus"),
    ("/openapi.json", "OpenApi", "This document"),
];

#[derive(Default)]
pub struct Document {
    paths: BTreeMap<String, BTreeMap<&'static str, Value>>,
    schemas: Vec<(String, RefOr<Schema>)>,
}

impl Document {
    pub fn describe<Fields: ToSchema, Reply: ToSchema>(&mut self, call: &Call<Reply>) {
        let reply = self.content::<Reply>("application/json");
        let mut operation = self.operation(call.name, call.summary, json!({"description": "Done", "content": reply}));
        if call.creates.is_some() {
            operation["responses"]["201"] = json!({"description": "Stored by this call", "content": reply});
        }
        let in_path = call.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let fields = json!(Fields::schema());
        match fields["properties"].as_object() {
            None => {}
            Some(_) if call.method == Method::Post => {
                let content = self.content::<Fields>("application/json");
                operation["requestBody"] = json!({"required": fields["required"].is_array(), "content": content});
            }
            Some(fields) => parameters
                .extend(fields.iter().map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}))),
        }
        operation["parameters"] = parameters.into();
        let method = match call.method {
            Method::Get => "get",
            Method::Post => "post",
            Method::Delete => "delete",
        };
        self.paths.entry(call.path.clone()).or_default().insert(method, operation);
    }

    fn operation(&mut self, name: &str, summary: &str, success: Value) -> Value {
        let failure = json!({"description": "Failed", "content": self.content::<Problem>("application/problem+json")});
        json!({"operationId": name, "summary": summary, "responses": {"200": success, "default": failure}})
    }

    fn content<T: ToSchema>(&mut self, media_type: &str) -> Value {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        json!({media_type: {"schema": {"$ref": format!("#/components/schemas/{}", T::name())}}})
    }

    pub fn finish(mut self) -> Value {
        for (path, name, summary) in PLAIN_CALLS {
            let mut operation = self.operation(name, summary, json!({"description": "Done"}));
            if !super::needs_caller(path) {
                operation["security"] = json!([]);
            }
            self.paths.entry(path.into()).or_default().insert("get", operation);
        }
        json!({
            "openapi": "3.1.0",
            "info": {"title": "TMC", "version": env!("CARGO_PKG_VERSION"), "description": DESCRIPTION},
            "paths": self.paths,
            "security": [{"key": []}, {}],
            "components": {
                "schemas": BTreeMap::from_iter(self.schemas),
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        })
    }
}
