//! What every process needs: logs, a runtime, and ways to be stopped.

pub(crate) mod file_limit;
mod log;
mod log_queue;
mod panic;

use std::{io, net::SocketAddr, sync::mpsc, thread, time::Duration};

use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{log::Logging, log_queue::STDERR, panic::abort_on_panic};
use crate::output;

/// Bounds the threads, and so the open files, that disk work uses.
const BLOCKING_THREADS: usize = 64;
/// How long a server waits to have printed its address before it goes on regardless.
const PRINT_WAIT: Duration = Duration::from_millis(250);

/// Runs `work` on one thread, which costs least and wakes soonest.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    block_on_threads(1, work)
}

pub(crate) fn block_on_threads<T>(
    threads: usize,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    file_limit::raise();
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

/// Prints where a server listens. The server carries on if stdout is closed or full.
pub(crate) fn print_listening(address: SocketAddr) {
    let (done, printed) = mpsc::channel();
    thread::spawn(move || {
        let _ = output::line(format_args!("listening on {address}"));
        let _ = done.send(());
    });
    let _ = printed.recv_timeout(PRINT_WAIT);
}

/// Ends the process once its last log lines are written, which `std::process::exit` would lose.
pub(crate) fn exit(code: i32) -> ! {
    STDERR.flush();
    std::process::exit(code)
}

/// A token that SIGINT or SIGTERM cancels. A second signal ends the process at once.
pub(crate) fn stop_signal() -> io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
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
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        exit(0);
    });
}
