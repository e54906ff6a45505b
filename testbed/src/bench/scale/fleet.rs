//! Many real daemons in this process, each with its own connection to the coordinator and its own
//! data port. Where there would be too many for that, the idle ones are stand-ins.

use std::{
    io,
    thread::{self, JoinHandle},
    time::Duration,
};

use convoy_daemon::{Config, Daemon, stand_in};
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

/// The first hosts are whole daemons. The rest run a daemon's control loop, and have no data port.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) daemons: usize,
    pub(super) stand_ins: usize,
}

impl Size {
    pub(super) fn hosts(self) -> usize {
        self.daemons + self.stand_ins
    }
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
        size: Size,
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
            let own_hosts = (nth..size.hosts()).step_by(cores.len());
            let runtime = runtime::Builder::new_current_thread()
                .max_blocking_threads(1)
                .enable_all()
                .build()?;
            for host in own_hosts {
                let mut config = Config::new(host_name(host), link);
                config.coordinator = coordinator.into();
                if host < size.daemons {
                    add_daemon(config, &runtime)?;
                } else {
                    runtime.spawn(stand_in(config));
                }
            }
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

/// The daemon starts once the runtime is run.
fn add_daemon(mut config: Config, runtime: &Runtime) -> io::Result<()> {
    config.cpu.sample_interval = CPU_SAMPLE_INTERVAL;
    let _entered = runtime.enter();
    let daemon = Daemon::open(config).map_err(io::Error::other)?;
    runtime.spawn(daemon.run(CancellationToken::new()));
    Ok(())
}
