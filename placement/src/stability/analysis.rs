//! From runtimes to Order or Chaos.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
};

use convoy_table::Table;
use serde::Serialize;

use crate::{Error, MAX_NODES};

pub(super) const MAX_RUNS: usize = 10_000_000;
const MAX_RUNTIME: f64 = 1e15;
/// Complexities are told apart to a millionth, so that 0.1 + 0.2 is 0.3.
const LEVELS: f64 = 1e6;

/// One run of a workload.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run {
    /// How many hosts it had.
    pub hosts: usize,
    /// How unlike and unsteady they were, from 0 to 1.
    pub complexity: f64,
    /// In any one unit.
    pub runtime: f64,
}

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
    /// How unevenly the spread of runtimes grows with complexity. It takes three complexities, and two
    /// runs of each.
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

impl Run {
    /// The column that is out of range, and why.
    fn fault(&self) -> Option<(usize, String)> {
        if !(1..=MAX_NODES).contains(&self.hosts) {
            Some((0, format!("must be from 1 to {MAX_NODES}")))
        } else if !(0.0..=1.0).contains(&self.complexity) {
            Some((1, "must be from 0 to 1".into()))
        } else if !(self.runtime > 0.0 && self.runtime <= MAX_RUNTIME) {
            Some((2, format!("must be above 0 and at most {MAX_RUNTIME:e}")))
        } else {
            None
        }
    }
}

const COLUMNS: [&str; 3] = ["hosts", "complexity", "runtime"];

/// Reads `hosts,complexity,runtime` rows.
pub fn read_runs(csv: impl Read) -> Result<Vec<Run>, Error> {
    let mut table = Table::open(csv, &COLUMNS)?;
    let mut runs = Vec::new();
    while let Some(row) = table.next_row()? {
        let hosts = row.whole(0)?.try_into().unwrap_or(usize::MAX);
        let run = Run {
            hosts,
            complexity: row.number(1)?,
            runtime: row.number(2)?,
        };
        if let Some((column, why)) = run.fault() {
            return Err(row.invalid(column, why).into());
        }
        if runs.len() == MAX_RUNS {
            return Err(row
                .error(format_args!("past the limit of {MAX_RUNS} runs"))
                .into());
        }
        runs.push(run);
    }
    Ok(runs)
}

/// The mean and standard deviation of the runtime at each complexity, for one host count.
struct Series {
    hosts: usize,
    means: Vec<f64>,
    deviations: Option<Vec<f64>>,
}

/// Classifies each host count. Every count needs runs at every complexity.
pub fn analyse(runs: &[Run]) -> Result<Report, Error> {
    let series = series(runs)?;
    let mut counts = Vec::new();
    for (
        index,
        Series {
            hosts,
            means,
            deviations,
        },
    ) in series.iter().enumerate()
    {
        let gains = series
            .get(index + 1)
            .map(|next| differences(means, &next.means));
        let growth = deviations
            .as_ref()
            .map(|deviations| differences(deviations, &deviations[1..]));
        counts.push(Count {
            hosts: *hosts,
            runtime: mean(means).unwrap_or(0.0),
            sigma_avg: gains.as_deref().and_then(deviation),
            sigma_std: growth.as_deref().and_then(deviation),
            state: State::Unknown,
        });
    }
    let threshold = |sigma: fn(&Count) -> Option<f64>| {
        mean(&counts.iter().filter_map(sigma).collect::<Vec<_>>())
    };
    let (mean_sigma_avg, mean_sigma_std) = (
        threshold(|count| count.sigma_avg),
        threshold(|count| count.sigma_std),
    );
    // Equal σ must not be told apart by rounding.
    let rounding = counts.iter().map(|count| count.runtime).fold(0.0, f64::max) * 1e-12;
    for count in &mut counts {
        let above = |sigma: Option<f64>, mean: Option<f64>| Some(sigma? > mean? + rounding);
        count.state = match (
            above(count.sigma_avg, mean_sigma_avg),
            above(count.sigma_std, mean_sigma_std),
        ) {
            (None, None) => State::Unknown,
            (Some(true), _) | (_, Some(true)) => State::Chaos,
            _ => State::Order,
        };
    }
    let ordered = counts
        .iter()
        .filter(|count| count.state == State::Order && count.sigma_avg.is_some());
    let recommended = ordered.map(|count| count.hosts).collect();
    Ok(Report {
        counts,
        mean_sigma_avg,
        mean_sigma_std,
        recommended,
    })
}

fn series(runs: &[Run]) -> Result<Vec<Series>, Error> {
    let mut grid = BTreeMap::<usize, BTreeMap<u64, Vec<f64>>>::new();
    for (number, run) in (1..).zip(runs) {
        if let Some((column, why)) = run.fault() {
            return Err(Error::Invalid(format!(
                "run {number}: {} {why}",
                COLUMNS[column]
            )));
        }
        let level = (run.complexity * LEVELS).round() as u64;
        grid.entry(run.hosts)
            .or_default()
            .entry(level)
            .or_default()
            .push(run.runtime);
    }
    let levels: BTreeSet<u64> = grid
        .values()
        .flat_map(|cells| cells.keys().copied())
        .collect();
    if grid.len() < 2 || levels.len() < 2 {
        return Err(Error::Invalid(format!(
            "the analysis needs at least 2 host counts and 2 complexities, but the runs have {} and {}",
            grid.len(),
            levels.len()
        )));
    }
    let of_count = |(hosts, cells): (usize, BTreeMap<u64, Vec<f64>>)| {
        if let Some(&level) = levels.iter().find(|level| !cells.contains_key(level)) {
            return Err(Error::Invalid(format!(
                "there is no run on {hosts} hosts at complexity {}; each host count needs every complexity",
                level as f64 / LEVELS
            )));
        }
        let means = cells
            .values()
            .filter_map(|runtimes| mean(runtimes))
            .collect();
        Ok(Series {
            hosts,
            means,
            deviations: cells.values().map(|runtimes| deviation(runtimes)).collect(),
        })
    };
    grid.into_iter().map(of_count).collect()
}

fn differences(one: &[f64], other: &[f64]) -> Vec<f64> {
    one.iter().zip(other).map(|(a, b)| a - b).collect()
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation.
fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some(
        (values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / (values.len() - 1) as f64)
            .sqrt(),
    )
}
