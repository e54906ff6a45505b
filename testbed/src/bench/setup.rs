//! What a benchmark is given, and how it gives up.

use std::{env, iter, path::PathBuf};

/// The settings that all benchmarks share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The `convoy` binary, from which servers are started.
    pub program: PathBuf,
    /// How often to repeat a measurement; at least one.
    pub repeats: usize,
    /// Whether sizes are shrunk until the run shows only that the benchmark works.
    pub quick: bool,
}

impl Setup {
    pub fn new(program: PathBuf, repeats: usize, quick: bool) -> Self {
        Self {
            program,
            repeats: repeats.max(1),
            quick,
        }
    }

    /// `full`, or `quick` in a quick run.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// Skips the benchmark unless this process is root.
    pub fn need_root(&self) -> Result<(), Error> {
        if !rustix::process::geteuid().is_root() {
            return Err(Error::Skipped("needs root".into()));
        }
        Ok(())
    }

    /// Finds a program on `PATH`, or skips the benchmark.
    pub fn need_program(&self, name: &str) -> Result<PathBuf, Error> {
        env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
            .ok_or_else(|| Error::Skipped(format!("needs {name}, which is not on PATH")))
    }
}

/// Why a benchmark has no rows. `?` turns any other error into `Failed`.
#[derive(Debug)]
pub enum Error {
    /// This machine lacks something.
    Skipped(String),
    Failed(String),
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in iter::successors(error.source(), |cause| cause.source()) {
            text += &format!(": {cause}");
        }
        Self::Failed(text)
    }
}
