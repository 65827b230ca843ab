use std::io;

/// Stored bytes that are missing, or are not what was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file} is damaged at offset {offset}: {what}")]
pub struct Damage {
    pub file: String,
    pub offset: u64,
    pub what: String,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0}. `tmc store verify` tells what is affected, and `tmc store repair` keeps the rest")]
    Damaged(Damage),
    #[error("{file}: {error}")]
    Io { file: String, error: io::Error },
    #[error(
        "{file} has format version {version}, and this release reads version {}: use a newer tmc",
        super::files::VERSION
    )]
    NewerFormat { file: String, version: u32 },
    #[error("{0} is in use by another tmc process")]
    InUse(String),
    #[error("{0}")]
    Refused(String),
    #[error("the store takes no writes until it is restarted: {0}")]
    Stopped(String),
}

impl LogError {
    pub(super) fn is_disk_full(&self) -> bool {
        matches!(self, LogError::Io { error, .. } if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, LogError::Io { error, .. } if error.kind() == io::ErrorKind::NotFound)
    }
}

impl From<Damage> for LogError {
    fn from(damage: Damage) -> LogError {
        LogError::Damaged(damage)
    }
}

pub type Result<T, E = LogError> = std::result::Result<T, E>;

impl Damage {
    /// An index can be rebuilt from the log, so nothing is lost.
    pub fn is_in_index(&self) -> bool {
        self.file.ends_with(".idx")
    }

    /// The live changes to the configuration are lost, and no transaction is.
    pub fn is_in_configuration(&self) -> bool {
        self.file.ends_with(super::files::CONFIGURATION)
    }
}
