//! Simulates a trace at every combination of some settings.

mod output;

use std::{slice, time::Duration};

use convoy_scheduler::{Alpha, Policy};
use serde::Serialize;

use crate::{
    Error, Run, Simulation, Source, Summary, Trace, error::check_positive, simulation::in_parallel,
    units::to_ms,
};

const MAX_POINTS: usize = 10_000;

/// The values to try. An empty list leaves that setting as it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sweep {
    pub policies: Vec<Policy>,
    pub alphas: Vec<Alpha>,
    pub betas: Vec<f64>,
    pub syncs: Vec<Duration>,
    /// Each is reached by stretching arrival times.
    pub loads: Vec<f64>,
}

/// One combination of settings, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepPoint {
    pub alpha: Alpha,
    pub beta: f64,
    pub sync_ms: f64,
    /// `None` if all coflows arrive at once.
    pub load: Option<f64>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// Every point of a sweep. It serializes as the JSON report.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepResults {
    /// The settings that the points depart from.
    pub run: Run,
    pub points: Vec<SweepPoint>,
}

/// A load, and the factor on arrival times that gives it.
struct Stretch {
    load: Option<f64>,
    factor: f64,
}

impl Sweep {
    /// Simulates all points, side by side on all cores.
    pub fn run(&self, trace: &Trace, base: &Simulation) -> Result<SweepResults, Error> {
        self.check_size()?;
        let simulations = self.simulations(base)?;
        let stretches = self.stretches(trace.load(base.link))?;
        let points_by_load = in_parallel(&stretches, |stretch| {
            let mut trace = trace.clone();
            trace.stretch(stretch.factor)?;
            let baseline = base.baseline(&trace)?;
            in_parallel(&simulations, |simulation| {
                SweepPoint::simulate(&trace, simulation, stretch.load, &baseline)
            })
        })?;
        Ok(SweepResults {
            run: Run::new(Source::Simulated, trace, base),
            points: points_by_load.concat(),
        })
    }

    fn check_size(&self) -> Result<(), Error> {
        let lengths = [
            self.policies.len(),
            self.alphas.len(),
            self.betas.len(),
            self.syncs.len(),
            self.loads.len(),
        ];
        let choices = lengths.into_iter().map(|length| length.max(1));
        if choices.fold(1, usize::saturating_mul) > MAX_POINTS {
            return Err(Error::input(
                "the sweep is past the limit of 10,000 combinations",
            ));
        }
        Ok(())
    }

    /// Every combination of the values, apart from the loads.
    fn simulations(&self, base: &Simulation) -> Result<Vec<Simulation>, Error> {
        let mut simulations = Vec::new();
        for &policy in values_or(&self.policies, &base.settings.policy) {
            for &sync in values_or(&self.syncs, &base.sync) {
                for &beta in values_or(&self.betas, &base.settings.beta) {
                    for &alpha in values_or(&self.alphas, &base.settings.alpha) {
                        let mut simulation = base.clone();
                        simulation.sync = sync;
                        simulation.settings.policy = policy;
                        simulation.settings.alpha = alpha;
                        simulation.settings.beta = beta;
                        simulation.check(&[policy])?;
                        simulations.push(simulation);
                    }
                }
            }
        }
        Ok(simulations)
    }

    /// How to reach each load, from the trace's own.
    fn stretches(&self, own_load: Option<f64>) -> Result<Vec<Stretch>, Error> {
        if self.loads.is_empty() {
            return Ok(vec![Stretch {
                load: own_load,
                factor: 1.0,
            }]);
        }
        let mut stretches = Vec::new();
        for &load in &self.loads {
            check_positive("a load", load)?;
            let Some(own_load) = own_load.filter(|&own_load| own_load > 0.0) else {
                return Err(Error::input(
                    "the load cannot be set: the trace has no bytes, or all its coflows arrive at \
                     once",
                ));
            };
            stretches.push(Stretch {
                load: Some(load),
                factor: own_load / load,
            });
        }
        Ok(stretches)
    }
}

fn values_or<'a, T>(values: &'a [T], otherwise: &'a T) -> &'a [T] {
    if values.is_empty() {
        slice::from_ref(otherwise)
    } else {
        values
    }
}

impl SweepPoint {
    /// `baseline` has each coflow's time under `drf`.
    fn simulate(
        trace: &Trace,
        simulation: &Simulation,
        load: Option<f64>,
        baseline: &[f64],
    ) -> Result<Self, Error> {
        let policy = simulation.settings.policy;
        let mut rows = simulation.outcomes(trace, policy)?;
        for (row, &drf_cct_ms) in rows.iter_mut().zip(baseline) {
            row.drf_cct_ms = Some(drf_cct_ms);
        }
        Ok(Self {
            alpha: simulation.settings.alpha,
            beta: simulation.settings.beta,
            sync_ms: to_ms(simulation.sync),
            load,
            summary: Summary::new(policy, &Vec::from_iter(&rows)),
        })
    }
}
