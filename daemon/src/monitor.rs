//! Samples the host's CPU, and tells the coordinator.

mod cgroup;
#[cfg(test)]
mod fixtures;
mod probe;
mod run_queue;
mod system;
mod window;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use convoy_placement::check_resources;
use convoy_proto::v1::{HostLoad, daemon_loads_client::DaemonLoadsClient};
use convoy_scheduler::Bytes;
use convoy_transport::describe;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_stream::wrappers::WatchStream;
use tonic::{Status, transport::Channel};

use self::{
    probe::{Probe, Sample},
    run_queue::Watch,
    system::System,
    window::Window,
};

/// The pause after a call that ended while its connection lasted.
const RETRY: Duration = Duration::from_secs(5);
/// More than any host has, and so a mistake.
const MAX_CORES: f64 = 100_000.0;
const BYTES_PER_MEGABYTE: f64 = 1e6;
/// The kernel counts in ticks of 10 ms, and usually enforces a quota over 100 ms.
const SAMPLE_INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(60);

/// What a host offers to jobs, and how it is watched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cpu {
    /// The cores to report, in place of those measured.
    pub cores: Option<f64>,
    /// The most workers that it runs at once.
    pub slots: Option<u32>,
    pub sample_interval: Duration,
    /// The memory to offer, in place of all that the host or its cgroup has.
    pub memory: Option<Bytes>,
    /// How much to offer of each named resource, such as `gpu`.
    pub resources: BTreeMap<String, f64>,
}

impl Default for Cpu {
    fn default() -> Self {
        Self {
            cores: None,
            slots: None,
            sample_interval: Duration::from_secs(1),
            memory: None,
            resources: BTreeMap::new(),
        }
    }
}

impl Cpu {
    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(cores) = self.cores
            && !(cores > 0.0 && cores <= MAX_CORES)
        {
            return Err(format!(
                "--cores must be above 0 and at most {MAX_CORES}, not {cores}"
            ));
        }
        if !SAMPLE_INTERVALS.contains(&self.sample_interval) {
            return Err("--sample-interval must be from 100ms to 60s".into());
        }
        let memory = self.memory.map(megabytes);
        check_resources(memory, &self.resources, &"this host").map_err(|error| error.to_string())
    }
}

fn megabytes(bytes: Bytes) -> f64 {
    bytes.0 as f64 / BYTES_PER_MEGABYTE
}

/// The window is kept here, so a coordinator that restarts has all of it again at once.
pub(crate) struct Monitor {
    load: watch::Sender<HostLoad>,
    cpu: Cpu,
    probe: Probe,
}

impl Monitor {
    pub(crate) fn new(host: &str, cpu: &Cpu) -> Self {
        let probe = Probe::new(System::at("/"));
        let load = HostLoad {
            name: host.to_owned(),
            cores: cpu.cores.unwrap_or(probe.cores()),
            ghz: probe.ghz(),
            slots: cpu.slots,
            memory: cpu.memory.or_else(|| probe.memory()).map(megabytes),
            resources: cpu.resources.clone().into_iter().collect(),
            ..HostLoad::default()
        };
        Self {
            load: watch::Sender::new(load),
            cpu: cpu.clone(),
            probe,
        }
    }

    /// Runs with or without a coordinator.
    pub(crate) async fn sample(&self) -> Infallible {
        tokio::select! {
            never = self.sample_use() => never,
            never = self.watch_run_queue() => never,
        }
    }

    async fn watch_run_queue(&self) -> Infallible {
        let mut watch = Watch::default();
        loop {
            if !watch.is_worthwhile(&self.load.borrow(), Instant::now()) {
                self.load
                    .send_if_modified(|load| load.run_queue.take().is_some());
                sleep(self.cpu.sample_interval).await;
                continue;
            }
            let probe = self.probe.clone();
            let began = Instant::now();
            let threads = spawn_blocking(move || probe.runnable_threads()).await;
            match threads.ok().flatten() {
                Some(threads) => {
                    let add = |load: &mut HostLoad| watch.add(load, threads, began);
                    self.load.send_if_modified(add);
                    sleep(run_queue::pause_after(began.elapsed())).await;
                }
                None => sleep(self.cpu.sample_interval).await,
            }
        }
    }

    async fn sample_use(&self) -> Infallible {
        let mut probe = self.probe.clone();
        let mut window = Window::default();
        loop {
            sleep(self.cpu.sample_interval).await;
            // On a large machine /proc can take milliseconds, which paced flows must not wait for.
            let mut next = probe.clone();
            let task = spawn_blocking(move || {
                let sample = next.sample(Instant::now());
                (next, sample)
            });
            let (next, sample) = match task.await {
                Ok(outcome) => outcome,
                Err(error) => {
                    tracing::warn!("cannot sample the CPU, so this host's rank is stale: {error}");
                    continue;
                }
            };
            probe = next;
            let cores = self.cpu.cores.unwrap_or(probe.cores());
            self.load.send_if_modified(|load| {
                let is_resized = load.cores != cores;
                load.cores = cores;
                let is_due = match sample {
                    Some(sample) => window.add(load, sample),
                    None => false,
                };
                is_due || is_resized
            });
        }
    }

    /// Like [`Self::sample`] on a host whose load never changes.
    pub(crate) async fn pretend(&self) -> Infallible {
        let steady = Sample {
            utilization: 0.0,
            background: 0.0,
            workers: 0.0,
        };
        let mut window = Window::default();
        loop {
            sleep(self.cpu.sample_interval).await;
            self.load.send_if_modified(|load| window.add(load, steady));
        }
    }

    /// Reports over a session's connection, for as long as it is polled.
    pub(crate) async fn report(&self, channel: Channel) -> Infallible {
        loop {
            if let Err(status) = self.stream_loads(channel.clone()).await {
                tracing::debug!("cannot report the CPU load: {}", describe(&status));
            }
            sleep(RETRY).await;
        }
    }

    /// Sends each change of the load, until the coordinator ends the call.
    async fn stream_loads(&self, channel: Channel) -> Result<(), Status> {
        let loads = WatchStream::new(self.load.subscribe());
        let response = DaemonLoadsClient::new(channel).report(loads).await?;
        response.into_inner().message().await?;
        Ok(())
    }
}
