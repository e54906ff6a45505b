//! Starts a user's command, with the variables that tell it of its job.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use convoy_placement::running::{Peer, Plan};
use rustix::process::{
    Pid, Resource, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};
use serde_json::{Value, json};

/// Linux's limit on one environment variable, less room for its name.
const MAX_VARIABLE: usize = 131_000;
/// Set by the daemon to the limit on open files that it had before it raised its own.
const FILE_LIMIT: &str = "CONVOY_FILE_LIMIT";

/// The abstract socket on which the command reaches `peer`.
pub(super) fn socket_name(plan: &Plan, peer: &Peer) -> String {
    format!("{}-peer-{}-{}", plan.sockets, plan.index, peer.index)
}

/// Starts this program again, to call [`exec`]: safe code cannot run between a fork and an exec.
pub(super) fn spawn(plan: &Plan, words: &[String]) -> io::Result<Pid> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("convoy").args(["worker", "--"]).args(words);
    for (name, value) in variables(plan) {
        if value.len() > MAX_VARIABLE {
            let cause = format!("{name} would be past the limit of {MAX_VARIABLE} bytes");
            return Err(io::Error::other(cause));
        }
        command.env(name, value);
    }
    let child = command.stdin(Stdio::null()).spawn()?;
    Ok(Pid::from_child(&child))
}

fn variables(plan: &Plan) -> [(&'static str, String); 7] {
    let describe = |peer: &Peer| {
        json!({
            "node": peer.seat.node,
            "worker": peer.seat.worker,
            "tasks": peer.tasks,
            "socket": format!("@{}", socket_name(plan, peer)),
        })
    };
    let peers: Value = plan.peers.iter().map(describe).collect();
    [
        ("CONVOY_JOB", plan.name.clone()),
        ("CONVOY_JOB_ID", plan.job.to_string()),
        ("CONVOY_GENERATION", plan.generation.to_string()),
        ("CONVOY_NODE", plan.seat.node.clone()),
        ("CONVOY_WORKER", plan.seat.worker.to_string()),
        ("CONVOY_TASKS", json!(plan.tasks).to_string()),
        ("CONVOY_PEERS", peers.to_string()),
    ]
}

/// Becomes the user's program, which the kernel is to kill if its parent dies. Returns only if it
/// cannot.
pub fn exec(program: &OsString, arguments: &[OsString]) -> io::Error {
    if let Err(error) = set_parent_process_death_signal(Some(Signal::KILL)) {
        return error.into();
    }
    restore_file_limit();
    Command::new(program)
        .args(arguments)
        .env_remove(FILE_LIMIT)
        .exec()
}

/// Undoes Convoy's raising of the limit, under which a program that calls select() can crash.
fn restore_file_limit() {
    let Some(limit) = env::var(FILE_LIMIT).ok().and_then(|text| text.parse().ok()) else {
        return;
    };
    let mut limits = getrlimit(Resource::Nofile);
    limits.current = Some(limit);
    // This fails only if the hard limit has since been set lower still.
    let _ = setrlimit(Resource::Nofile, limits);
}
