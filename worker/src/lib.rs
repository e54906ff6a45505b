//! The process that a Convoy daemon starts for each worker of a job.
//!
//! Its standard input brings its plan in JSON and then orders, each on a line. The daemon holds the
//! other end, so the input closes however the daemon dies, and the worker ends with it.

mod command;
mod link;
mod orders;
mod pi;
mod streams;

use std::{io, path::Path};

use convoy_placement::running::{Launch, Program};
use convoy_transport::security::Security;
use rustix::process::{Signal, set_parent_process_death_signal};

pub use self::command::exec;
use self::orders::Orders;

const SIGNAL_CODE_BASE: i32 = 128;

/// The daemon of the worker's own host.
pub struct Daemon {
    /// Its data port.
    pub address: String,
    pub security: Security,
}

/// Reads a plan from standard input and carries it out. `daemon` is given the host's name.
///
/// Returns the exit code that the process should end with.
pub async fn run(
    allow_exec: bool,
    daemon: impl FnOnce(&str) -> io::Result<Daemon>,
) -> io::Result<i32> {
    run_in(None, allow_exec, daemon).await
}

/// Like [`run`], with the daemon's root for a word count's files.
#[doc(hidden)]
pub async fn run_in(
    root: Option<&Path>,
    allow_exec: bool,
    daemon: impl FnOnce(&str) -> io::Result<Daemon>,
) -> io::Result<i32> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let Launch { plan, word_count } = serde_json::from_str(&line)?;
    let orders = Orders::follow();
    if !matches!(plan.program, Program::Command(_)) {
        // With no children to end first, it can be killed even while it is frozen.
        set_parent_process_death_signal(Some(Signal::KILL))?;
    }
    match &plan.program {
        Program::Pi(terms) => pi::run(*terms, orders).await,
        Program::Command(_) if !allow_exec => Err(io::Error::other(
            "the daemon was started without --allow-exec",
        )),
        Program::Command(words) => {
            command::run(&plan, words, &daemon(&plan.seat.node)?, orders).await
        }
        Program::Streams(wiring) => {
            let tasks = match &word_count {
                Some(word_count) => streams::word_count(&plan, wiring, word_count, root)?,
                None => streams::synthetic(wiring),
            };
            streams::run(&plan, wiring, tasks, &daemon(&plan.seat.node)?, orders).await
        }
    }
}

/// The exit code with which shells report a death by `signal`.
fn signal_code(signal: i32) -> i32 {
    SIGNAL_CODE_BASE + signal
}
