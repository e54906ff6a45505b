//! What can go wrong with a copy.

use std::io;
use std::path::{Path, PathBuf};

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
