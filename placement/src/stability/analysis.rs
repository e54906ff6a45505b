//! From runtimes to Order or Chaos.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Run;
use crate::Error;

/// Complexities are told apart to a millionth, so that 0.1 + 0.2 is 0.3.
const LEVELS_PER_UNIT: f64 = 1e6;
/// A σ must pass its mean by this share of the longest runtime, so that rounding cannot tell equal
/// ones apart.
const NOISE: f64 = 1e-12;

/// How a host count behaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// No σ is above its mean over the host counts.
    Order,
    /// At least one is.
    Chaos,
    /// The runs give neither σ.
    Unknown,
}

/// The result for one host count.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Count {
    /// How many hosts.
    pub hosts: usize,
    /// The mean over complexities of the mean runtime.
    pub runtime: f64,
    /// How much the gain from the next host count varies with complexity. The top count has none.
    pub sigma_avg: Option<f64>,
    /// How unevenly the spread of runtimes grows with complexity. It takes three complexities, and
    /// two runs of each.
    pub sigma_std: Option<f64>,
    /// The verdict.
    pub state: State,
}

/// The result of a study.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// By rising host count.
    pub counts: Vec<Count>,
    /// The threshold for `sigma_avg`.
    pub mean_sigma_avg: Option<f64>,
    /// The threshold for `sigma_std`.
    pub mean_sigma_std: Option<f64>,
    /// The counts in Order, leaving out the top one, whose gain from one more host is unknown.
    pub recommended: Vec<usize>,
}

/// Classifies each host count. Every count needs runs at every complexity.
pub fn analyse(runs: &[Run]) -> Result<Report, Error> {
    let all_series = series(runs)?;
    let mut counts = Vec::new();
    for (index, series) in all_series.iter().enumerate() {
        let next = all_series.get(index + 1);
        counts.push(Count {
            hosts: series.hosts,
            runtime: mean(&series.means).unwrap_or(0.0),
            sigma_avg: next.and_then(|next| series.sigma_avg(next)),
            sigma_std: series.sigma_std(),
            state: State::Unknown,
        });
    }

    let mean_sigma_avg = mean_over(&counts, |count| count.sigma_avg);
    let mean_sigma_std = mean_over(&counts, |count| count.sigma_std);
    let longest_runtime = counts.iter().map(|count| count.runtime).fold(0.0, f64::max);
    let is_above =
        |sigma: Option<f64>, mean: Option<f64>| Some(sigma? > mean? + longest_runtime * NOISE);
    for count in &mut counts {
        let avg_is_above = is_above(count.sigma_avg, mean_sigma_avg);
        let std_is_above = is_above(count.sigma_std, mean_sigma_std);
        count.state = match (avg_is_above, std_is_above) {
            (None, None) => State::Unknown,
            (Some(true), _) | (_, Some(true)) => State::Chaos,
            _ => State::Order,
        };
    }
    let recommended = counts
        .iter()
        .filter(|count| count.state == State::Order && count.sigma_avg.is_some())
        .map(|count| count.hosts)
        .collect();
    Ok(Report {
        counts,
        mean_sigma_avg,
        mean_sigma_std,
        recommended,
    })
}

/// One host count's runtimes, by rising complexity.
struct Series {
    hosts: usize,
    means: Vec<f64>,
    /// `None` unless every complexity has two runs.
    deviations: Option<Vec<f64>>,
}

impl Series {
    /// The σ of the gain in mean runtime from going to the `next` host count.
    fn sigma_avg(&self, next: &Self) -> Option<f64> {
        standard_deviation(&differences(&self.means, &next.means))
    }

    /// The σ of the change in the runtime's deviation from one complexity to the next.
    fn sigma_std(&self) -> Option<f64> {
        let deviations = self.deviations.as_ref()?;
        standard_deviation(&differences(deviations, &deviations[1..]))
    }
}

/// A complexity, in whole millionths.
type Level = u64;

/// A series for each host count, by rising count.
fn series(runs: &[Run]) -> Result<Vec<Series>, Error> {
    let mut by_hosts = BTreeMap::<usize, BTreeMap<Level, Vec<f64>>>::new();
    let mut levels = BTreeSet::new();
    for (number, run) in (1..).zip(runs) {
        run.check(number)?;
        let level = (run.complexity * LEVELS_PER_UNIT).round() as Level;
        levels.insert(level);
        let by_level = by_hosts.entry(run.hosts).or_default();
        by_level.entry(level).or_default().push(run.runtime);
    }
    if by_hosts.len() < 2 || levels.len() < 2 {
        return Err(Error::Invalid(format!(
            "the analysis needs at least 2 host counts and 2 complexities, but the runs have {} \
             and {}",
            by_hosts.len(),
            levels.len()
        )));
    }
    let mut series = Vec::new();
    for (hosts, by_level) in by_hosts {
        if let Some(&missing) = levels.iter().find(|level| !by_level.contains_key(level)) {
            let complexity = missing as f64 / LEVELS_PER_UNIT;
            return Err(Error::Invalid(format!(
                "there is no run on {hosts} hosts at complexity {complexity}; each host count \
                 needs every complexity"
            )));
        }
        let runtimes = || by_level.values().map(Vec::as_slice);
        series.push(Series {
            hosts,
            means: runtimes().filter_map(mean).collect(),
            deviations: runtimes().map(standard_deviation).collect(),
        });
    }
    Ok(series)
}

fn differences(one: &[f64], other: &[f64]) -> Vec<f64> {
    one.iter().zip(other).map(|(a, b)| a - b).collect()
}

/// The mean of a σ over the host counts that have it.
fn mean_over(counts: &[Count], sigma: fn(&Count) -> Option<f64>) -> Option<f64> {
    let sigmas: Vec<f64> = counts.iter().filter_map(sigma).collect();
    mean(&sigmas)
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation, which takes two values.
fn standard_deviation(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let mean = mean(values)?;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some((squares / (values.len() - 1) as f64).sqrt())
}
