//! Many real daemons in this process, each with its own connection to the coordinator and its own
//! data port.

use std::{
    io,
    thread::{self, JoinHandle},
    time::Duration,
};

use convoy_daemon::{Config, Daemon};
use convoy_scheduler::Rate;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::{self, Runtime};
use tokio_util::sync::CancellationToken;

use super::events::Events;

/// Seldom, since all would be reading the counters of the same machine on the cores that they
/// share.
const CPU_SAMPLE_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn host_name(host: usize) -> String {
    format!("h{host}")
}

/// Where the daemons run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cores {
    /// One is left to the coordinator.
    AllButOne,
    /// The coordinator must compete. Daemons cost more than it does, so on few cores nothing else
    /// overloads it.
    All,
}

impl Cores {
    fn list(self) -> io::Result<Vec<usize>> {
        let allowed = sched_getaffinity(None)?;
        let mut cores: Vec<usize> = (0..CpuSet::MAX_CPU)
            .filter(|&core| allowed.is_set(core))
            .collect();
        if self == Self::AllButOne && cores.len() > 1 {
            cores.remove(0);
        }
        Ok(cores)
    }
}

pub(super) struct Fleet {
    pub(super) events: Events,
    stop: CancellationToken,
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
            events: Events::default(),
            stop: CancellationToken::new(),
            threads: Vec::new(),
        };
        let cores = cores.list()?;
        for (nth, &core) in cores.iter().enumerate() {
            let own_hosts = (nth..hosts).step_by(cores.len());
            let runtime = runtime_with(own_hosts.map(|host| config(host, link, coordinator)))?;
            fleet.run_on(core, runtime)?;
        }
        Ok(fleet)
    }

    fn run_on(&mut self, core: usize, runtime: Runtime) -> io::Result<()> {
        let subscriber = self.events.subscriber();
        let stop = self.stop.clone();
        let run = move || {
            let mut only = CpuSet::new();
            only.set(core);
            // If this fails, the kernel chooses the core.
            let _ = sched_setaffinity(None, &only);
            tracing::subscriber::with_default(subscriber, || runtime.block_on(stop.cancelled()));
        };
        let thread = thread::Builder::new().name("daemons".into()).spawn(run)?;
        self.threads.push(thread);
        Ok(())
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.stop.cancel();
        for thread in self.threads.drain(..) {
            // A thread that panicked has already said so.
            let _ = thread.join();
        }
    }
}

fn config(host: usize, link: Rate, coordinator: &str) -> Config {
    let mut config = Config::new(host_name(host), link);
    config.coordinator = coordinator.into();
    config.cpu.sample_interval = CPU_SAMPLE_INTERVAL;
    config
}

/// A runtime for one thread, with daemons that start once it is run.
fn runtime_with(daemons: impl Iterator<Item = Config>) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .enable_all()
        .build()?;
    let entered = runtime.enter();
    for config in daemons {
        let daemon = Daemon::open(config).map_err(io::Error::other)?;
        runtime.spawn(daemon.run(CancellationToken::new()));
    }
    drop(entered);
    Ok(runtime)
}
