//! Runs traces under policies.

use std::{ops::Range, time::Duration};

use convoy_scheduler::{Policy, Rate, Settings};
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::{Error, Outcome, Results, Run, Source, Trace, fluid};

/// The bytes per second of a link that can be simulated.
const LINKS: Range<f64> = 1.0..1e20;
/// Wider batches would distort the results.
const MAX_BATCH: f64 = 0.1;

/// How a trace is simulated. The same trace and values always give the same times.
#[derive(Debug, Clone, PartialEq)]
pub struct Simulation {
    /// The capacity of every port, all of which is handed out.
    pub link: Rate,
    /// How often the policy learns the bytes sent; zero for always.
    pub sync: Duration,
    /// Flows of a wide coflow that end within this share of its time alone cause one allocation;
    /// zero for none.
    pub batch: f64,
    /// Its `policy` is not used.
    pub settings: Settings,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            link: Rate::mbit(1000.0),
            sync: Duration::from_millis(10),
            batch: 0.004,
            settings: Settings::default(),
        }
    }
}

impl Simulation {
    /// Each coflow's completion time in ms, in the trace's order.
    pub fn completion_times(&self, trace: &Trace, policy: Policy) -> Result<Vec<f64>, Error> {
        self.check(&[policy])?;
        let settings = Settings {
            policy,
            ..self.settings.clone()
        };
        let seconds = fluid::completion_times(trace, self, settings);
        let nanoseconds = seconds.into_iter().map(|seconds| (seconds * 1e9).round());
        Ok(nanoseconds.map(|nanoseconds| nanoseconds / 1e6).collect())
    }

    /// Simulates the policies side by side on all cores, and `drf` too, which times are normalized
    /// to.
    pub fn run(&self, trace: &Trace, policies: &[Policy]) -> Result<Results, Error> {
        self.check(policies)?;
        let distinct: IndexSet<Policy> = policies.iter().copied().chain([Policy::Drf]).collect();
        let distinct = Vec::from_iter(distinct);
        let times = in_parallel(&distinct, |&policy| self.completion_times(trace, policy))?;

        let mut results = Results::new(Run::new(Source::Simulated, trace, self));
        let mut baseline = Vec::new();
        for (policy, times) in distinct.into_iter().zip(times) {
            if policies.contains(&policy) {
                for (coflow, &cct_ms) in trace.coflows().iter().zip(&times) {
                    results
                        .rows
                        .push(Outcome::completed(policy, 1, coflow, cct_ms));
                }
            }
            if policy == Policy::Drf {
                baseline = times;
            }
        }
        results.set_baseline(trace, &baseline);
        Ok(results)
    }

    /// Says why these policies cannot be simulated with these values, if they cannot.
    pub fn check(&self, policies: &[Policy]) -> Result<(), Error> {
        if policies.contains(&Policy::Tcp) {
            return Err(Error::input(
                "tcp cannot be simulated; replay it live, or simulate fair, its ideal",
            ));
        }
        if !LINKS.contains(&self.link.0) {
            return Err(Error::Input(format!(
                "a link of {} cannot be simulated",
                self.link
            )));
        }
        if !(0.0..=MAX_BATCH).contains(&self.batch) {
            return Err(Error::Input(format!(
                "batch is {}; it must be from 0 to {MAX_BATCH}",
                self.batch
            )));
        }
        self.settings.validate().map_err(Error::input)
    }
}

/// Does `work` for each item, on all cores, and gives the answers in order.
pub(crate) fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U, Error> + Send + Sync,
) -> Result<Vec<U>, Error> {
    // Simulations differ widely in length, so they are not handed out in runs.
    items.par_iter().with_max_len(1).map(work).collect()
}
