//! Child processes that do not outlive this one.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::Pid;

/// A child that is killed when this is dropped. Its stdin is a pipe that closes however this
/// process dies, which the child must take as the order to exit.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        // In a group of its own it misses the terminal's Ctrl-C, so this process decides the order
        // of stopping.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Waits for the first line that it prints, which is empty if it ends without one.
    pub(crate) fn first_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if let Some(stdout) = &mut self.0.stdout {
            BufReader::new(stdout).read_line(&mut line)?;
        }
        Ok(line.trim().to_owned())
    }

    /// Waits for a `convoy` server to say where it listens. `None` if it ends without doing so.
    pub(crate) fn listening_address(&mut self) -> io::Result<Option<String>> {
        let line = self.first_line()?;
        Ok(line.strip_prefix("listening on ").map(String::from))
    }

    /// Writes a line to its stdin.
    pub(crate) fn write_line(&mut self, line: &str) -> io::Result<()> {
        let stdin = self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        writeln!(stdin, "{line}")
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A process's id, as system calls take it.
pub(crate) fn to_pid(id: u32) -> io::Result<Pid> {
    Pid::from_raw(id.cast_signed()).ok_or(io::ErrorKind::NotFound.into())
}
