//! A seeded simulation of a workflow under MinMin, on hosts that differ, drift and are misjudged.

use std::{cmp::Reverse, collections::BinaryHeap, ops::RangeInclusive};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Run, Workflow, analysis::MAX_RUNS};
use crate::{Error, MAX_NODES};

/// The most that a host's speed drifts from one job to the next, as a share of the complexity.
const DRIFT_STEP: f64 = 0.2;
/// Keeps every host's speed well above zero.
const MAX_COMPLEXITY: f64 = 0.9;
/// Bounds runs × (jobs × hosts + dependencies).
const MAX_WORK: f64 = 2e10;

/// Which runs to simulate.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Study {
    /// 5 to 15 by default.
    pub hosts: RangeInclusive<usize>,
    /// 0.1 to 0.5 by default.
    pub complexities: Vec<f64>,
    /// Runs for each host count and complexity; 100 by default.
    pub runs: usize,
    /// The same seed gives the same runs.
    pub seed: u64,
}

impl Default for Study {
    fn default() -> Self {
        Self {
            hosts: 5..=15,
            complexities: vec![0.1, 0.2, 0.3, 0.4, 0.5],
            runs: 100,
            seed: 1,
        }
    }
}

impl Study {
    /// Simulates every run.
    pub fn simulate(&self, workflow: &Workflow) -> Result<Vec<Run>, Error> {
        self.check(workflow)?;
        let mut runs = Vec::new();
        for hosts in self.hosts.clone() {
            for &complexity in &self.complexities {
                // Every cell has the same draws, so that cells differ by the damage done and not by luck.
                let mut cell = Noise::new(complexity, self.seed);
                let run = |_| Run {
                    hosts,
                    complexity,
                    runtime: makespan(workflow, hosts, cell.fork()),
                };
                runs.extend((0..self.runs).map(run));
            }
        }
        Ok(runs)
    }

    fn check(&self, workflow: &Workflow) -> Result<(), Error> {
        let (&fewest, &most) = (self.hosts.start(), self.hosts.end());
        if fewest == 0 || fewest > most || most > MAX_NODES {
            return Err(Error::Invalid(format!(
                "host counts must rise, within 1 to {MAX_NODES}"
            )));
        }
        if let Some(complexity) = self
            .complexities
            .iter()
            .find(|c| !(0.0..=MAX_COMPLEXITY).contains(*c))
        {
            return Err(Error::Invalid(format!(
                "complexity {complexity} is not within 0 to {MAX_COMPLEXITY}"
            )));
        }
        let runs = (most - fewest + 1) as f64 * self.complexities.len() as f64 * self.runs as f64;
        let work = runs * (workflow.jobs() * most + workflow.parents.iter().sum::<usize>()) as f64;
        if runs > MAX_RUNS as f64 || work > MAX_WORK {
            return Err(Error::Invalid(format!(
                "the study is past the limit of {MAX_RUNS} runs, or {MAX_WORK:e} for runs × (jobs × hosts + \
                 dependencies); ask for fewer runs or hosts"
            )));
        }
        Ok(())
    }
}

/// Draws uniformly from ± the complexity.
struct Noise {
    complexity: f64,
    dice: Xoshiro256PlusPlus,
}

impl Noise {
    fn new(complexity: f64, seed: u64) -> Self {
        Self {
            complexity,
            dice: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    fn draw(&mut self) -> f64 {
        self.complexity * self.dice.random_range(-1.0..1.0)
    }

    /// A sequence of its own, whose use leaves this one as it is.
    fn fork(&mut self) -> Self {
        Self::new(self.complexity, self.dice.random())
    }
}

struct Host {
    noise: Noise,
    /// What the scheduler knows.
    speed: f64,
    /// The share by which the true speed is off from that.
    drift: f64,
    free_at: f64,
    /// When the scheduler expects it to be free, and the estimated time of its unfinished jobs.
    expected_free_at: f64,
    backlog: f64,
}

impl Host {
    fn new(mut noise: Noise) -> Self {
        let (speed, drift) = (1.0 + noise.draw(), noise.draw());
        Self {
            noise,
            speed,
            drift,
            free_at: 0.0,
            expected_free_at: 0.0,
            backlog: 0.0,
        }
    }
}

fn makespan(workflow: &Workflow, hosts: usize, mut noise: Noise) -> f64 {
    let complexity = noise.complexity;
    let estimates: Vec<f64> = workflow
        .runtimes
        .iter()
        .map(|runtime| runtime * (1.0 + noise.draw()))
        .collect();
    let mut hosts: Vec<Host> = (0..hosts).map(|_| Host::new(noise.fork())).collect();
    let (mut waiting, mut ready) = (workflow.parents.clone(), workflow.roots());
    let mut ends = BinaryHeap::new();
    let mut now = 0.0_f64;
    loop {
        // A host's speed scales all jobs alike, so the job that can end first is always the shortest.
        ready.sort_by(|&a, &b| estimates[a].total_cmp(&estimates[b]));
        for job in ready.drain(..) {
            let expected_end =
                |host: &Host| host.expected_free_at.max(now) + estimates[job] / host.speed;
            let choices = hosts.iter().map(expected_end).zip(0..);
            let Some((expected, number)) = choices.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                return now;
            };
            let host = &mut hosts[number];
            host.expected_free_at = expected;
            host.backlog += estimates[job] / host.speed;
            host.drift =
                (host.drift + DRIFT_STEP * host.noise.draw()).clamp(-complexity, complexity);
            host.free_at =
                host.free_at.max(now) + workflow.runtimes[job] / (host.speed * (1.0 + host.drift));
            // The bits of positive floats sort as the floats do.
            ends.push(Reverse((host.free_at.to_bits(), job, number)));
        }
        let Some(Reverse((end, job, number))) = ends.pop() else {
            return now;
        };
        now = f64::from_bits(end);
        let host = &mut hosts[number];
        host.backlog -= estimates[job] / host.speed;
        host.expected_free_at = now + host.backlog;
        workflow.release(job, &mut waiting, &mut ready);
    }
}
