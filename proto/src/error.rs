//! How an [`Error`] travels in a gRPC status, and what counts as success in a session.

use crate::{CallResult, Error, State};
use tonic::Status;
use tonic::metadata::MetadataMap;

const CODE: &str = "tmc-code";
const OUTCOME: &str = "tmc-outcome";
const STATE: &str = "tmc-state";

impl Error {
    /// False only if the server said that the call did not happen.
    pub fn may_have_happened(&self) -> bool {
        self.outcome != "none"
    }

    /// `None` for a status that TMC did not make, such as that of a broken connection.
    pub fn from_status(status: &Status) -> Option<Error> {
        let text = |name| Some(status.metadata().get(name)?.to_str().ok()?.to_owned());
        Some(Error { code: text(CODE)?, detail: status.message().into(), outcome: text(OUTCOME)?, state: text(STATE) })
    }

    pub fn into_status(self, code: tonic::Code) -> Status {
        let mut metadata = MetadataMap::new();
        for (name, text) in [(CODE, Some(self.code)), (OUTCOME, Some(self.outcome)), (STATE, self.state)] {
            if let Some(value) = text.and_then(|text| text.parse().ok()) {
                metadata.insert(name, value);
            }
        }
        Status::with_metadata(code, self.detail, metadata)
    }
}

impl CallResult {
    /// The state that the call left its transaction in. An empty result is an error, never a success.
    pub fn checked(&self) -> Result<State, Error> {
        match (&self.error, self.state()) {
            (Some(error), _) => Err(Error::clone(error)),
            (None, State::Unspecified) => Err(Error {
                code: "outcome_unknown".into(),
                detail: "the result has neither a known state nor an error".into(),
                outcome: "unknown".into(),
                state: None,
            }),
            (None, state) => Ok(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use prost::Message;

    #[test]
    fn an_empty_or_unknown_result_is_never_a_success() {
        for encoded in [&[][..], &[0x08, 99], &[0x08, 3, 0x2a, 0]] {
            let error = CallResult::decode(encoded).unwrap().checked().unwrap_err();
            assert!(error.may_have_happened(), "{encoded:?}");
        }
        assert_eq!(CallResult::decode(&[0x08, 3][..]).unwrap().checked(), Ok(State::Committed));
    }

    #[test]
    fn an_error_survives_a_status() {
        let state = Some("delivered".into());
        let error = Error { code: "id_in_use".into(), detail: "é".into(), outcome: "none".into(), state };
        assert_eq!(Error::from_status(&error.clone().into_status(tonic::Code::Aborted)), Some(error));
        assert_eq!(Error::from_status(&Status::unavailable("connection reset")), None);
    }
}
