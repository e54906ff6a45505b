//! Runs traces under policies.

use std::{ops::Range, time::Duration};

use convoy_scheduler::{Policy, Rate, Settings};
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::{
    Error, Outcome, Results, Run, Source, Status, Trace,
    fluid::{self, Ending},
};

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
    /// Each coflow's completion time in ms, in the trace's order. It is infinite for one whose
    /// deadline is refused, and for those that wait for it.
    pub fn completion_times(&self, trace: &Trace, policy: Policy) -> Result<Vec<f64>, Error> {
        let rows = self.outcomes(trace, policy)?.into_iter();
        Ok(rows
            .map(|row| row.cct_ms.unwrap_or(f64::INFINITY))
            .collect())
    }

    /// A row for each coflow, in the trace's order.
    pub(crate) fn outcomes(&self, trace: &Trace, policy: Policy) -> Result<Vec<Outcome>, Error> {
        self.check(&[policy])?;
        let settings = Settings {
            policy,
            ..self.settings.clone()
        };
        let row = |(coflow, ending)| match ending {
            Ending::Completed(seconds) => {
                Outcome::completed(policy, 1, coflow, (seconds * 1e9).round() / 1e6)
            }
            Ending::Refused => Outcome::unfinished(policy, 1, coflow, Status::Refused),
            Ending::Failed => Outcome::unfinished(policy, 1, coflow, Status::Failed),
        };
        let endings = fluid::endings(trace, self, settings);
        Ok(trace.coflows().iter().zip(endings).map(row).collect())
    }

    /// Each coflow's time under the `drf` that times are normalized to.
    pub(crate) fn baseline(&self, trace: &Trace) -> Result<Vec<f64>, Error> {
        self.completion_times(trace.for_baseline().as_ref().unwrap_or(trace), Policy::Drf)
    }

    /// Simulates the policies side by side on all cores, and `drf` too, which times are normalized
    /// to.
    pub fn run(&self, trace: &Trace, policies: &[Policy]) -> Result<Results, Error> {
        self.check(policies)?;
        let other_trace = trace.for_baseline();
        let distinct: IndexSet<Policy> = policies.iter().copied().collect();
        let mut runs = Vec::from_iter(distinct.iter().map(|&policy| (trace, policy)));
        let own_drf = distinct
            .get_index_of(&Policy::Drf)
            .filter(|_| other_trace.is_none());
        if own_drf.is_none() {
            runs.push((other_trace.as_ref().unwrap_or(trace), Policy::Drf));
        }
        let rows = in_parallel(&runs, |&(trace, policy)| self.outcomes(trace, policy))?;

        let baseline = rows[own_drf.unwrap_or(distinct.len())].iter();
        let baseline = Vec::from_iter(baseline.filter_map(|row| row.cct_ms));
        let mut results = Results::new(Run::new(Source::Simulated, trace, self));
        results
            .rows
            .extend(rows.into_iter().take(distinct.len()).flatten());
        results.set_baseline(trace, &baseline);
        // The bound is on the mean of all coflows, which says nothing of a mean of only some.
        if results
            .rows
            .iter()
            .all(|row| row.status == Status::Completed)
        {
            results.run.lower_bound_ms = Some(trace.lower_bound_ms(self.link));
        }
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
