//! The numbers by which policies are compared.

use std::collections::BTreeMap;

use convoy_scheduler::Policy;
use serde::Serialize;

use crate::{
    Bin, Outcome, Results, Status,
    page::{Section, show_ratio, show_time},
    sample::Sample,
};

/// A coflow is late if its normalized CCT is above this.
const LATE: f64 = 1.001;
/// A coflow that ends this soon after its deadline is late only by rounding.
const ROUNDING_MS: f64 = 1e-3;

/// One policy's numbers, over all repeats. Times count completed coflows only, and are `None`
/// without any.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub policy: Policy,
    pub completed: usize,
    /// Failed, cancelled or refused.
    pub failed: usize,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub normalized: Option<Normalized>,
    pub bins: Vec<BinSummary>,
    /// `None` with fewer than two repeats.
    pub spread: Option<Spread>,
    /// `None` if no coflow has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadlines: Option<Deadlines>,
}

/// How many coflows had a deadline, and what came of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Deadlines {
    pub asked: usize,
    pub refused: usize,
    pub met: usize,
}

impl Deadlines {
    fn new(rows: &[&Outcome]) -> Option<Self> {
        let asked = || rows.iter().filter(|row| row.deadline_ms.is_some());
        let times = asked().filter_map(|row| row.cct_ms.zip(row.deadline_ms));
        asked().next().map(|_| Self {
            asked: asked().count(),
            refused: asked().filter(|row| row.status == Status::Refused).count(),
            met: times
                .filter(|(cct, deadline)| *cct <= deadline + ROUNDING_MS)
                .count(),
        })
    }

    fn describe(self) -> String {
        let Self {
            asked,
            refused,
            met,
        } = self;
        let percent = 100.0 * met as f64 / asked as f64;
        let missed = asked - refused - met;
        format!(
            "{met} of {asked} deadlines met ({percent:.1}%), {refused} refused, {missed} missed"
        )
    }
}

/// CCT over the same coflow's CCT under `drf`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Normalized {
    pub min: f64,
    pub mean: f64,
    pub p95: f64,
    pub max: f64,
    /// The share of coflows, from 0 to 1, that took over 0.1% longer than under `drf`.
    pub late: f64,
}

/// The means of the coflows in one [`Bin`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BinSummary {
    pub bin: Bin,
    pub completed: usize,
    pub mean_ms: Option<f64>,
    pub normalized_mean: Option<f64>,
}

/// How the mean CCT varies from one repeat to another.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    pub repeats: usize,
    pub min_ms: f64,
    pub max_ms: f64,
    /// The sample standard deviation.
    pub sd_ms: f64,
}

impl Summary {
    /// The titles of the [`cells`](Self::cells) that follow the policy.
    pub(crate) const COLUMNS: [&str; 10] = [
        "completed",
        "failed",
        "mean",
        "p50",
        "p95",
        "p99",
        "mean/drf",
        "p95/drf",
        "max/drf",
        "late",
    ];

    pub(crate) fn new(policy: Policy, rows: &[&Outcome]) -> Self {
        let times: Sample = rows.iter().filter_map(|row| row.cct_ms).collect();
        Self {
            policy,
            completed: times.len(),
            failed: rows.len() - times.len(),
            mean_ms: times.mean(),
            p50_ms: times.percentile(50),
            p95_ms: times.percentile(95),
            p99_ms: times.percentile(99),
            normalized: Normalized::new(rows),
            bins: Bin::ALL.map(|bin| BinSummary::new(bin, rows)).into(),
            spread: Spread::new(rows),
            deadlines: Deadlines::new(rows),
        }
    }

    /// Its row of a table.
    pub(crate) fn cells(&self) -> Vec<String> {
        let mut mean = show_time(self.mean_ms);
        if let Some(spread) = self.spread {
            mean += &format!(" ± {}", show_time(Some(spread.sd_ms)));
        }
        let late = match self.normalized {
            Some(normalized) => format!("{:.1}%", 100.0 * normalized.late),
            None => "-".to_owned(),
        };
        vec![
            self.policy.to_string(),
            self.completed.to_string(),
            self.failed.to_string(),
            mean,
            show_time(self.p50_ms),
            show_time(self.p95_ms),
            show_time(self.p99_ms),
            show_ratio(self.normalized.map(|normalized| normalized.mean)),
            show_ratio(self.normalized.map(|normalized| normalized.p95)),
            show_ratio(self.normalized.map(|normalized| normalized.max)),
            late,
        ]
    }
}

impl Normalized {
    fn new(rows: &[&Outcome]) -> Option<Self> {
        let ratios: Sample = rows.iter().filter_map(|row| row.normalized()).collect();
        let late = ratios.sorted().iter().filter(|&&ratio| ratio > LATE);
        Some(Self {
            min: ratios.min()?,
            mean: ratios.mean()?,
            p95: ratios.percentile(95)?,
            max: ratios.max()?,
            late: late.count() as f64 / ratios.len() as f64,
        })
    }
}

impl BinSummary {
    fn new(bin: Bin, rows: &[&Outcome]) -> Self {
        let in_bin = || rows.iter().filter(|row| row.bin == bin);
        let times: Sample = in_bin().filter_map(|row| row.cct_ms).collect();
        let ratios: Sample = in_bin().filter_map(|row| row.normalized()).collect();
        Self {
            bin,
            completed: times.len(),
            mean_ms: times.mean(),
            normalized_mean: ratios.mean(),
        }
    }
}

impl Spread {
    fn new(rows: &[&Outcome]) -> Option<Self> {
        let mut by_repeat = BTreeMap::<u64, Vec<f64>>::new();
        for row in rows {
            by_repeat.entry(row.repeat).or_default().extend(row.cct_ms);
        }
        let means: Sample = by_repeat
            .into_values()
            .filter_map(|times| Sample::from_iter(times).mean())
            .collect();
        Some(Self {
            repeats: means.len(),
            min_ms: means.min()?,
            max_ms: means.max()?,
            sd_ms: means.standard_deviation()?,
        })
    }
}

impl Results {
    /// One for each policy, in the order in which the policies first appear.
    pub fn summaries(&self) -> Vec<Summary> {
        self.by_policy()
            .into_iter()
            .map(|(policy, rows)| Summary::new(policy, &rows))
            .collect()
    }

    /// A line of numbers for each policy, then the run's notes.
    pub fn summary_table(&self) -> String {
        let mut table = Section::new("", ["policy"]).with_numbers(Summary::COLUMNS);
        let summaries = self.summaries();
        table.rows = summaries.iter().map(Summary::cells).collect();
        let mut text = table.text();
        if self.run.lower_bound_ms.is_some() {
            let bound = show_time(self.run.lower_bound_ms);
            text += &format!("\nlower bound: no schedule has a mean below {bound}");
        }
        for summary in summaries {
            if let Some(deadlines) = summary.deadlines {
                text += &format!("\n{}: {}", summary.policy, deadlines.describe());
            }
        }
        for note in &self.run.notes {
            text += &format!("\nnote: {note}");
        }
        text
    }
}
