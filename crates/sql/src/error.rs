#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The key, or the table or index that was to be made, exists.
    Duplicate,
    LockTimeout,
    /// The server rolled the transaction back, and it may be tried again.
    Deadlock,
    MissingTable,
    /// Trying again cannot help: a wrong password, a bad certificate, a missing database or grant, or wrong SQL.
    Refused,
    /// There was no connection, or it was lost. A commit may have happened.
    Connection,
    /// No answer came in time. A commit may have happened, or may still.
    Timeout,
    Other,
}

/// Its text never holds the URL or the password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    /// A failure below the database's protocol, told by its innermost cause.
    pub(crate) fn of_link(mut error: &(dyn std::error::Error + 'static)) -> Error {
        loop {
            let wrapped = error.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref());
            match wrapped.map(|inner| inner as _).or(error.source()) {
                Some(cause) if !error.is::<rustls::Error>() => error = cause,
                _ => break,
            }
        }
        match error.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)) => {
                Error::new(ErrorKind::Refused, format!("TLS with the database failed: {error}"))
            }
            _ => Error::new(ErrorKind::Connection, format!("no connection to the database: {error}")),
        }
    }

    pub(crate) fn no_tls() -> Error {
        Error::new(ErrorKind::Refused, "the database offers no TLS, and the URL demands it")
    }
}
