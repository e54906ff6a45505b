//! Why a daemon did not start, or has stopped.

use std::io;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Config(String),
    /// The coordinator will not have this daemon, and trying again would not help.
    #[error("the coordinator refused this daemon: {0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}
