//! What every process needs: logs, a runtime, and a way to be stopped.

use std::io::{self, IsTerminal};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// Bounds the threads, and so the open files, that disk work uses.
const BLOCKING_THREADS: usize = 64;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Logging {
    /// What to log, such as `debug` or `convoy_daemon=debug` [default: info for servers, otherwise warn]
    #[arg(long, global = true, env = "CONVOY_LOG", value_name = "FILTER")]
    #[arg(value_parser = |filter: &str| EnvFilter::try_new(filter).map(|_| filter.to_owned()))]
    log: Option<String>,
    /// Log one JSON object to a line
    #[arg(long, global = true)]
    log_json: bool,
}

impl Logging {
    pub(crate) fn start(&self, server: bool) {
        let filter =
            EnvFilter::new(
                self.log
                    .as_deref()
                    .unwrap_or(if server { "info" } else { "warn" }),
            );
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(io::stderr)
            .log_internal_errors(false);
        if self.log_json {
            logs.json().init();
        } else {
            logs.with_target(false)
                .with_ansi(io::stderr().is_terminal())
                .init();
        }
    }
}

/// Runs `work` on one thread, which costs least and wakes soonest.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    block_on_threads(1, work)
}

pub(crate) fn block_on_threads<T>(
    threads: usize,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    // The usual soft limit of 1,024 exists for select(), which nothing here uses. Failing leaves it as it was.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    );

    let mut builder = if threads > 1 {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder
        .worker_threads(threads)
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A read of stdin cannot be interrupted, so it must not be waited for.
    runtime.shutdown_background();
    outcome
}

/// A token that SIGINT or SIGTERM cancels. A second signal ends the process at once.
pub(crate) fn stop_signal() -> io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(1);
            }
            token.cancel();
        }
    });
    Ok(stop)
}

/// Ends the process when its stdin closes, as it does however its parent dies.
pub(crate) fn exit_with_stdin() {
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
}
