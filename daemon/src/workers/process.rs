//! One worker's process, from its start to its exit.

use std::{
    convert::Infallible,
    future::pending,
    io,
    net::SocketAddr,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use convoy_proto::v1::{WorkerOrder, worker_order::Step};
use futures_util::future::{join, maybe_done};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, Command},
    sync::watch,
    time::{sleep, timeout},
};

use super::{output, table::Table};

/// How long a worker has to exit once told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// How long it then has to end its descendants, before its process group is killed.
const KILL_GRACE: Duration = Duration::from_secs(2);
/// How long the last output of a worker that has exited may take to arrive.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);

/// What a host's workers may do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WorkerConfig {
    /// Run users' own commands, as the daemon's user.
    pub allow_exec: bool,
    /// The folder of the daemon's certificates, with which workers attach to their streams.
    pub tls: Option<PathBuf>,
    /// The soft limit on open files for users' commands. By default it is the hard limit.
    pub file_limit: Option<u64>,
}

/// The command that starts a worker, in a process group of its own.
pub(super) fn command(
    config: &WorkerConfig,
    root: Option<&Path>,
    data_port: SocketAddr,
) -> Command {
    // This path names the daemon's own program even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("convoy");
    command.args(["worker", "--daemon", &data_port.to_string()]);
    if config.allow_exec {
        command.arg("--allow-exec");
    }
    if let Some(folder) = &config.tls {
        command.arg("--tls").arg(folder);
    }
    if let Some(folder) = root {
        command.arg("--root").arg(folder);
    }
    if let Some(limit) = config.file_limit {
        command.env("CONVOY_FILE_LIMIT", limit.to_string());
    }
    command.env_remove("NOTIFY_SOCKET").env_remove("CONVOY_TLS");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    command
}

/// Runs a worker, and records how it ended.
pub(super) async fn supervise(
    table: Arc<Table>,
    command: Command,
    order: WorkerOrder,
    steps: watch::Receiver<Step>,
) {
    let id = order.id;
    match run(&table, command, order, steps).await {
        Ok(status) => table.set_exit(id, describe(status), status.code()),
        Err(error) => table.set_exit(id, format!("could not start: {error}"), None),
    }
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exit status {code}"),
        None => format!("killed by signal {}", status.signal().unwrap_or(0)),
    }
}

async fn run(
    table: &Table,
    mut command: Command,
    order: WorkerOrder,
    steps: watch::Receiver<Step>,
) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    let group = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
    table.set_pid(order.id, child.id());

    let stdout = output::read(table, order.id, child.stdout.take());
    let stderr = output::read(table, order.id, child.stderr.take());
    let mut output = pin!(maybe_done(join(stdout, stderr)));
    let stdin = child.stdin.take();
    let control = async {
        if let Some(stdin) = stdin {
            // A worker that no longer reads has exited, and its status says why.
            let _ = relay_orders(stdin, order.plan, steps).await;
        }
        sleep(KILL_GRACE).await;
        kill_group(group);
    };
    let attend = async {
        join(control, output.as_mut()).await;
        pending::<Infallible>().await
    };
    let status = tokio::select! {
        status = child.wait() => status?,
        never = attend => match never {},
    };
    if status.code().is_none() {
        // It had no chance to end its children.
        kill_group(group);
    }
    let _ = timeout(OUTPUT_GRACE, output).await;
    Ok(status)
}

fn kill_group(group: Option<Pid>) {
    if let Some(group) = group {
        // The group may be empty by now.
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// Passes the plan and the orders on. Returning closes `stdin`, which tells the worker to die at
/// once.
async fn relay_orders(
    mut stdin: ChildStdin,
    plan: String,
    steps: watch::Receiver<Step>,
) -> io::Result<()> {
    let write = async {
        stdin.write_all((plan + "\n").as_bytes()).await?;
        reach(&steps, Step::Drain).await?;
        stdin.write_all(b"drain\n").await?;
        reach(&steps, Step::Stop).await?;
        stdin.write_all(b"stop\n").await?;
        reach(&steps, Step::Forget).await
    };
    let grace = async {
        reach(&steps, Step::Stop).await?;
        sleep(STOP_GRACE).await;
        Ok(())
    };
    tokio::select! {
        outcome = write => outcome,
        outcome = grace => outcome,
    }
}

/// Waits until the worker is ordered to `step` or beyond. Fails if it is forgotten first.
async fn reach(steps: &watch::Receiver<Step>, step: Step) -> io::Result<()> {
    let mut steps = steps.clone();
    let reached = steps.wait_for(|&current| current >= step).await;
    reached.map(drop).map_err(io::Error::other)
}
