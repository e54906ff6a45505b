//! Why a call failed.

use convoy_transport::describe;
use tonic::Code;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault: it is malformed, past a limit, or names something that is not there.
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

/// Whether the same call may succeed later. An answer from the coordinator has no source; a broken connection does.
pub(crate) fn is_transient(status: &tonic::Status) -> bool {
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
}

impl Error {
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
