//! Runs a user's command, carries its bytes to its peers, and ends all of its descendants with it.

use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    pin::pin,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use convoy_placement::running::{Peer, Plan};
use futures_util::future::join_all;
use rustix::{
    io::Errno,
    process::{
        Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper,
        set_parent_process_death_signal, wait,
    },
};
use serde_json::json;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{
    Daemon,
    link::{self, Link},
    orders::{Order, Orders},
    signal_code,
};

/// Linux's limit on one environment variable, less room for its name.
const MAX_VARIABLE: usize = 131_000;

pub(crate) async fn run(
    plan: &Plan,
    words: &[String],
    daemon: &Daemon,
    orders: Orders,
) -> io::Result<i32> {
    // Orphans become this process's children, even those that have left its process group.
    set_child_subreaper(Some(getpid()))?;
    let sockets = plan
        .peers
        .iter()
        .map(|peer| link::listen(&socket_name(plan, peer)));
    let sockets = sockets.collect::<io::Result<Vec<_>>>()?;
    let links = tokio::select! {
        links = link::connect(plan, daemon) => links?,
        () = orders.reach(Order::Stop) => return Ok(signal_code(Signal::TERM.as_raw())),
    };
    let (ended, _) = watch::channel(false);
    let bridges = plan
        .peers
        .iter()
        .zip(sockets)
        .zip(links)
        .map(async |((peer, socket), link)| {
            if let Err(error) = bridge(socket, link, ended.subscribe()).await {
                let _ = writeln!(io::stderr(), "convoy: {}", link::blame(peer)(error));
            }
        });
    let mut bridges = pin!(futures_util::future::maybe_done(join_all(bridges)));
    let outcome = tokio::select! {
        outcome = supervise(plan, words, &orders) => outcome,
        () = async { bridges.as_mut().await; std::future::pending().await } => Ok(0),
    };
    kill_descendants();
    ended.send_replace(true);
    if matches!(outcome, Ok(0)) {
        // What the command wrote last must still reach its peers.
        tokio::select! {
            () = bridges => {}
            () = orders.reach(Order::Stop) => {}
        }
    }
    outcome
}

fn socket_name(plan: &Plan, peer: &Peer) -> String {
    format!("{}-peer-{}-{}", plan.sockets, plan.index, peer.index)
}

fn spawn(plan: &Plan, words: &[String]) -> io::Result<Pid> {
    let peers = plan.peers.iter().map(|peer| {
        let socket = format!("@{}", socket_name(plan, peer));
        json!({ "node": peer.seat.node, "worker": peer.seat.worker, "tasks": peer.tasks, "socket": socket })
    });
    let variables = [
        ("CONVOY_JOB", plan.name.clone()),
        ("CONVOY_JOB_ID", plan.job.to_string()),
        ("CONVOY_GENERATION", plan.generation.to_string()),
        ("CONVOY_NODE", plan.seat.node.clone()),
        ("CONVOY_WORKER", plan.seat.worker.to_string()),
        ("CONVOY_TASKS", json!(plan.tasks).to_string()),
        ("CONVOY_PEERS", json!(peers.collect::<Vec<_>>()).to_string()),
    ];
    if let Some((name, _)) = variables
        .iter()
        .find(|(_, value)| value.len() > MAX_VARIABLE)
    {
        return Err(io::Error::other(format!(
            "{name} would be past the limit of {MAX_VARIABLE} bytes"
        )));
    }
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("convoy")
        .args(["worker", "--"])
        .args(words)
        .envs(variables)
        .stdin(Stdio::null());
    Ok(Pid::from_child(&command.spawn()?))
}

/// Becomes the user's program, which the kernel is to kill if its keeper dies. Returns only if it cannot.
pub fn exec(program: &OsString, arguments: &[OsString]) -> io::Error {
    match set_parent_process_death_signal(Some(Signal::KILL)) {
        Ok(()) => Command::new(program).args(arguments).exec(),
        Err(error) => error.into(),
    }
}

async fn supervise(plan: &Plan, words: &[String], orders: &Orders) -> io::Result<i32> {
    let (mut deaths, mut terminate) = (
        signal(SignalKind::child())?,
        signal(SignalKind::terminate())?,
    );
    let (command, mut warned) = (spawn(plan, words)?, false);
    loop {
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid == command {
                let status = ExitStatus::from_raw(status.as_raw());
                return Ok(status
                    .code()
                    .or(status.signal().map(signal_code))
                    .unwrap_or(1));
            }
        }
        tokio::select! {
            _ = deaths.recv() => continue,
            _ = terminate.recv() => {}
            () = orders.reach(Order::Stop), if !warned => warned = true,
            () = orders.reach(Order::Die) => return Ok(signal_code(Signal::KILL.as_raw())),
        }
        kill_process(command, Signal::TERM)?;
    }
}

/// Kills children until there are none, since each death hands over its own. A child's number cannot be
/// reused before it is reaped here, so no stranger is hit.
fn kill_descendants() {
    let own = sysinfo::Pid::from_u32(std::process::id());
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let Ok(mut system) = System::new() else {
            return;
        };
        let names_only = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, names_only);
        for child in system
            .processes()
            .values()
            .filter(|process| process.parent() == Some(own))
        {
            child.kill();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Joins the command's one connection to `socket` with the link to a peer.
async fn bridge(
    socket: UnixListener,
    mut link: Link,
    mut ended: watch::Receiver<bool>,
) -> io::Result<()> {
    let connection = tokio::select! {
        connection = link::accept(&socket) => Some(connection?),
        // A connection that was made just before the end may not have been noticed yet.
        _ = ended.wait_for(|&ended| ended) => {
            tokio::time::timeout(Duration::from_millis(20), link::accept(&socket)).await.ok().transpose()?
        }
    };
    drop(socket);
    let (from_command, to_command) = connection.map(tokio::net::UnixStream::into_split).unzip();
    let send = async {
        if let Some(mut from_command) = from_command {
            match copy(&mut from_command, &mut link.writer).await {
                // The command closed with bytes unread, after all that it wrote.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                outcome => drop(outcome?),
            }
        }
        link.writer.shutdown().await
    };
    let receive = async {
        if let Some(mut to_command) = to_command {
            match copy(&mut link.reader, &mut to_command).await {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                outcome => return outcome.map(drop),
            }
        }
        copy(&mut link.reader, &mut sink()).await.map(drop)
    };
    tokio::try_join!(send, receive).map(drop)
}
