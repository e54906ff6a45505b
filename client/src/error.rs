//! Why a call failed.

use convoy_control::{Failure, FailureCode, features};
use convoy_transport::describe;
use tonic::Code;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault: it is malformed, past a limit, or names something that is not
    /// there.
    #[error("{0}")]
    Invalid(String),
    /// The request is not possible now, or not allowed with this certificate.
    #[error("{0}")]
    Refused(String),
    #[error(
        "cannot reach the coordinator at {address}: {cause}; check that it is running, and --coordinator and --tls"
    )]
    #[non_exhaustive]
    Unreachable { address: String, cause: String },
    /// A stream could not be attached to.
    #[error(transparent)]
    Stream(#[from] std::io::Error),
}

/// Whether the same call may succeed later. An answer from the coordinator has no source; a broken
/// connection does. A call that has timed out, which older coordinators report as cancelled, may
/// have taken effect, and only a repeat can tell.
pub(crate) fn is_transient(status: &tonic::Status) -> bool {
    let is_worth_repeating = matches!(
        status.code(),
        Code::Unavailable | Code::ResourceExhausted | Code::Cancelled | Code::DeadlineExceeded
    );
    is_worth_repeating || std::error::Error::source(status).is_some()
}

/// An older coordinator has no service for the feature.
pub(crate) fn name_lacking_feature(status: tonic::Status, feature: &str) -> tonic::Status {
    match status.code() {
        Code::Unimplemented => {
            tonic::Status::unimplemented(features::lacking("the coordinator", feature))
        }
        _ => status,
    }
}

impl Error {
    /// The kind of failure, if a daemon has said why a stream failed. An error from reading or
    /// writing a stream can be asked too, as `Error::from(error).code()`.
    pub fn code(&self) -> Option<FailureCode> {
        let Self::Stream(error) = self else {
            return None;
        };
        let failure: &Failure = error.get_ref()?.downcast_ref()?;
        Some(failure.code)
    }

    pub(crate) fn from_status(address: &str, status: &tonic::Status) -> Self {
        let cause = describe(status);
        match status.code() {
            Code::ResourceExhausted => Self::Refused(cause),
            _ if is_transient(status) => Self::Unreachable {
                address: address.into(),
                cause,
            },
            Code::InvalidArgument | Code::NotFound | Code::OutOfRange => Self::Invalid(cause),
            _ => Self::Refused(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_no_refusal() {
        for code in [Code::Cancelled, Code::DeadlineExceeded, Code::Unavailable] {
            let error = Error::from_status("a:1", &tonic::Status::new(code, "late"));
            assert!(
                matches!(error, Error::Unreachable { .. }),
                "{code:?}: {error:?}"
            );
        }
    }
}
