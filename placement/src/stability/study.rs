//! A grid of simulated runs, over host counts and complexities.

use std::ops::RangeInclusive;

use super::{
    Run, Workflow,
    minmin::{Noise, makespan},
    runs::MAX_RUNS,
};
use crate::{Error, MAX_NODES};

/// Keeps every host's speed well above zero.
const MAX_COMPLEXITY: f64 = 0.9;
/// Bounds runs × (jobs × hosts + dependencies), and with it the time that a study takes.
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
                // Every cell of the grid has the same draws, so that cells differ by the damage
                // done and not by luck.
                let mut noise = Noise::new(complexity, self.seed);
                for _ in 0..self.runs {
                    let runtime = makespan(workflow, hosts, noise.fork());
                    runs.push(Run {
                        hosts,
                        complexity,
                        runtime,
                    });
                }
            }
        }
        Ok(runs)
    }

    fn check(&self, workflow: &Workflow) -> Result<(), Error> {
        let fewest = *self.hosts.start();
        let most = *self.hosts.end();
        if fewest == 0 || fewest > most || most > MAX_NODES {
            return Err(Error::Invalid(format!(
                "host counts must rise, within 1 to {MAX_NODES}"
            )));
        }
        for complexity in &self.complexities {
            if !(0.0..=MAX_COMPLEXITY).contains(complexity) {
                return Err(Error::Invalid(format!(
                    "complexity {complexity} is not within 0 to {MAX_COMPLEXITY}"
                )));
            }
        }
        let cells = (most - fewest + 1) as f64 * self.complexities.len() as f64;
        let runs = cells * self.runs as f64;
        let work_per_run = workflow.jobs() * most + workflow.dependencies();
        if runs > MAX_RUNS as f64 || runs * work_per_run as f64 > MAX_WORK {
            return Err(Error::Invalid(format!(
                "the study is past the limit of {MAX_RUNS} runs, or {MAX_WORK:e} for runs × (jobs \
                 × hosts + dependencies); ask for fewer runs or hosts"
            )));
        }
        Ok(())
    }
}
