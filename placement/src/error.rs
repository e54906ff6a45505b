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

    /// The nodes' capacity is enough in all, but `method` could not pack the tasks into it.
    pub(crate) fn no_fit(method: impl Display) -> Self {
        Self::NoRoom(format!(
            "the nodes have enough capacity in all, but {method} found no way to fit the tasks \
             into it; add capacity, or split the heaviest tasks"
        ))
    }
}

/// An amount to six decimals for people to read, without the noise of binary fractions.
pub(crate) fn rounded(amount: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (amount * 1e6).round() / 1e6 + 0.0
}
