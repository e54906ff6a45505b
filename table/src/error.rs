//! What is wrong with a file, and where.

use std::io;

/// A file that could not be read. Its message reads well after the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault on one line.
    #[error("line {line}: {message}")]
    Line {
        /// Counted from 1, as an editor does.
        line: u64,
        /// The cause.
        message: String,
    },
    /// A fault of the file as a whole.
    #[error("{0}")]
    File(String),
    /// The reader failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn at(line: u64, message: impl ToString) -> Self {
        Self::Line {
            line,
            message: message.to_string(),
        }
    }

    pub(crate) fn not_text(line: u64) -> Self {
        Self::at(line, "this is not UTF-8 text; save the file as UTF-8")
    }
}
