use crate::api;
use tmc_lifecycle::{Code, Error, Kind};
use tonic::Status;

pub fn status_of(error: Error) -> Status {
    let code = match error.code.kind() {
        _ if error.code == Code::UnknownCall => tonic::Code::Unimplemented,
        Kind::Invalid => tonic::Code::InvalidArgument,
        Kind::TooLarge => tonic::Code::OutOfRange,
        Kind::Unauthenticated => tonic::Code::Unauthenticated,
        Kind::Forbidden => tonic::Code::PermissionDenied,
        Kind::NotFound => tonic::Code::NotFound,
        Kind::Conflict => tonic::Code::FailedPrecondition,
        Kind::Overloaded | Kind::Full => tonic::Code::ResourceExhausted,
        Kind::Unavailable => tonic::Code::Unavailable,
        Kind::Internal => tonic::Code::DataLoss,
    };
    api::failure(error).into_status(code)
}

/// Gives a code to a status that tonic made while it read a request, which is before anything can have happened.
pub fn named(status: Status) -> Status {
    if tmc_proto::Error::from_status(&status).is_some() {
        return status;
    }
    status_of(match (status.code(), status.message()) {
        (tonic::Code::Unimplemented, "") => {
            Error::new(Code::UnknownCall, "there is no such method; reflection lists them")
        }
        (tonic::Code::Unimplemented, why) => Error::new(Code::UnknownCall, why),
        (tonic::Code::OutOfRange, why) => Error::new(Code::TooLarge, why),
        (_, why) => Error::new(Code::Malformed, why),
    })
}
