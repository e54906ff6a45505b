//! Why an experiment could not run.

use std::{fmt::Display, io};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was asked for cannot run, or not on this machine.
    #[error("{0}")]
    Invalid(String),
    /// A program or a process of the experiment failed.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Client(#[from] convoy_client::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}
