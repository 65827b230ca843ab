use crate::{DestinationSettings, RouteSettings};
use std::sync::Arc;
use tmc_engine::Destination;

/// A configured destination, which its routes share.
pub struct Connection;

impl Connection {
    pub fn new(_: DestinationSettings) -> Result<Connection, String> {
        Err("this build has no destinations".into())
    }

    pub fn route(&self, _: RouteSettings) -> Result<Arc<dyn Destination>, String> {
        Err("this build has no destinations".into())
    }
}
