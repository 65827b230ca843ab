//! Turns each call's one definition into both its route and its entry in the OpenAPI document.

use super::openapi::Document;
use super::{Problem, fields};
use crate::api::Caller;
use axum::extract::{FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tmc_lifecycle::{Code, Error};
use utoipa::ToSchema;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
    Delete,
}

pub struct Call<Reply> {
    pub method: Method,
    pub path: String,
    /// The name of the same call in gRPC, where it has just one form.
    pub name: &'static str,
    pub summary: &'static str,
    /// Whether a reply's status is 201.
    pub creates: Option<fn(&Reply) -> bool>,
}

impl Method {
    pub fn at<Reply>(self, path: impl Into<String>, name: &'static str, summary: &'static str) -> Call<Reply> {
        Call { method: self, path: path.into(), name, summary, creates: None }
    }
}

#[derive(Default)]
pub struct Table {
    router: Router,
    document: Document,
}

impl Table {
    /// `answer` gets the path's parameters, and the fields of the body or query.
    pub fn add<InPath, Fields, Reply, Answer>(
        &mut self,
        call: Call<Reply>,
        answer: impl Fn(Caller, InPath, Fields) -> Answer + Copy + Send + Sync + 'static,
    ) where
        InPath: DeserializeOwned + Send + 'static,
        Fields: DeserializeOwned + ToSchema + Send + 'static,
        Reply: Serialize + ToSchema + 'static,
        Answer: Future<Output = Result<Reply, Error>> + Send,
    {
        self.document.describe::<Fields, Reply>(&call);
        let creates = call.creates;
        let handler = move |request: Request| async move {
            let (mut head, body) = request.into_parts();
            let caller =
                head.extensions.remove().ok_or_else(|| Error::new(Code::Forbidden, "no caller was admitted"))?;
            let in_path = Path::from_request_parts(&mut head, &()).await;
            let Path(in_path) = in_path.map_err(|why| Error::new(Code::InvalidField, why.body_text()))?;
            let fields = fields::read(head.uri.query(), body).await?;
            let reply = answer(caller, in_path, fields).await?;
            let created = creates.is_some_and(|creates| creates(&reply));
            Ok::<_, Problem>((if created { StatusCode::CREATED } else { StatusCode::OK }, Json(reply)))
        };
        let method = match call.method {
            Method::Get => MethodFilter::GET,
            Method::Post => MethodFilter::POST,
            Method::Delete => MethodFilter::DELETE,
        };
        self.router = std::mem::take(&mut self.router).route(&call.path, on(method, handler));
    }

    pub fn finish(self) -> (Router, serde_json::Value) {
        (self.router, self.document.finish())
    }
}
