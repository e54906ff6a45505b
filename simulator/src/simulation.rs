//! Runs traces under policies.

use std::time::Duration;

use convoy_scheduler::{Policy, Rate, Settings};
use rayon::prelude::*;

use crate::{Error, Outcome, Results, Run, Source, Trace, fluid};

/// How a trace is simulated. The same trace and values always give the same times.
#[derive(Debug, Clone, PartialEq)]
pub struct Simulation {
    /// The capacity of every port, all of which is handed out.
    pub link: Rate,
    /// How often the policy learns the bytes sent; zero for always.
    pub sync: Duration,
    /// Flows of a wide coflow that end within this share of its time alone cause one allocation; zero for none.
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
        let seconds = fluid::completion_times(
            trace,
            self,
            Settings {
                policy,
                ..self.settings.clone()
            },
        );
        Ok(seconds
            .into_iter()
            .map(|seconds| (seconds * 1e9).round() / 1e6)
            .collect())
    }

    /// Simulates the policies side by side on all cores, and `drf` too, which times are normalized to.
    pub fn run(&self, trace: &Trace, policies: &[Policy]) -> Result<Results, Error> {
        self.check(policies)?;
        let mut distinct = Vec::new();
        for policy in policies.iter().chain(&[Policy::Drf]) {
            if !distinct.contains(policy) {
                distinct.push(*policy);
            }
        }
        let simulate = |&policy: &Policy| Ok((policy, self.completion_times(trace, policy)?));
        let times: Vec<_> = distinct
            .par_iter()
            .with_max_len(1)
            .map(simulate)
            .collect::<Result<_, Error>>()?;
        let mut results = Results::new(Run::new(Source::Simulated, trace, self));
        for (policy, times) in times.iter().filter(|(policy, _)| policies.contains(policy)) {
            let rows = trace.coflows().iter().zip(times);
            results.rows.extend(
                rows.map(|(coflow, &cct_ms)| Outcome::completed(*policy, 1, coflow, cct_ms)),
            );
        }
        if let Some((_, baseline)) = times.iter().find(|(policy, _)| *policy == Policy::Drf) {
            results.set_baseline(trace, baseline);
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
        if !(1.0..1e20).contains(&self.link.0) {
            return Err(Error::Input(format!(
                "a link of {} cannot be simulated",
                self.link
            )));
        }
        if !(0.0..=0.1).contains(&self.batch) {
            return Err(Error::Input(format!(
                "batch is {}; it must be from 0 to 0.1",
                self.batch
            )));
        }
        self.settings.validate().map_err(Error::input)
    }
}
