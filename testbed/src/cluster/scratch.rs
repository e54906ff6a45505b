//! A temporary folder that is removed even if this process is killed.

use std::{
    io::{self, PipeWriter},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// A script that passes on what it reads, and removes the folder when the last writer has gone.
/// Being in the background must not stop it from writing to the terminal, and a closed stderr must
/// not end it early.
const CLEANER: &str = r#"trap '' TTOU; cat >&2; cat >/dev/null; rm -rf -- "$0""#;
/// Time for the cleaner to pass on what the servers logged last, and how often it is looked at.
const CLEAN_WITHIN: Duration = Duration::from_secs(2);
const CLEAN_POLL: Duration = Duration::from_millis(2);

pub(crate) struct Scratch {
    folder: TempDir,
    cleaner: Child,
    /// The cleaner's stdin, until this is dropped.
    log: Option<PipeWriter>,
}

impl Scratch {
    pub(crate) fn new(in_memory: bool) -> io::Result<Self> {
        let parent = if in_memory {
            "/dev/shm".into()
        } else {
            std::env::temp_dir()
        };
        let folder = TempDir::with_prefix_in("convoy-", parent)?;
        let (reader, log) = io::pipe()?;
        let cleaner = Command::new("/bin/sh")
            .args(["-c", CLEANER])
            .arg(folder.path())
            .env("PATH", "/usr/bin:/bin")
            .stdin(reader)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            folder,
            cleaner,
            log: Some(log),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A stderr for a child. It leads to ours, and the folder stays while any child holds one.
    pub(crate) fn log(&self) -> io::Result<PipeWriter> {
        self.log
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .try_clone()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.log = None;
        // If something still holds the pipe after the wait, the cleaner ends when that does.
        let began = Instant::now();
        while matches!(self.cleaner.try_wait(), Ok(None)) && began.elapsed() < CLEAN_WITHIN {
            thread::sleep(CLEAN_POLL);
        }
    }
}
