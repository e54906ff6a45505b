//! One measured quantity.

use std::fmt;

use serde::Serialize;

/// The samples of one quantity, with what it is held against.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    pub what: String,
    pub unit: &'static str,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    /// In the order in which they were taken.
    pub samples: Vec<f64>,
    /// What the row that this one is compared with measured.
    pub baseline: Option<String>,
    /// This median divided by the baseline's.
    pub ratio: Option<f64>,
    /// Applies to the ratio if there is a baseline, and otherwise to the median.
    pub target: Option<Target>,
    pub met: Option<bool>,
}

impl Row {
    pub fn new(
        what: impl Into<String>,
        unit: &'static str,
        samples: impl IntoIterator<Item = f64>,
    ) -> Self {
        let samples: Vec<f64> = samples.into_iter().collect();
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
        let last = sorted.len().saturating_sub(1);
        Self {
            what: what.into(),
            unit,
            median: at(last / 2).midpoint(at(last.div_ceil(2))),
            min: at(0),
            max: at(last),
            samples,
            baseline: None,
            ratio: None,
            target: None,
            met: None,
        }
    }

    /// A row of one number from each of `samples`.
    pub(super) fn of<T>(
        what: impl Into<String>,
        unit: &'static str,
        samples: &[T],
        pick: impl Fn(&T) -> f64,
    ) -> Self {
        Self::new(what, unit, samples.iter().map(pick))
    }

    /// Compares this row with `baseline`, which the benchmark should return too.
    #[must_use]
    pub fn against(mut self, baseline: &Row) -> Self {
        self.baseline = Some(baseline.what.clone());
        self.ratio = Some(self.median / baseline.median);
        self.judge();
        self
    }

    /// Sets the target, and with it whether that is met.
    #[must_use]
    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self.judge();
        self
    }

    fn judge(&mut self) {
        let value = self.ratio.unwrap_or(self.median);
        self.met = self.target.map(|target| target.admits(value));
    }

    /// Whether it has samples, all of them finite.
    pub(super) fn is_measured(&self) -> bool {
        self.min.is_finite() && self.max.is_finite()
    }
}

/// The values that count as good enough, bounds included.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Between(f64, f64),
}

impl Target {
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(most) => value <= most,
            Self::AtLeast(least) => value >= least,
            Self::Between(least, most) => (least..=most).contains(&value),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(most) => write!(f, "at most {most}"),
            Self::AtLeast(least) => write!(f, "at least {least}"),
            Self::Between(least, most) => write!(f, "{least} to {most}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_give_a_median_and_a_range() {
        for (samples, expected) in [
            (vec![4.0], [4.0, 4.0, 4.0]),
            (vec![9.0, 1.0, 2.0], [1.0, 2.0, 9.0]),
            (vec![9.0, 1.0, 2.0, 4.0], [1.0, 3.0, 9.0]),
        ] {
            let row = Row::new("time", "s", samples);
            assert_eq!([row.min, row.median, row.max], expected);
        }
    }

    #[test]
    fn a_target_judges_the_ratio_when_there_is_a_baseline() {
        let baseline = Row::new("theirs", "s", [10.0]);
        let ours = Row::new("ours", "s", [11.0]).target(Target::AtMost(1.2));
        assert_eq!(ours.met, Some(false));
        assert_eq!(ours.against(&baseline).met, Some(true));
    }

    #[test]
    fn a_row_with_a_missing_or_broken_sample_is_not_a_measurement() {
        for samples in [
            vec![],
            vec![1.0, f64::NAN, 2.0],
            vec![1.0, -f64::NAN],
            vec![f64::INFINITY],
        ] {
            assert!(!Row::new("time", "s", samples).is_measured());
        }
    }
}
