//! Many real daemons in this process, each with its own connection to the coordinator and its own data port.

use std::{
    collections::HashMap,
    fmt, io,
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use convoy_daemon::{Config, Daemon};
use convoy_scheduler::Rate;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

/// The targets under which a daemon logs each flow that it is told to send, and each report.
const TOLD: &str = "convoy_daemon::told";
const REPORTED: &str = "convoy_daemon::reported";

pub(super) fn name(host: usize) -> String {
    format!("h{host}")
}

pub(super) struct Fleet {
    log: Log,
    done: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

impl Fleet {
    /// Spreads the daemons over all cores but one, which is left to the coordinator.
    pub(super) fn start(coordinator: &str, hosts: usize, link: Rate) -> io::Result<Self> {
        let mut fleet = Self { log: Log::default(), done: CancellationToken::new(), threads: Vec::new() };
        let threads = (thread::available_parallelism().map_or(1, NonZero::get) - 1).max(1);
        for first in 0..threads {
            let runtime =
                tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build()?;
            let entered = runtime.enter();
            for host in (first..hosts).step_by(threads) {
                let mut config = Config::new(name(host), link);
                config.coordinator = coordinator.into();
                runtime.spawn(Daemon::open(config).map_err(io::Error::other)?.run(CancellationToken::new()));
            }
            drop(entered);
            let wanted = Targets::new().with_targets([(TOLD, Level::DEBUG), (REPORTED, Level::TRACE)]);
            let (log, done) = (Registry::default().with(wanted).with(fleet.log.clone()), fleet.done.clone());
            let run = move || tracing::subscriber::with_default(log, || runtime.block_on(done.cancelled()));
            fleet.threads.push(thread::Builder::new().name("daemons".into()).spawn(run)?);
        }
        Ok(fleet)
    }

    /// When each of a coflow's flows reached its sender.
    pub(super) fn told(&self, coflow: u64) -> Vec<Instant> {
        self.log.told.lock().get(&coflow).cloned().unwrap_or_default()
    }

    /// How many reports the daemons have sent.
    pub(super) fn reports(&self) -> u64 {
        self.log.reports.load(Relaxed)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.done.cancel();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[derive(Clone, Default)]
struct Log {
    told: Arc<Mutex<HashMap<u64, Vec<Instant>>>>,
    reports: Arc<AtomicU64>,
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == REPORTED {
            self.reports.fetch_add(1, Relaxed);
            return;
        }
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "coflow"
                && let Ok(coflow) = format!("{value:?}").parse()
            {
                self.told.lock().entry(coflow).or_default().push(Instant::now());
            }
        });
    }
}
