//! Simulates a trace at every combination of some settings.

mod grid;
mod output;
mod setting;

use std::time::Duration;

use convoy_scheduler::{Alpha, Policy};
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::setting::Setting;
use self::{
    grid::{Grid, distinct},
    setting::{reach_load, simulation_with, trace_with},
};
use crate::{
    Error, Run, Simulation, Source, Summary, Trace, simulation::in_parallel, units::to_ms,
};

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
    /// Any other settings that are given several values, by name.
    #[serde(flatten)]
    further: Map<String, Value>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// Every point of a sweep. It serializes as the JSON report.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepResults {
    /// The settings of the first point, but for its load.
    pub run: Run,
    /// How many were run. Points that differ only in what their policy does not read share one.
    pub simulations: usize,
    pub points: Vec<SweepPoint>,
    /// If not, the load only follows from the link and the stretch.
    #[serde(skip)]
    sets_load: bool,
}

impl Sweep {
    /// Simulates all points, side by side on all cores.
    pub fn run(&self, trace: &Trace, base: &Simulation) -> Result<SweepResults, Error> {
        self.run_with(trace, base, Vec::new())
    }

    /// Likewise, with a list of values for each of some further settings.
    #[doc(hidden)]
    pub fn run_with(
        &self,
        trace: &Trace,
        base: &Simulation,
        further: Vec<Vec<Setting>>,
    ) -> Result<SweepResults, Error> {
        let grid = Grid::new(self.lists_around(further))?;
        let scenarios = grid.combinations(|setting| !setting.is_schedulers());
        let tunings = grid.combinations(Setting::is_schedulers);
        // A bad value is refused before any time is spent.
        let mut first_run = None;
        for scenario in &scenarios {
            let simulation = simulation_with(base, scenario);
            for tuning in &tunings {
                let tuned = simulation_with(&simulation, tuning);
                tuned.check(&[tuned.settings.policy])?;
            }
            let mut trace = trace_with(trace, simulation.link, scenario)?;
            first_run.get_or_insert_with(|| {
                let first = simulation_with(&simulation, &tunings[0]);
                Run::new(Source::Simulated, &trace, &first)
            });
            reach_load(&mut trace, simulation.link, scenario)?;
        }

        let (distinct, places) = distinct(&scenarios);
        let outcomes = in_parallel(&distinct, |scenario| {
            Outcome::simulate(trace, base, scenario, &tunings)
        })?;
        let mut points = Vec::new();
        for (scenario, place) in scenarios.iter().zip(places) {
            let outcome = &outcomes[place];
            for (tuning, summary) in tunings.iter().zip(&outcome.summaries) {
                let simulation = simulation_with(base, tuning);
                let settings = scenario.iter().chain(tuning);
                points.push(SweepPoint {
                    alpha: simulation.settings.alpha,
                    beta: simulation.settings.beta,
                    sync_ms: to_ms(simulation.sync),
                    load: outcome.load,
                    further: settings.filter_map(|one| grid.column(one)).collect(),
                    summary: summary.clone(),
                });
            }
        }
        Ok(SweepResults {
            run: first_run.unwrap_or_else(|| Run::new(Source::Simulated, trace, base)),
            simulations: outcomes.iter().map(|outcome| outcome.simulations).sum(),
            points,
            sets_load: !self.loads.is_empty(),
        })
    }

    /// The values of the last list change from one point to the next.
    fn lists_around(&self, further: Vec<Vec<Setting>>) -> Vec<Vec<Setting>> {
        fn list<T: Copy>(values: &[T], setting: fn(T) -> Setting) -> Vec<Setting> {
            values.iter().copied().map(setting).collect()
        }
        let mut lists = vec![
            list(&self.loads, Setting::Load),
            list(&self.policies, Setting::Policy),
        ];
        lists.extend(further);
        lists.push(list(&self.syncs, Setting::Sync));
        lists.push(list(&self.betas, Setting::Beta));
        lists.push(list(&self.alphas, Setting::Alpha));
        lists
    }
}

/// What came of one trace under every tuning of the scheduler.
struct Outcome {
    load: Option<f64>,
    summaries: Vec<Summary>,
    simulations: usize,
}

impl Outcome {
    fn simulate(
        trace: &Trace,
        base: &Simulation,
        scenario: &[&Setting],
        tunings: &[Vec<&Setting>],
    ) -> Result<Self, Error> {
        let base = simulation_with(base, scenario);
        let mut trace = trace_with(trace, base.link, scenario)?;
        let load = reach_load(&mut trace, base.link, scenario)?;
        let baseline = base.baseline(&trace)?;
        let in_effect = |tuning: &Vec<&Setting>| {
            let mut simulation = simulation_with(&base, tuning);
            simulation.settings = simulation.settings.in_effect();
            simulation
        };
        let simulations = Vec::from_iter(tunings.iter().map(in_effect));
        let (distinct, places) = distinct(&simulations);
        let summaries = in_parallel(&distinct, |one| summarise(&trace, one, &baseline))?;
        Ok(Self {
            load,
            simulations: summaries.len(),
            summaries: Vec::from_iter(places.iter().map(|&place| summaries[place].clone())),
        })
    }
}

/// `baseline` has each coflow's time under `drf`.
fn summarise(trace: &Trace, simulation: &Simulation, baseline: &[f64]) -> Result<Summary, Error> {
    let policy = simulation.settings.policy;
    let mut rows = simulation.outcomes(trace, policy)?;
    for (row, &drf_cct_ms) in rows.iter_mut().zip(baseline) {
        row.drf_cct_ms = Some(drf_cct_ms);
    }
    Ok(Summary::new(policy, &Vec::from_iter(&rows)))
}
