//! A seeded simulation of a workflow under MinMin, on hosts that differ, drift and are misjudged.
//!
//! MinMin takes the ready job that can end first, and queues it on the host where it would. It goes
//! by estimated runtimes and nominal speeds, while the jobs run by the true ones.

use std::{cmp::Reverse, collections::BinaryHeap};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Workflow, workflow::Execution};
use crate::float_key::FloatKey;

/// The most that a host's speed drifts from one job to the next, as a share of the complexity.
const DRIFT_STEP: f64 = 0.2;

/// When the last job of the workflow ends.
pub(super) fn makespan(workflow: &Workflow, host_count: usize, mut noise: Noise) -> f64 {
    let estimates: Vec<f64> = workflow
        .runtimes
        .iter()
        .map(|runtime| runtime * (1.0 + noise.draw()))
        .collect();
    let mut hosts: Vec<Host> = (0..host_count).map(|_| Host::new(noise.fork())).collect();
    let mut execution = Execution::new(workflow);
    let mut completions = BinaryHeap::new();
    let mut now = 0.0;
    loop {
        // A host's speed scales all jobs alike, so the job that can end first is the shortest.
        let ready = &mut execution.ready;
        ready.sort_by(|&a, &b| estimates[a].total_cmp(&estimates[b]));
        for job in ready.drain(..) {
            let Some(host) = soonest_host(&hosts, estimates[job], now) else {
                return now;
            };
            let end = hosts[host].enqueue(estimates[job], workflow.runtimes[job], now);
            let time = FloatKey::new(end);
            completions.push(Reverse(Completion { time, job, host }));
        }
        let Some(Reverse(Completion { time, job, host })) = completions.pop() else {
            return now;
        };
        now = time.get();
        hosts[host].finish(estimates[job], now);
        execution.finish(job);
    }
}

/// The first of the hosts on which a job is expected to end soonest.
fn soonest_host(hosts: &[Host], estimate: f64, now: f64) -> Option<usize> {
    let ends = hosts.iter().map(|host| host.expected_end(estimate, now));
    let (host, _) = ends
        .enumerate()
        .min_by(|(_, one), (_, other)| one.total_cmp(other))?;
    Some(host)
}

/// When a queued job will end. Completions sort by time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Completion {
    time: FloatKey,
    job: usize,
    host: usize,
}

struct Host {
    noise: Noise,
    /// The speed that the scheduler knows.
    nominal_speed: f64,
    /// The share by which the true speed is off from that.
    drift: f64,
    free_at: f64,
    /// When the scheduler expects it to be free.
    expected_free_at: f64,
    /// The estimated time of its unfinished jobs.
    backlog: f64,
}

impl Host {
    fn new(mut noise: Noise) -> Self {
        let nominal_speed = 1.0 + noise.draw();
        let drift = noise.draw();
        Self {
            noise,
            nominal_speed,
            drift,
            free_at: 0.0,
            expected_free_at: 0.0,
            backlog: 0.0,
        }
    }

    fn expected_end(&self, estimate: f64, now: f64) -> f64 {
        self.expected_free_at.max(now) + estimate / self.nominal_speed
    }

    /// Queues a job, and returns when it will truly end.
    fn enqueue(&mut self, estimate: f64, runtime: f64, now: f64) -> f64 {
        self.expected_free_at = self.expected_end(estimate, now);
        self.backlog += estimate / self.nominal_speed;

        let max_drift = self.noise.complexity;
        self.drift += DRIFT_STEP * self.noise.draw();
        self.drift = self.drift.clamp(-max_drift, max_drift);
        let true_speed = self.nominal_speed * (1.0 + self.drift);
        self.free_at = self.free_at.max(now) + runtime / true_speed;
        self.free_at
    }

    /// Corrects the scheduler's expectation when a job ends.
    fn finish(&mut self, estimate: f64, now: f64) {
        self.backlog -= estimate / self.nominal_speed;
        self.expected_free_at = now + self.backlog;
    }
}

/// Draws uniformly from ± the complexity.
pub(super) struct Noise {
    complexity: f64,
    rng: Xoshiro256PlusPlus,
}

impl Noise {
    pub(super) fn new(complexity: f64, seed: u64) -> Self {
        Self {
            complexity,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    /// A sequence of its own, whose use leaves this one as it is.
    pub(super) fn fork(&mut self) -> Self {
        Self::new(self.complexity, self.rng.random())
    }

    fn draw(&mut self) -> f64 {
        self.complexity * self.rng.random_range(-1.0..1.0)
    }
}
