//! One worker's process, from its start to its exit.

use std::{
    io,
    net::SocketAddr,
    os::unix::process::ExitStatusExt,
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

use super::{Workers, output};

/// How long a worker has to exit once told to stop.
const GRACE: Duration = Duration::from_secs(5);
/// How long it then has to end its descendants, and how long its last output has to arrive.
const LAST_CALL: Duration = Duration::from_secs(2);

pub(super) async fn supervise(
    workers: Arc<Workers>,
    order: WorkerOrder,
    data: SocketAddr,
    steps: watch::Receiver<Step>,
) {
    let id = order.id;
    let outcome = run(&workers, order, data, steps).await;
    let code = outcome.as_ref().ok().and_then(ExitStatus::code);
    let text = match (outcome, code) {
        (Ok(_), Some(code)) => format!("exit status {code}"),
        (Ok(status), None) => format!("killed by signal {}", status.signal().unwrap_or(0)),
        (Err(error), _) => format!("could not start: {error}"),
    };
    workers.change(id, |held| {
        (held.update.exit, held.update.exit_code) = (text, code)
    });
    workers.urgent.notify_one();
}

async fn run(
    workers: &Workers,
    order: WorkerOrder,
    data: SocketAddr,
    steps: watch::Receiver<Step>,
) -> io::Result<ExitStatus> {
    // This path names the daemon's own program even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("convoy")
        .args(["worker", "--daemon", &data.to_string()]);
    command.args(workers.config.allow_exec.then_some("--allow-exec"));
    command.env_remove("NOTIFY_SOCKET").env_remove("CONVOY_TLS");
    if let Some(folder) = &workers.config.tls {
        command.arg("--tls").arg(folder);
    }
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    let (id, mut child) = (order.id, command.spawn()?);
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    let kill_group = || group.map(|group| kill_process_group(group, Signal::KILL));
    workers.change(id, |held| held.update.pid = child.id());

    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let mut output = pin!(maybe_done(join(
        output::read(workers, id, stdout),
        output::read(workers, id, stderr)
    )));
    let command = async {
        if let Some(stdin) = stdin {
            // A worker that no longer reads has exited, and its status says why.
            let _ = relay(stdin, order.plan, steps).await;
        }
        sleep(LAST_CALL).await;
        kill_group();
    };
    let status = tokio::select! {
        status = child.wait() => status?,
        _ = async { tokio::join!(command, output.as_mut(), std::future::pending::<()>()) } => child.wait().await?,
    };
    if status.code().is_none() {
        // It had no chance to end its children.
        kill_group();
    }
    let _ = timeout(LAST_CALL, output).await;
    Ok(status)
}

/// Passes the plan and the orders on. Returning closes `stdin`, which tells the worker to die at once.
async fn relay(
    mut stdin: ChildStdin,
    plan: String,
    steps: watch::Receiver<Step>,
) -> io::Result<()> {
    let reach = async |step| {
        steps
            .clone()
            .wait_for(|&current| current >= step)
            .await
            .map(drop)
            .map_err(io::Error::other)
    };
    let write = async {
        stdin.write_all((plan + "\n").as_bytes()).await?;
        for (step, word) in [(Step::Drain, "drain\n"), (Step::Stop, "stop\n")] {
            reach(step).await?;
            stdin.write_all(word.as_bytes()).await?;
        }
        reach(Step::Forget).await
    };
    let grace = async {
        reach(Step::Stop).await?;
        sleep(GRACE).await;
        Ok(())
    };
    tokio::select! {
        outcome = write => outcome,
        outcome = grace => outcome,
    }
}
