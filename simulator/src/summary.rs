//! The figures by which policies are compared.

use std::collections::BTreeMap;

use convoy_scheduler::Policy;
use serde::Serialize;

use crate::{
    Bin, Outcome, Results,
    page::{Section, show_ratio, show_time},
};

/// A coflow is late if its normalized CCT is above this.
const LATE: f64 = 1.001;

/// One policy's figures, over all repeats. Times count completed coflows only, and are `None` without any.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub policy: Policy,
    pub completed: usize,
    /// Failed or cancelled.
    pub failed: usize,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub normalized: Option<Normalized>,
    pub bins: Vec<BinSummary>,
    /// `None` with fewer than two repeats.
    pub spread: Option<Spread>,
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

/// Values in ascending order.
pub(crate) struct Sample(pub Vec<f64>);

impl FromIterator<f64> for Sample {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl Sample {
    fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().sum::<f64>() / self.0.len() as f64)
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> Option<f64> {
        self.0
            .get((self.0.len() * percent).div_ceil(100).saturating_sub(1))
            .copied()
    }
}

impl Summary {
    pub(crate) fn new(policy: Policy, rows: &[&Outcome]) -> Self {
        let times: Sample = rows.iter().filter_map(|row| row.cct_ms).collect();
        let bins = Bin::ALL.map(|bin| {
            let rows = || rows.iter().filter(|row| row.bin == bin);
            let times: Sample = rows().filter_map(|row| row.cct_ms).collect();
            let normalized_mean = rows()
                .filter_map(|row| row.normalized())
                .collect::<Sample>()
                .mean();
            BinSummary {
                bin,
                completed: times.0.len(),
                mean_ms: times.mean(),
                normalized_mean,
            }
        });
        Self {
            policy,
            completed: times.0.len(),
            failed: rows.len() - times.0.len(),
            mean_ms: times.mean(),
            p50_ms: times.percentile(50),
            p95_ms: times.percentile(95),
            p99_ms: times.percentile(99),
            normalized: Normalized::new(&rows.iter().filter_map(|row| row.normalized()).collect()),
            bins: bins.into(),
            spread: Spread::new(rows),
        }
    }

    pub(crate) const HEADER: [&str; 11] = [
        "policy",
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

    pub(crate) fn cells(&self) -> Vec<String> {
        let mut cells = vec![
            self.policy.to_string(),
            self.completed.to_string(),
            self.failed.to_string(),
        ];
        cells.extend([self.mean_ms, self.p50_ms, self.p95_ms, self.p99_ms].map(show_time));
        if let Some(spread) = self.spread {
            cells[3] += &format!(" ± {}", show_time(Some(spread.sd_ms)));
        }
        let ratios = self.normalized.map_or([None; 3], |ratios| {
            [ratios.mean, ratios.p95, ratios.max].map(Some)
        });
        cells.extend(ratios.map(show_ratio));
        cells.push(self.normalized.map_or("-".to_owned(), |ratios| {
            format!("{:.1}%", 100.0 * ratios.late)
        }));
        cells
    }
}

impl Normalized {
    fn new(ratios: &Sample) -> Option<Self> {
        Some(Self {
            min: ratios.percentile(0)?,
            mean: ratios.mean()?,
            p95: ratios.percentile(95)?,
            max: ratios.percentile(100)?,
            late: ratios.0.iter().filter(|&&ratio| ratio > LATE).count() as f64
                / ratios.0.len() as f64,
        })
    }
}

impl Spread {
    fn new(rows: &[&Outcome]) -> Option<Self> {
        let mut repeats = BTreeMap::<u64, Vec<f64>>::new();
        rows.iter()
            .for_each(|row| repeats.entry(row.repeat).or_default().extend(row.cct_ms));
        let means: Sample = repeats
            .into_values()
            .filter_map(|times| Sample::from_iter(times).mean())
            .collect();
        let (repeats, mean) = (
            Some(means.0.len()).filter(|&count| count > 1)?,
            means.mean()?,
        );
        let squares: f64 = means.0.iter().map(|value| (value - mean).powi(2)).sum();
        let sd_ms = (squares / (repeats - 1) as f64).sqrt();
        Some(Self {
            repeats,
            min_ms: means.percentile(0)?,
            max_ms: means.percentile(100)?,
            sd_ms,
        })
    }
}

impl Results {
    /// Each policy's rows, in the order in which the policies first appear.
    pub(crate) fn by_policy(&self) -> Vec<(Policy, Vec<&Outcome>)> {
        let mut groups: Vec<(Policy, Vec<&Outcome>)> = Vec::new();
        for row in &self.rows {
            match groups.iter_mut().find(|(policy, _)| *policy == row.policy) {
                Some((_, rows)) => rows.push(row),
                None => groups.push((row.policy, vec![row])),
            }
        }
        groups
    }

    pub fn summaries(&self) -> Vec<Summary> {
        self.by_policy()
            .iter()
            .map(|(policy, rows)| Summary::new(*policy, rows))
            .collect()
    }

    /// A line of figures for each policy, then the run's notes.
    pub fn summary_table(&self) -> String {
        let rows = self.summaries().iter().map(Summary::cells).collect();
        let table = Section {
            rows,
            ..Section::new("", Summary::HEADER, 1)
        }
        .text();
        self.run
            .notes
            .iter()
            .fold(table, |text, note| format!("{text}\nnote: {note}"))
    }
}
