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

/// Passes on what it reads, and removes the folder when the last writer has gone. Being in the background must
/// not stop it from writing to the terminal, and a closed stderr must not end it early.
const JANITOR: &str = r#"trap '' TTOU; cat >&2; cat >/dev/null; rm -rf -- "$0""#;

pub(super) struct Scratch {
    folder: TempDir,
    janitor: Child,
    log: Option<PipeWriter>,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        let folder = TempDir::with_prefix("convoy-")?;
        let (reader, log) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", JANITOR])
            .arg(folder.path())
            .env("PATH", "/usr/bin:/bin");
        let janitor = command
            .stdin(reader)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            folder,
            janitor,
            log: Some(log),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A stderr for a child. It leads to ours, and the folder stays while any child holds one.
    pub(super) fn log(&self) -> io::Result<PipeWriter> {
        self.log
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .try_clone()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.log = None;
        // Time to pass on a server's last words. If something still holds the pipe, the janitor ends with that.
        let began = Instant::now();
        while matches!(self.janitor.try_wait(), Ok(None))
            && began.elapsed() < Duration::from_secs(2)
        {
            thread::sleep(Duration::from_millis(2));
        }
    }
}
