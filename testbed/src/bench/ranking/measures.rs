//! The numbers by which choosers are compared.

use super::{scenario::*, trial::Trial};
use crate::bench::{Row, Target};

/// The choosers that are held to the paper's margins.
const JUDGED: [&str; 2] = ["scaled", "soonest"];

/// One chooser's trials, under one load.
pub(super) struct Series {
    pub(super) chooser: &'static str,
    pub(super) trials: Vec<Trial>,
}

pub(super) struct Measure {
    name: &'static str,
    unit: &'static str,
    of: fn(&Trial) -> f64,
    /// Against random placement.
    target: Option<Target>,
}

pub(super) const MEAN_TIME: Measure = Measure {
    name: "mean",
    unit: "ms",
    of: Trial::mean,
    target: Some(Target::AtMost(MEAN)),
};
pub(super) const SPREAD: Measure = Measure {
    name: "deviation",
    unit: "ms",
    of: Trial::deviation,
    target: Some(Target::AtMost(DEVIATION)),
};
pub(super) const P99: Measure = Measure {
    name: "p99",
    unit: "ms",
    of: Trial::p99,
    target: None,
};
pub(super) const ANSWERS: Measure = Measure {
    name: "throughput",
    unit: "queries/s",
    of: |trial| trial.throughput,
    target: Some(Target::AtLeast(THROUGHPUT)),
};
pub(super) const FAILURES: Measure = Measure {
    name: "failures",
    unit: "queries",
    of: |trial| trial.failures as f64,
    target: None,
};

impl Measure {
    fn row(&self, Series { chooser, trials }: &Series, load: &str) -> Row {
        Row::of(
            format!("{}, {load}, {chooser}", self.name),
            self.unit,
            trials,
            self.of,
        )
    }

    /// A row for each chooser, against the first unless that measured zero.
    pub(super) fn rows(&self, all: &[Series], load: &str) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for series in all {
            let mut row = self.row(series, load);
            if let Some(baseline) = rows.first().filter(|baseline| baseline.median > 0.0) {
                row = row.against(baseline);
            }
            rows.push(row);
        }
        rows
    }

    /// The same, with the paper's margin as a target.
    pub(super) fn judged_rows(&self, all: &[Series], load: &str) -> Vec<Row> {
        let judge = |(row, series): (Row, &Series)| match self.target {
            Some(target) if JUDGED.contains(&series.chooser) => row.target(target),
            _ => row,
        };
        self.rows(all, load)
            .into_iter()
            .zip(all)
            .map(judge)
            .collect()
    }

    /// `soonest` against `least-utilised`, which it is to beat.
    pub(super) fn rivalry(&self, all: &[Series], load: &str) -> Option<Row> {
        let row_of = |chooser| Some(self.row(all.iter().find(|one| one.chooser == chooser)?, load));
        let mut row = row_of("soonest")?.against(&row_of("least-utilised")?);
        row.what += " over least-utilised";
        Some(row.target(Target::AtMost(1.0)))
    }
}
