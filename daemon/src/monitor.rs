//! Samples the host's CPU, and tells the coordinator.

mod cgroup;
#[cfg(test)]
mod fixtures;
mod probe;
mod system;

use std::{convert::Infallible, time::Duration};

use convoy_proto::v1::{HostLoad, daemon_loads_client::DaemonLoadsClient};
use convoy_transport::describe;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_stream::wrappers::WatchStream;
use tonic::transport::Channel;

use self::{
    probe::{Probe, Sample},
    system::System,
};
use crate::Config;

/// Samples kept.
const WINDOW: usize = 30;
/// The coordinator hears of every so many samples...
const BATCH: usize = 5;
/// ...and at once of a move of this many points from what it last heard.
const SHARP_CHANGE: f32 = 20.0;
const RETRY: Duration = Duration::from_secs(5);
const MAX_CORES: f64 = 100_000.0;

/// What a host offers to jobs, and how it is watched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cpu {
    /// The cores to report, in place of those measured.
    pub cores: Option<f64>,
    /// The most workers that it runs at once.
    pub slots: Option<u32>,
    pub sample_interval: Duration,
}

impl Default for Cpu {
    fn default() -> Self {
        Self {
            cores: None,
            slots: None,
            sample_interval: Duration::from_secs(1),
        }
    }
}

impl Cpu {
    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(cores) = self
            .cores
            .filter(|cores| !(*cores > 0.0 && *cores <= MAX_CORES))
        {
            return Err(format!(
                "--cores must be above 0 and at most {MAX_CORES}, not {cores}"
            ));
        }
        // The kernel counts in ticks of 10 ms, and usually enforces a quota over 100 ms.
        if !(Duration::from_millis(100)..=Duration::from_secs(60)).contains(&self.sample_interval) {
            return Err("--sample-interval must be from 100ms to 60s".into());
        }
        Ok(())
    }
}

/// The window is kept here, so a coordinator that restarts has all of it again at once.
pub(crate) struct Monitor {
    load: watch::Sender<HostLoad>,
    cpu: Cpu,
    probe: Probe,
}

impl Monitor {
    pub(crate) fn new(config: &Config) -> Self {
        let probe = Probe::new(System::at("/"));
        let load = HostLoad {
            name: config.name.clone(),
            cores: config.cpu.cores.unwrap_or(probe.cores()),
            ghz: probe.ghz(),
            slots: config.cpu.slots,
            ..HostLoad::default()
        };
        Self {
            load: watch::Sender::new(load),
            cpu: config.cpu.clone(),
            probe,
        }
    }

    /// Runs with or without a coordinator.
    pub(crate) async fn sample(&self) -> Infallible {
        let (mut probe, mut news) = (self.probe.clone(), News::default());
        loop {
            sleep(self.cpu.sample_interval).await;
            // On a large machine /proc can take milliseconds, which paced flows must not wait for.
            let Ok((moved, sample)) = spawn_blocking(move || {
                let sample = probe.sample(std::time::Instant::now());
                (probe, sample)
            })
            .await
            else {
                return std::future::pending().await;
            };
            probe = moved;
            self.load.send_if_modified(|load| {
                let cores = self.cpu.cores.unwrap_or(probe.cores());
                let resized = std::mem::replace(&mut load.cores, cores) != cores;
                sample.is_some_and(|sample| news.add(load, sample)) || resized
            });
        }
    }

    /// Reports over a session's connection, for as long as it is polled.
    pub(crate) async fn report(&self, channel: Channel) -> Infallible {
        let mut client = DaemonLoadsClient::new(channel);
        loop {
            let outcome = match client.report(WatchStream::new(self.load.subscribe())).await {
                Ok(answers) => answers.into_inner().message().await.map(drop),
                Err(status) => Err(status),
            };
            if let Err(status) = outcome {
                tracing::debug!("cannot report the CPU load: {}", describe(&status));
            }
            sleep(RETRY).await;
        }
    }
}

/// Decides when the window is worth a message.
#[derive(Default)]
struct News {
    unsent: usize,
    told: Option<Sample>,
}

impl News {
    fn add(&mut self, load: &mut HostLoad, sample: Sample) -> bool {
        for (window, percent) in [
            (&mut load.utilization, sample.utilization),
            (&mut load.background, sample.background),
        ] {
            window.push(percent);
            window.drain(..window.len().saturating_sub(WINDOW));
        }
        load.workers = sample.workers;
        self.unsent += 1;
        let moved = |told: Sample| {
            (told.utilization - sample.utilization)
                .abs()
                .max((told.background - sample.background).abs())
        };
        let due = self.unsent >= BATCH || self.told.is_none_or(|told| moved(told) >= SHARP_CHANGE);
        if due {
            *self = Self {
                unsent: 0,
                told: Some(sample),
            };
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_samples_go_in_batches_and_a_sharp_change_at_once() {
        let (mut news, mut load) = (News::default(), HostLoad::default());
        let mut add = |percent| {
            news.add(
                &mut load,
                Sample {
                    utilization: percent,
                    background: percent,
                    workers: 0.0,
                },
            )
        };
        let sent = [3.0, 4.0, 9.0, 2.0, 3.0, 3.0, 80.0, 75.0].map(&mut add);
        assert_eq!(sent, [true, false, false, false, false, true, true, false]);
        for percent in 0..100 {
            add(percent as f32);
        }
        assert_eq!(
            (load.utilization.len(), load.utilization[0]),
            (WINDOW, 70.0)
        );
    }
}
