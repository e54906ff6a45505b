//! Why a job was not placed.

use std::fmt::Display;

/// Why an input was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is malformed or past a limit.
    #[error("{0}")]
    Invalid(String),
    /// The job is sound, but these nodes cannot hold it.
    #[error("{0}")]
    NoRoom(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// An amount to six decimals for people to read, without the noise of binary fractions.
pub(crate) fn rounded(amount: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (amount * 1e6).round() / 1e6 + 0.0
}
