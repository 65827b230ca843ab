use crate::State;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a front end needs to choose a status for an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    TooLarge,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    Overloaded,
    Full,
    Unavailable,
    Internal,
}

macro_rules! codes {
    ($($variant:ident $name:literal $kind:ident $meaning:literal)*) => {
        /// Every error that a caller can meet. The names never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }

            pub fn kind(self) -> Kind {
                match self { $(Code::$variant => Kind::$kind,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Code::$variant => $meaning,)* }
            }
        }
    };
}

codes! {
    Malformed "malformed" Invalid "The request is not well-formed JSON or protobuf."
    UnknownField "unknown_field" Invalid "The request has a field that TMC does not know."
    InvalidField "invalid_field" Invalid "A field is missing or has a value that is not allowed."
    EmptyTransaction "empty_transaction" Invalid "The transaction has no messages."
    InvalidFilter "invalid_filter" Invalid "A filter does not parse."
    CannotCarry "cannot_carry" Invalid "One of the topic's routes cannot carry this message."
    Refused "refused" Invalid "Every destination of a direct send refused the message."
    InvalidConfiguration "invalid_configuration" Invalid "The configuration has errors, or the change is not safe to make."
    LimitExceeded "limit_exceeded" Invalid "An id, key, header, count or duration is past its limit."
    TooLarge "too_large" TooLarge "A body, transaction or request is past its size limit."
    Unauthenticated "unauthenticated" Unauthenticated "The key is missing or unknown."
    Forbidden "forbidden" Forbidden "This caller may not make this call."
    AppDisabled "app_disabled" Forbidden "The application may begin no transaction. Decisions and acks are still taken."
    UnknownCall "unknown_call" NotFound "There is no such path or method."
    UnknownApp "unknown_app" NotFound "There is no such application."
    UnknownStream "unknown_stream" NotFound "The application has no such stream."
    UnknownTopic "unknown_topic" NotFound "No route takes this topic, or it does not go to the built-in queue."
    UnknownRoute "unknown_route" NotFound "The stream has no such route or group."
    UnknownTransaction "unknown_transaction" NotFound "The transaction was never prepared, or has expired."
    UnknownMessage "unknown_message" NotFound "There is no message with this id."
    UnknownJob "unknown_job" NotFound "There is no such job."
    UnknownKey "unknown_key" NotFound "There is no key with this id."
    UnknownVersion "unknown_version" NotFound "The configuration's history does not have this version."
    IdInUse "id_in_use" Conflict "The id belongs to a transaction with other messages or keys."
    AlreadyCommitted "already_committed" Conflict "The transaction is committed, and that is final."
    AlreadyRolledBack "already_rolled_back" Conflict "The transaction is rolled back, and that is final."
    WrongState "wrong_state" Conflict "The action does not apply to the transaction as it stands."
    FilterMismatch "filter_mismatch" Conflict "The group exists with another filter."
    StaleVersion "stale_version" Conflict "The configuration has changed since the version that the call names."
    QuotaExceeded "quota_exceeded" Overloaded "The application is at its rate or backlog quota. Decisions and acks are still taken."
    Overloaded "overloaded" Overloaded "Too much is waiting. Repeat the call shortly."
    DiskFull "disk_full" Full "The disk is nearly full. Decisions and acks are still taken."
    Unavailable "unavailable" Unavailable "The stream is starting, stopping or cut off from its store."
    OutcomeUnknown "outcome_unknown" Unavailable "The call may or may not have happened. Repeat it."
    NotConfirmed "not_confirmed" Unavailable "A destination did not confirm a direct send, and may have taken it."
    Damaged "damaged" Internal "Stored data failed its checksum. Run `tmc store verify`."
}

impl Code {
    /// Whether a call that failed with this code may have happened all the same (G1).
    pub fn may_have_happened(self) -> bool {
        matches!(self, Code::OutcomeUnknown | Code::NotConfirmed)
    }
}

/// By name, so that nodes of different releases agree.
impl Serialize for Code {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Code, D::Error> {
        let name = String::deserialize(input)?;
        Ok(Code::ALL.iter().copied().find(|code| code.name() == name).unwrap_or(Code::OutcomeUnknown))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{detail} ({})", code.name())]
pub struct Error {
    pub code: Code,
    pub detail: String,
    /// The transaction's state, when that is why the call was refused.
    pub state: Option<State>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Error {
        Error { code, detail: detail.into(), state: None }
    }

    pub(crate) fn in_state(self, state: State) -> Error {
        Error { state: Some(state), ..self }
    }
}
