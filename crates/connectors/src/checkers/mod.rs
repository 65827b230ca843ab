use crate::HttpCheckSettings;
use std::sync::Arc;
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Record};

pub struct HttpChecker;

impl HttpChecker {
    pub fn new(_: HttpCheckSettings) -> Result<HttpChecker, String> {
        Err("this build has no HTTP checker".into())
    }
}

#[async_trait::async_trait]
impl Checker for HttpChecker {
    async fn check(&self, _: &StreamName, _: &[Arc<Record>]) -> Result<Answer, String> {
        Err("this build has no HTTP checker".into())
    }
}
