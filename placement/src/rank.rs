//! Entropy ranking (Chen and others, "Complexity Reduction: Local Activity Ranking by Resource
//! Entropy for QoS-aware Cloud Scheduling").

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, check::parse_variant};

/// Assumed of a host that does not know its clock speed.
const DEFAULT_GHZ: f64 = 2.0;
/// Assumed of a host with no samples, which then ranks between an idle one and a busy one.
const DEFAULT_UTILIZATION: f64 = 0.5;
/// It takes two changes for them to differ.
const MIN_SAMPLES: usize = 3;
/// The largest standard deviation that shares between 0 and 1 can have.
const FULL_SWING: f64 = 0.5;
/// A host is erratic when its scaled entropy is above this.
const ERRATIC_ABOVE: f64 = 0.25;
/// Far past any real host, and small enough to keep a rank finite.
pub(crate) const MAX_CORES: f64 = 100_000.0;
pub(crate) const MAX_GHZ: f64 = 100.0;

/// How a window of samples becomes a rank.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Formula {
    /// Weighs the entropy by the size of the swings, and is not fooled by a momentary lull.
    #[default]
    Scaled,
    /// cores × GHz × (1 − utilisation) × (1 − entropy).
    Paper,
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_variant(text, "formula")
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
        // Adding zero turns the -0 of an empty sum into 0.
        let scaled_swing = (standard_deviation(&shares) / FULL_SWING).min(1.0) + 0.0;
        let current = shares.last().copied().unwrap_or(DEFAULT_UTILIZATION);
        let utilization = match formula {
            Formula::Scaled => current.max(mean(&shares)),
            Formula::Paper => current,
        };
        let swing = match formula {
            Formula::Scaled => scaled_swing,
            Formula::Paper => 1.0,
        };
        let cores = if self.cores > 0.0 {
            self.cores.min(MAX_CORES)
        } else {
            0.0
        };
        let known_ghz = self.ghz.filter(|&ghz| ghz > 0.0 && ghz <= MAX_GHZ);
        let ghz = known_ghz.unwrap_or(DEFAULT_GHZ);
        let entropy = entropy(&shares);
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

    /// The window with a steady load of `cores` on top. With no samples, that is on top of the
    /// default.
    #[must_use]
    pub fn plus(mut self, cores: f64) -> Self {
        if self.samples.is_empty() {
            self.samples.push(100.0 * DEFAULT_UTILIZATION);
        }
        for percent in &mut self.samples {
            *percent += 100.0 * cores / self.cores;
        }
        self
    }

    /// From 0 to 1.
    pub(crate) fn mean_utilization(&self) -> f64 {
        mean(&self.shares())
    }

    /// The usable samples, from 0 to 1.
    fn shares(&self) -> Vec<f64> {
        self.samples
            .iter()
            .filter(|percent| !percent.is_nan())
            .map(|percent| percent.clamp(0.0, 100.0) / 100.0)
            .collect()
    }
}

/// Zero if there are no shares.
fn mean(shares: &[f64]) -> f64 {
    shares.iter().sum::<f64>() / shares.len().max(1) as f64
}

/// The population's standard deviation.
fn standard_deviation(shares: &[f64]) -> f64 {
    let mean = mean(shares);
    let squares: f64 = shares.iter().map(|share| (share - mean).powi(2)).sum();
    (squares / shares.len().max(1) as f64).sqrt()
}

/// The entropy of the split of the changes into those below their mean and the rest.
fn entropy(shares: &[f64]) -> f64 {
    // In whole billionths, the equal steps of a ramp are exactly equal to their mean.
    let levels: Vec<i64> = shares
        .iter()
        .map(|share| (share * 1e9).round() as i64)
        .collect();
    let [first, .., last] = levels[..] else {
        return 0.0;
    };
    let change_count = levels.len() as i64 - 1;
    let total_change = last - first;
    let below_mean = levels
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .filter(|change| change * change_count < total_change)
        .count();
    if below_mean == 0 {
        return 0.0;
    }
    let below = below_mean as f64 / change_count as f64;
    let rest = 1.0 - below;
    -below * below.log2() - rest * rest.log2()
}
