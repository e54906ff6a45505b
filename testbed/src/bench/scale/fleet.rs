//! Many real daemons in this process, each with its own connection to the coordinator and its own data port.

use std::{
    collections::HashMap,
    fmt, io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use convoy_daemon::{Config, Daemon};
use convoy_scheduler::Rate;
use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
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

/// Where the daemons run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cores {
    /// One is left to the coordinator.
    AllButOne,
    /// The coordinator must compete. Daemons cost more than it does, so on few cores nothing else overloads it.
    All,
}

pub(super) struct Fleet {
    log: Log,
    done: CancellationToken,
    threads: Vec<JoinHandle<()>>,
}

impl Fleet {
    /// Spreads the daemons over the cores, a thread on each.
    pub(super) fn start(
        coordinator: &str,
        hosts: usize,
        link: Rate,
        cores: Cores,
    ) -> io::Result<Self> {
        let mut fleet = Self {
            log: Log::default(),
            done: CancellationToken::new(),
            threads: Vec::new(),
        };
        let allowed = sched_getaffinity(None)?;
        let spared = usize::from(cores == Cores::AllButOne && allowed.count() > 1);
        let cores: Vec<_> = (0..CpuSet::MAX_CPU)
            .filter(|&core| allowed.is_set(core))
            .skip(spared)
            .collect();
        for (first, &core) in cores.iter().enumerate() {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .max_blocking_threads(1)
                .enable_all()
                .build()?;
            let entered = runtime.enter();
            for host in (first..hosts).step_by(cores.len()) {
                let mut config = Config::new(name(host), link);
                config.coordinator = coordinator.into();
                // All would be reading the counters of the same machine, on the cores that they share.
                config.cpu.sample_interval = Duration::from_secs(60);
                runtime.spawn(
                    Daemon::open(config)
                        .map_err(io::Error::other)?
                        .run(CancellationToken::new()),
                );
            }
            drop(entered);
            let wanted =
                Targets::new().with_targets([(TOLD, Level::DEBUG), (REPORTED, Level::TRACE)]);
            let (log, done) = (
                Registry::default().with(wanted).with(fleet.log.clone()),
                fleet.done.clone(),
            );
            let run = move || {
                let mut only = CpuSet::new();
                only.set(core);
                // If this fails, the kernel chooses the core.
                let _ = sched_setaffinity(None, &only);
                tracing::subscriber::with_default(log, || runtime.block_on(done.cancelled()));
            };
            fleet
                .threads
                .push(thread::Builder::new().name("daemons".into()).spawn(run)?);
        }
        Ok(fleet)
    }

    /// When each of a coflow's flows reached its sender.
    pub(super) fn told(&self, coflow: u64) -> Vec<Instant> {
        self.log
            .told
            .lock()
            .get(&coflow)
            .cloned()
            .unwrap_or_default()
    }

    /// How many reports the daemons have sent.
    pub(super) fn reports(&self) -> u64 {
        self.log.reports.load(Relaxed)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.done.cancel();
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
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
                self.told
                    .lock()
                    .entry(coflow)
                    .or_default()
                    .push(Instant::now());
            }
        });
    }
}
