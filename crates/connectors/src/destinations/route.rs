use super::labels::has_one_content_type;
use crate::RouteSettings;
use crate::input::within;
use std::sync::Arc;
use tmc_engine::{Destination, Parcel, Report};
use tmc_lifecycle::{Content, Message};

/// The part of a route that differs by kind.
pub trait Carrier: Send + Sync + 'static {
    const DEFAULT_CONCURRENCY: usize;

    /// Why the protocol could never carry this message, size aside.
    fn objection(&self, content: &Content, message: &Message) -> Result<(), String>;

    /// What the destination holds against its size limit.
    fn size(&self, _: &Content, message: &Message) -> usize {
        message.body.len()
    }

    /// Gets only parcels that passed both.
    fn send(&self, parcels: Vec<Parcel>);
}

struct Route<C> {
    carrier: C,
    concurrency: usize,
    max_message_bytes: usize,
}

pub fn max_message_bytes_or(default: usize, setting: Option<usize>) -> Result<usize, String> {
    setting.map_or(Ok(default), |bytes| within("max_message_bytes", bytes, 1024..=512 << 20))
}

pub fn concurrency_of<C: Carrier>(settings: &RouteSettings) -> Result<usize, String> {
    within("concurrency", settings.concurrency.unwrap_or(C::DEFAULT_CONCURRENCY), 1..=65_536)
}

pub fn route<C: Carrier>(
    carrier: C,
    settings: &RouteSettings,
    max_message_bytes: usize,
) -> Result<Arc<dyn Destination>, String> {
    Ok(Arc::new(Route { carrier, concurrency: concurrency_of::<C>(settings)?, max_message_bytes }))
}

impl<C: Carrier> Destination for Route<C> {
    fn carries(&self, content: &Content, message: &Message) -> Result<(), String> {
        has_one_content_type(message)?;
        self.carrier.objection(content, message)?;
        let (bytes, limit) = (self.carrier.size(content, message), self.max_message_bytes);
        if bytes > limit {
            return Err(format!(
                "the message takes {bytes} bytes, and the destination's `max_message_bytes` is {limit}"
            ));
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.concurrency
    }

    /// Checks again, because the route may have been added or changed since the prepare.
    fn send(&self, mut parcels: Vec<Parcel>) {
        let fault = |parcel: &Parcel| self.carries(parcel.content(), parcel.message()).err();
        for parcel in parcels.extract_if(.., |parcel| fault(parcel).is_some()) {
            let reason = fault(&parcel).unwrap_or_default();
            parcel.report(Report::Refused(reason));
        }
        if !parcels.is_empty() {
            self.carrier.send(parcels);
        }
    }
}
