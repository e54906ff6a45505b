//! Why a trace, an experiment or a report could not be made.

use std::{fmt::Display, io, path::Path};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or a parameter is at fault. The message names it, and the line where there is one.
    #[error("{0}")]
    Input(String),
    /// Output could not be written.
    #[error("cannot write {target}: {cause}")]
    Write { target: String, cause: io::Error },
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub(crate) fn reading(name: impl Display, cause: impl Into<convoy_table::Error>) -> Self {
        match cause.into() {
            cause @ convoy_table::Error::Line { .. } => Self::Input(format!("{name} {cause}")),
            cause => Self::Input(format!("{name}: {cause}")),
        }
    }

    pub(crate) fn writing(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Write {
            target: path.display().to_string(),
            cause: cause.into(),
        }
    }
}

/// Refuses a parameter that is not a number above zero.
pub(crate) fn check_positive(name: &str, value: f64) -> Result<(), Error> {
    if value > 0.0 && value.is_finite() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{name} is {value}; it must be a number above 0"
    )))
}
