//! Writes the log from a thread of its own, so that a stderr which nobody reads stops nothing.
//!
//! Unlike `tracing-appender`, it bounds bytes and not lines, tells of what it dropped in the log
//! itself, and can be flushed from anywhere, a panic included.

use std::{
    collections::VecDeque,
    io::{self, Write},
    thread,
    time::Duration,
};

use convoy_transport::web::count_dropped_log_line;
use parking_lot::{Condvar, Mutex};

/// The bytes that may wait, which is some thousands of lines.
const CAPACITY: usize = 256 << 10;
/// A flush gives up once stderr has taken no line for this long.
const STALL: Duration = Duration::from_secs(2);
/// The target of the warning that lines were dropped, which no filter hides.
pub(super) const DROPPED_TARGET: &str = "convoy::dropped_lines";

pub(crate) static STDERR: LogQueue = LogQueue {
    state: Mutex::new(State {
        lines: VecDeque::new(),
        bytes: 0,
        dropped: 0,
        stalled: false,
    }),
    queued: Condvar::new(),
    written: Condvar::new(),
};

pub(crate) struct LogQueue {
    state: Mutex<State>,
    queued: Condvar,
    written: Condvar,
}

struct State {
    lines: VecDeque<Vec<u8>>,
    /// The size of `lines`, and of the line that is being written.
    bytes: usize,
    /// Lines dropped since the log last said so.
    dropped: u64,
    /// Whether a flush has given up since the last line was written.
    stalled: bool,
}

impl State {
    fn count_dropped_line(&mut self) {
        self.dropped += 1;
        count_dropped_log_line();
    }
}

impl LogQueue {
    pub(super) fn start(&'static self) -> io::Result<()> {
        let builder = thread::Builder::new().name("log".into());
        builder.spawn(|| {
            loop {
                self.write_next()
            }
        })?;
        Ok(())
    }

    /// Queues a line, even if the queue is full.
    pub(crate) fn push(&self, line: impl Into<Vec<u8>>) {
        let line = line.into();
        let mut state = self.state.lock();
        state.bytes += line.len();
        state.lines.push_back(line);
        self.queued.notify_one();
    }

    /// Waits until every line is written, unless stderr stalls.
    pub(crate) fn flush(&self) {
        let mut state = self.state.lock();
        while state.bytes > 0 && !state.stalled {
            let wait = self.written.wait_for(&mut state, STALL);
            state.stalled = wait.timed_out();
        }
    }

    fn write_next(&self) {
        let line = self.next_line();
        let written = io::stderr().write_all(&line);
        match written {
            Ok(()) => self.report_dropped_lines(),
            Err(_) => self.state.lock().count_dropped_line(),
        }
        let mut state = self.state.lock();
        state.bytes -= line.len();
        state.stalled = false;
        self.written.notify_all();
    }

    fn next_line(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        loop {
            match state.lines.pop_front() {
                Some(line) => return line,
                None => self.queued.wait(&mut state),
            }
        }
    }

    /// Logs how many lines were dropped, once there is ample room for that line.
    fn report_dropped_lines(&self) {
        let mut state = self.state.lock();
        let has_room = state.lines.is_empty() || state.bytes < CAPACITY / 2;
        if state.dropped == 0 || !has_room {
            return;
        }
        let count = std::mem::take(&mut state.dropped);
        drop(state);
        tracing::warn!(target: DROPPED_TARGET, "dropped {count} log lines that were not read");
    }
}

/// The subscriber hands over each line in one call.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.bytes >= CAPACITY && !state.lines.is_empty() {
            state.count_dropped_line();
        } else {
            drop(state);
            self.push(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
