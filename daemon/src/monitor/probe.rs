//! Turns two readings of the kernel's counters into a sample.

use std::time::Instant;

use convoy_scheduler::Bytes;

use super::{
    cgroup::{Hierarchies, Quota, members},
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
    /// Seconds of CPU that the daemon's workers have used.
    workers: f64,
}

/// A bound on the CPU that this process can get, and how much of it was used. Both are in cores.
struct Limit {
    size: f64,
    used: f64,
}

impl Reading {
    fn take(system: &System, hierarchies: &Hierarchies, time: Instant) -> Self {
        let processors = system.processors();
        let mut quotas = hierarchies.quotas(system);
        if let Some(processors) = processors {
            quotas.retain(|quota| quota.cores <= processors.count as f64);
        }
        Self {
            time,
            processors,
            quotas,
            workers: system.descendants_time(),
        }
    }

    /// The limits in force, over the `seconds` since `earlier`.
    fn limits(&self, earlier: &Self, seconds: f64) -> Option<Vec<Limit>> {
        if self.quotas.is_empty() {
            let limit = processors_limit(self.processors?, earlier.processors?)?;
            return Some(vec![limit]);
        }
        let mut limits = Vec::new();
        for now in &self.quotas {
            let then = earlier
                .quotas
                .iter()
                .find(|then| then.folder == now.folder)?;
            let used = now.used? - then.used?;
            if used < 0.0 {
                return None;
            }
            limits.push(Limit {
                size: now.cores,
                used: used / seconds,
            });
        }
        Some(limits)
    }
}

fn processors_limit(now: Processors, then: Processors) -> Option<Limit> {
    let busy = now.busy - then.busy;
    let idle = now.idle - then.idle;
    if now.count != then.count || busy + idle <= 0.0 {
        return None;
    }
    let size = now.count as f64;
    Some(Limit {
        size,
        used: size * busy / (busy + idle),
    })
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
        let quotas = self.last.quotas.iter().map(|quota| quota.cores);
        let tightest = quotas.reduce(f64::min);
        let processors = self.last.processors.map(|all| all.count as f64);
        tightest.or(processors).unwrap_or(DEFAULT_CORES)
    }

    pub(super) fn ghz(&self) -> Option<f64> {
        self.system.ghz()
    }

    /// The host's memory, or its cgroup's limit if that is less.
    pub(super) fn memory(&self) -> Option<Bytes> {
        let limits = self.hierarchies.memory_limits(&self.system);
        limits
            .into_iter()
            .chain(self.system.memory())
            .min()
            .map(Bytes)
    }

    /// The threads that compete with the daemon's workers for its CPUs, and are running or waiting
    /// to. Nothing if they cannot be told from those of other CPUs.
    pub(super) fn runnable_threads(&self) -> Option<usize> {
        let system = &self.system;
        let quotas = self.hierarchies.quotas(system).into_iter();
        let processors = self.last.processors?.count;
        let binding = quotas.filter(|quota| quota.cores <= processors as f64);
        let runnable = |pid: &String| system.runnable_threads_of(pid);
        let Some(quota) = binding.min_by(|a, b| a.cores.total_cmp(&b.cores)) else {
            let all = system.runnable_threads(processors)?;
            return Some(all.saturating_sub(system.family().iter().map(runnable).sum()));
        };
        let mut others = members(&quota.folder);
        let family = system.family();
        others.retain(|pid| !family.contains(pid));
        Some(others.iter().map(runnable).sum())
    }

    /// The use since the last call, if the two readings can be compared.
    pub(super) fn sample(&mut self, now: Instant) -> Option<Sample> {
        let reading = Reading::take(&self.system, &self.hierarchies, now);
        let earlier = std::mem::replace(&mut self.last, reading);
        let seconds = (now - earlier.time).as_secs_f64();
        if seconds <= 0.0 {
            return None;
        }
        let limits = self.last.limits(&earlier, seconds)?;
        let workers = (self.last.workers - earlier.workers).max(0.0) / seconds;
        // Siblings can use up a wider quota above, so what is free is the least that any limit
        // leaves.
        let free = limits
            .iter()
            .map(|limit| limit.size - limit.used)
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
