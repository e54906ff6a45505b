//! Child processes that do not outlive this one.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// How long a child has to stop by itself, and how often it is looked at.
const STOP_WITHIN: Duration = Duration::from_secs(15);
const STOP_POLL: Duration = Duration::from_millis(2);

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

    /// Sends SIGTERM, and waits for some time before it is killed.
    pub(crate) fn stop(mut self) {
        if self.has_ended() {
            return;
        }
        // This fails only if it has just gone.
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let began = Instant::now();
        while !self.has_ended() && began.elapsed() < STOP_WITHIN {
            thread::sleep(STOP_POLL);
        }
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

/// A child whose own children are killed with it.
pub(crate) struct Family(pub(crate) Process);

impl Drop for Family {
    fn drop(&mut self) {
        // This fails only if they have all gone.
        let _ = kill_process_group(Pid::from_child(&self.0.0), Signal::KILL);
    }
}

/// A process's id, as system calls take it.
pub(crate) fn to_pid(id: u32) -> io::Result<Pid> {
    Pid::from_raw(id.cast_signed()).ok_or(io::ErrorKind::NotFound.into())
}
