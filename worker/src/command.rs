//! Runs a user's command, carries its bytes to its peers, and ends all of its descendants with it.

mod bridge;
mod descendants;
mod spawn;

use std::{
    convert::Infallible,
    future::pending,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::ExitStatus,
};

use convoy_placement::running::Plan;
use futures_util::future::{join_all, maybe_done};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

pub use self::spawn::exec;
use self::{
    bridge::bridge,
    spawn::{socket_name, spawn},
};
use crate::{
    Daemon, link,
    orders::{Order, Orders},
    signal_code,
};

pub(crate) async fn run(
    plan: &Plan,
    words: &[String],
    daemon: &Daemon,
    orders: Orders,
) -> io::Result<i32> {
    descendants::adopt_orphans()?;
    let mut sockets = Vec::new();
    for peer in &plan.peers {
        sockets.push(link::listen(&socket_name(plan, peer))?);
    }
    let links = tokio::select! {
        links = link::connect(plan, daemon) => links?,
        () = orders.reach(Order::Stop) => return Ok(signal_code(Signal::TERM.as_raw())),
    };

    let exited = watch::Sender::new(false);
    let mut bridges = Vec::new();
    for ((peer, socket), link) in plan.peers.iter().zip(sockets).zip(links) {
        let exited = exited.subscribe();
        bridges.push(async move {
            if let Err(error) = bridge(socket, link, exited).await {
                let _ = writeln!(io::stderr(), "convoy: {}", link::name_peer(peer, error));
            }
        });
    }
    let mut bridges = pin!(maybe_done(join_all(bridges)));
    let carry = async {
        bridges.as_mut().await;
        pending::<Infallible>().await
    };
    let outcome = tokio::select! {
        outcome = supervise(plan, words, &orders) => outcome,
        never = carry => match never {},
    };
    descendants::kill_all();
    exited.send_replace(true);
    if matches!(outcome, Ok(0)) {
        // What the command wrote last must still reach its peers.
        tokio::select! {
            () = bridges => {}
            () = orders.reach(Order::Stop) => {}
        }
    }
    outcome
}

/// Starts the command, passes stops on to it as SIGTERM, and returns its exit code.
async fn supervise(plan: &Plan, words: &[String], orders: &Orders) -> io::Result<i32> {
    let mut child_exits = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let command = spawn(plan, words)?;
    let mut is_stopping = false;
    loop {
        if let Some(code) = reap(command)? {
            return Ok(code);
        }
        tokio::select! {
            _ = child_exits.recv() => continue,
            _ = terminate.recv() => {}
            () = orders.reach(Order::Stop), if !is_stopping => is_stopping = true,
            () = orders.reach(Order::Die) => return Ok(signal_code(Signal::KILL.as_raw())),
        }
        kill_process(command, Signal::TERM)?;
    }
}

/// Reaps the children that have exited. If `command` is one of them, returns its exit code.
fn reap(command: Pid) -> io::Result<Option<i32>> {
    while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
        if pid == command {
            let status = ExitStatus::from_raw(status.as_raw());
            let code = status.code().or(status.signal().map(signal_code));
            return Ok(Some(code.unwrap_or(1)));
        }
    }
    Ok(None)
}
