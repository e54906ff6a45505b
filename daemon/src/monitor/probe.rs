//! Turns two readings of the kernel's counters into a sample.

use std::time::Instant;

use super::{
    cgroup::{Hierarchies, Quota},
    system::{Processors, System},
};

/// For a host whose /proc cannot be read.
const DEFAULT_CORES: f64 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sample {
    /// Percent.
    pub(super) utilization: f32,
    /// The same, had the daemon's workers not run.
    pub(super) background: f32,
    /// Cores.
    pub(super) workers: f64,
}

#[derive(Clone)]
pub(super) struct Probe {
    system: System,
    hierarchies: Hierarchies,
    last: Reading,
}

/// Limits are read each time, since a container can be resized and a process moved.
#[derive(Clone)]
struct Reading {
    time: Instant,
    processors: Option<Processors>,
    /// Only those tighter than the processors.
    quotas: Vec<Quota>,
    workers: f64,
}

impl Reading {
    fn take(system: &System, hierarchies: &Hierarchies, time: Instant) -> Self {
        let (processors, mut quotas) = (system.processors(), hierarchies.quotas(system));
        quotas.retain(|quota| processors.is_none_or(|all| quota.cores <= all.count as f64));
        Self {
            time,
            processors,
            quotas,
            workers: system.descendants_time(),
        }
    }

    /// The size of each limit and how much of it was used since `earlier`, in cores.
    fn limits(&self, earlier: &Self, seconds: f64) -> Option<Vec<(f64, f64)>> {
        if self.quotas.is_empty() {
            let (now, then) = self
                .processors
                .zip(earlier.processors)
                .filter(|(a, b)| a.count == b.count)?;
            let (cores, busy, idle) =
                (now.count as f64, now.busy - then.busy, now.idle - then.idle);
            return (busy + idle > 0.0).then(|| vec![(cores, cores * busy / (busy + idle))]);
        }
        let limit = |now: &Quota| {
            let then = earlier
                .quotas
                .iter()
                .find(|then| then.folder == now.folder)?;
            let used = now.used? - then.used?;
            (used >= 0.0).then_some((now.cores, used / seconds))
        };
        self.quotas.iter().map(limit).collect()
    }
}

impl Probe {
    pub(super) fn new(system: System) -> Self {
        let hierarchies = Hierarchies::find(&system);
        Self {
            last: Reading::take(&system, &hierarchies, Instant::now()),
            system,
            hierarchies,
        }
    }

    pub(super) fn cores(&self) -> f64 {
        let tightest = self
            .last
            .quotas
            .iter()
            .map(|quota| quota.cores)
            .reduce(f64::min);
        tightest
            .or(self.last.processors.map(|all| all.count as f64))
            .unwrap_or(DEFAULT_CORES)
    }

    pub(super) fn ghz(&self) -> Option<f64> {
        self.system.ghz()
    }

    /// The use since the last call, if the two readings can be compared.
    pub(super) fn sample(&mut self, now: Instant) -> Option<Sample> {
        let earlier = std::mem::replace(
            &mut self.last,
            Reading::take(&self.system, &self.hierarchies, now),
        );
        let seconds = Some((now - earlier.time).as_secs_f64()).filter(|seconds| *seconds > 0.0)?;
        let limits = self.last.limits(&earlier, seconds)?;
        let workers = (self.last.workers - earlier.workers).max(0.0) / seconds;
        // Siblings can use up a wider quota above, so what is free is the least that any limit leaves.
        let free = limits
            .iter()
            .map(|(cores, used)| cores - used)
            .reduce(f64::min)?;
        let percent = |free: f64| (100.0 * (1.0 - free / self.cores())).clamp(0.0, 100.0) as f32;
        Some(Sample {
            utilization: percent(free),
            background: percent(free + workers),
            workers,
        })
    }

    #[cfg(test)]
    pub(super) fn last_time(&self) -> Instant {
        self.last.time
    }
}
