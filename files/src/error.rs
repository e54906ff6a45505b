//! What can go wrong with a copy.

use std::io;
use std::path::{Path, PathBuf};

use crate::format::MAX_ENTRIES;

/// Why a copy failed. Paths are relative to the root, and quoted so that any name prints safely.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}")]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error(
        "{0:?} leads outside the daemon's root; give a path relative to the root that stays in it"
    )]
    Outside(PathBuf),
    #[error("{0:?} uses a name reserved for unfinished copies (.convoy-staging*)")]
    Reserved(PathBuf),
    #[error(
        "{0:?} is a socket, FIFO or device; only files, directories and symlinks can be copied"
    )]
    Special(PathBuf),
    #[error("{0:?} changed while it was being copied")]
    Changed(PathBuf),
    #[error("{0:?} does not match its checksum; the damaged copy was dropped")]
    Checksum(PathBuf),
    #[error("{path:?} is also being written by transfer {other}")]
    Clash { path: PathBuf, other: String },
    #[error("the stream for {path:?} is invalid: {cause}")]
    Stream { path: PathBuf, cause: &'static str },
    #[error("the stream for {0:?} ended early")]
    Incomplete(PathBuf),
    #[error("this attempt to copy {0:?} has already failed, or was replaced or discarded")]
    Ended(PathBuf),
    #[error("transfer id {0:?} is not a file name")]
    TransferId(String),
    #[error("{0:?} was altered on the disk before it took its name; the damaged copy was dropped")]
    Altered(PathBuf),
    #[error("{pattern:?} is not a pattern that can be used: {cause}")]
    Pattern { pattern: String, cause: String },
    #[error("nothing matches {0:?}")]
    NoMatch(PathBuf),
    #[error("{0:?} and {1:?} both match, and their copies would have the same name")]
    SameName(PathBuf, PathBuf),
    #[error("{0:?} is past the limit of {MAX_ENTRIES} entries for a copy with these options")]
    TooMany(PathBuf),
    #[error("{0:?} cannot be copied into itself, as {1:?}")]
    IntoItself(PathBuf, PathBuf),
    #[error("--delete in {1:?} would remove the source itself, {0:?}")]
    DeletesSource(PathBuf, PathBuf),
    #[error("the source of {0:?} is empty, so --delete would remove all that is there")]
    EmptySource(PathBuf),
    #[doc(hidden)]
    #[error("{0}")]
    Omitted(String),
    #[doc(hidden)]
    #[error("this host did not need {0:?}, and so cannot pass it on")]
    NotReceived(PathBuf),
    #[doc(hidden)]
    #[error("this host has not seen all of {0:?} arrive, and so cannot pass it on")]
    Forgotten(PathBuf),
}

impl Error {
    /// Whether a new attempt, with a new writer and its token, can succeed with nothing else put
    /// right.
    pub fn is_retryable(&self) -> bool {
        matches!(
            self,
            Self::Checksum(_) | Self::Altered(_) | Self::Incomplete(_) | Self::Ended(_)
        )
    }

    /// The error, with any option of `convoy cp` that would get round it.
    #[doc(hidden)]
    pub fn with_advice(&self) -> String {
        match self {
            Self::Changed(_) => format!("{self}; if it is only appended to, use --growing"),
            Self::Special(_) => format!("{self}, so use --exclude or --keep-going"),
            _ => self.to_string(),
        }
    }

    pub(crate) fn stream(path: &Path, cause: &'static str) -> Self {
        Self::Stream {
            path: path.into(),
            cause,
        }
    }

    /// Whether a later attempt must not build on what is staged. The disk reports a lost write only
    /// once, and may go on serving the lost bytes from its cache.
    pub(crate) fn taints_staged_files(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::Checksum(_) | Self::Altered(_))
    }

    fn is_missing(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), NotFound | NotADirectory))
    }
}

/// Adds the action and the path to an error of the operating system.
pub(crate) trait Context<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.into(),
            cause: cause.into(),
        })
    }
}

/// Turns "there is no such thing" into `None`.
pub(crate) fn if_present<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_missing() => Ok(None),
        other => other.map(Some),
    }
}
