use std::fmt;
use tonic::Status;

/// Any error of the application's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Whether a call that failed may have happened all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It surely did not happen.
    None,
    /// It may have happened. Repeating it under the same id is safe.
    Unknown,
}

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Error(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    code: String,
    detail: String,
    outcome: Outcome,
    state: Option<String>,
    transaction_id: Option<String>,
}

impl Error {
    /// A stable name: one of the server's, or `deadline_exceeded`, `bad_reply`, `stale_receipt` or `closed`.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// For people. The wording may change.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    /// Covers every try that the SDK made: once one of them is unknown, so is the call.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// The transaction's state, when that is why the call was refused.
    pub fn state(&self) -> Option<&str> {
        self.0.state.as_deref()
    }

    /// The transaction that the call was about. Give it to [`Transaction::id`](crate::Transaction::id) to repeat a send.
    pub fn transaction_id(&self) -> Option<&str> {
        self.0.transaction_id.as_deref()
    }

    pub(crate) fn new(code: &str, detail: impl Into<String>) -> Error {
        let (code, detail) = (code.into(), detail.into());
        Error(Box::new(Facts { code, detail, outcome: Outcome::None, state: None, transaction_id: None }))
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Error {
        Error::new("invalid_field", detail)
    }

    pub(crate) fn unavailable(detail: impl Into<String>) -> Error {
        Error::new("unavailable", detail)
    }

    pub(crate) fn bad_reply(detail: impl Into<String>) -> Error {
        Error::new("bad_reply", detail).unknown_if(true)
    }

    pub(crate) fn closed() -> Error {
        Error::new("closed", "this producer or consumer is closed")
    }

    /// `cause` is the latest thing that went wrong, if anything did.
    pub(crate) fn deadline(cause: Option<&Error>) -> Error {
        let cause = cause.map_or("the server did not answer", Error::detail);
        Error::new("deadline_exceeded", format!("the call ran out of time: {cause}"))
    }

    /// Never turns unknown into none.
    pub(crate) fn unknown_if(mut self, may_have_happened: bool) -> Error {
        if may_have_happened {
            self.0.outcome = Outcome::Unknown;
        }
        self
    }

    pub(crate) fn about(mut self, transaction_id: &str) -> Error {
        self.0.transaction_id = Some(transaction_id.into());
        self
    }

    /// Whether the same call may well succeed in a moment.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.code(), "overloaded" | "unavailable" | "outcome_unknown" | "bad_reply")
    }
}

impl From<tmc_proto::Error> for Error {
    fn from(error: tmc_proto::Error) -> Error {
        if error.code.is_empty() {
            return Error::bad_reply("the server sent an error without a code");
        }
        let mut made = Error::new(&error.code, &error.detail).unknown_if(error.may_have_happened());
        made.0.state = error.state;
        made
    }
}

/// For the calls made over [`Client::channel`](crate::Client::channel).
impl From<Status> for Error {
    fn from(status: Status) -> Error {
        tmc_proto::Error::from_status(&status).map(Error::from).unwrap_or_else(|| {
            let cause = match std::error::Error::source(&status) {
                Some(source) => root_cause(source),
                None => format!("{}: {}", status.code(), status.message()),
            };
            Error::unavailable(format!("the connection failed: {cause}")).unknown_if(true)
        })
    }
}

/// The layers above it only say "transport error".
pub(crate) fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let doubt = if self.outcome() == Outcome::Unknown { "; it may have happened" } else { "" };
        write!(out, "{} ({}{doubt})", self.detail(), self.code())
    }
}

impl std::error::Error for Error {}
