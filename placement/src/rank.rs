//! Entropy ranking (Chen and others, "Complexity Reduction: Local Activity Ranking by Resource
//! Entropy for QoS-aware Cloud Scheduling").

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, error::choose};

const DEFAULT_GHZ: f64 = 2.0;
const DEFAULT_UTILIZATION: f64 = 0.5;
/// It takes two changes for them to differ.
const MIN_SAMPLES: usize = 3;
/// The largest standard deviation that shares between 0 and 1 can have.
const FULL_SWING: f64 = 0.5;
/// A host is erratic when its scaled entropy is above this.
const ERRATIC_ABOVE: f64 = 0.25;
pub(crate) const MAX_CORES: f64 = 100_000.0;
pub(crate) const MAX_GHZ: f64 = 100.0;

/// How a window of samples becomes a rank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Formula {
    /// Weighs the entropy by the size of the swings, and is not fooled by a momentary lull.
    #[default]
    Scaled,
    /// cores × GHz × (1 − utilisation) × (1 − entropy).
    Paper,
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Paper {
            "paper"
        } else {
            "scaled"
        })
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(
            text,
            &[("scaled", Self::Scaled), ("paper", Self::Paper)],
            "formula",
        )
    }
}

/// A host's recent CPU use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Usable cores; a quota may make this a fraction.
    pub cores: f64,
    /// Clock speed; 2 GHz is assumed if absent.
    pub ghz: Option<f64>,
    /// Utilisation in percent, oldest first. Values are clamped to 0 to 100, and NaN is skipped.
    pub samples: Vec<f64>,
}

/// A rank and its factors: `cores × ghz × (1 − utilization) × (1 − entropy × swing)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rank {
    /// Higher is better. It orders hosts, and is not their capacity.
    pub rank: f64,
    /// Usable cores.
    pub cores: f64,
    /// Clock speed.
    pub ghz: f64,
    /// From 0 to 1; a half for a host with no samples.
    pub utilization: f64,
    /// The entropy of the changes, from 0 to 1; 0 for a host with fewer than three samples.
    pub entropy: f64,
    /// How much the entropy counts, from 0 to 1; always 1 under `paper`.
    pub swing: f64,
    /// Whether its use swings widely and irregularly. The same under both formulas.
    pub erratic: bool,
    /// How many samples were used.
    pub samples: usize,
    /// Whether the clock speed is the default.
    pub ghz_assumed: bool,
    /// Whether there were too few samples to find an entropy.
    pub entropy_assumed: bool,
}

impl Window {
    /// Ranks the host. Any window gives a finite rank.
    pub fn rank(&self, formula: Formula) -> Rank {
        let shares = self.shares();
        let (count, mean) = (shares.len().max(1) as f64, mean(&shares));
        let deviation = (shares
            .iter()
            .map(|share| (share - mean).powi(2))
            .sum::<f64>()
            / count)
            .sqrt();
        let scaled_swing = (deviation / FULL_SWING).min(1.0) + 0.0;
        let current = shares.last().copied().unwrap_or(DEFAULT_UTILIZATION);
        let (utilization, swing) = match formula {
            Formula::Scaled => (current.max(mean), scaled_swing),
            Formula::Paper => (current, 1.0),
        };
        let cores = if self.cores > 0.0 {
            self.cores.min(MAX_CORES)
        } else {
            0.0
        };
        let known_ghz = self.ghz.filter(|&ghz| ghz > 0.0 && ghz <= MAX_GHZ);
        let (ghz, entropy) = (known_ghz.unwrap_or(DEFAULT_GHZ), entropy(&shares));
        Rank {
            rank: cores * ghz * (1.0 - utilization) * (1.0 - entropy * swing),
            cores,
            ghz,
            utilization,
            entropy,
            swing,
            erratic: entropy * scaled_swing > ERRATIC_ABOVE,
            samples: shares.len(),
            ghz_assumed: known_ghz.is_none(),
            entropy_assumed: shares.len() < MIN_SAMPLES,
        }
    }

    /// The window with a steady load of `cores` on top. With no samples, that is on top of the default.
    #[must_use]
    pub fn plus(mut self, cores: f64) -> Self {
        if self.samples.is_empty() {
            self.samples.push(100.0 * DEFAULT_UTILIZATION);
        }
        self.samples
            .iter_mut()
            .for_each(|percent| *percent += 100.0 * cores / self.cores);
        self
    }

    pub(crate) fn shares(&self) -> Vec<f64> {
        let known = self.samples.iter().filter(|sample| !sample.is_nan());
        known
            .map(|percent| percent.clamp(0.0, 100.0) / 100.0)
            .collect()
    }
}

pub(crate) fn mean(shares: &[f64]) -> f64 {
    shares.iter().sum::<f64>() / shares.len().max(1) as f64
}

/// The entropy of the split of the changes into those below their mean and the rest.
fn entropy(shares: &[f64]) -> f64 {
    // In integers, the equal steps of a ramp are exactly equal to their mean.
    let levels: Vec<i64> = shares
        .iter()
        .map(|share| (share * 1e9).round() as i64)
        .collect();
    let [first, .., last] = levels[..] else {
        return 0.0;
    };
    let changes = levels.len() as i64 - 1;
    let below = levels
        .windows(2)
        .filter(|pair| (pair[1] - pair[0]) * changes < last - first)
        .count();
    let share = below as f64 / changes as f64;
    if below == 0 {
        0.0
    } else {
        -share * share.log2() - (1.0 - share) * (1.0 - share).log2()
    }
}
