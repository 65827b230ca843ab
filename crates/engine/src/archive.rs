use crate::store::StoreError;
use async_trait::async_trait;
use bytes::Bytes;

/// Where a data source keeps the deployment's live configuration: one opaque value with a version, which is 0 until
/// there is one.
#[async_trait]
pub trait Archive: Send + Sync {
    /// The version and value, unless the version is `known`.
    async fn read(&self, known: u64) -> Result<Option<(u64, Bytes)>, StoreError>;

    /// Makes the value durable as version `to` if the version is `from`, and says whether it was.
    async fn replace(&self, from: u64, to: u64, value: Bytes) -> Result<bool, StoreError>;
}

/// The largest value. One SQL statement can carry it.
pub const ARCHIVE_BYTES: usize = 3 << 20;
