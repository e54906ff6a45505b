//! The policy and its parameters.

use std::{fmt, iter, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{Bytes, Policy};

/// A setting that is misspelt or out of range.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);

/// Everything that decides how a [`Scheduler`](crate::Scheduler) shares the fabric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub policy: Policy,
    /// The share of each port guaranteed to OSTB's fair queue.
    pub alpha: Alpha,
    /// A coflow that occupies more than this share of all ports goes to OSTB's fair queue.
    pub beta: f64,
    pub fair_queue: FairQueue,
    /// How many queues `ostb` and `aalo` keep.
    pub queues: u8,
    /// What a coflow may send before it leaves the first queue.
    pub first_threshold: Bytes,
    /// How much larger each queue's threshold is than the one before.
    pub threshold_factor: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::Ostb,
            alpha: Alpha::Fixed(0.3),
            beta: 0.7,
            fair_queue: FairQueue::NcDrf,
            queues: 10,
            first_threshold: Bytes(10_000_000),
            threshold_factor: 10.0,
        }
    }
}

impl Settings {
    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), SettingsError> {
        if let Alpha::Fixed(share) = self.alpha {
            Alpha::fixed(share)?;
        }
        let refuse = |cause: String| Err(SettingsError(cause));
        if !(0.0..=1.0).contains(&self.beta) {
            return refuse(format!("beta is {}; it must be from 0 to 1", self.beta));
        }
        if self.queues == 0 {
            return refuse("queues is 0; there must be at least 1".into());
        }
        if self.first_threshold == Bytes(0) {
            return refuse("the first threshold is 0; it must be at least 1 byte".into());
        }
        let factor = self.threshold_factor;
        if !(factor > 1.0 && factor.is_finite()) {
            return refuse(format!(
                "the threshold factor is {factor}; it must be a number above 1"
            ));
        }
        Ok(())
    }

    /// The total at which a coflow that has sent `sent` is next demoted, unless it is in the last
    /// queue.
    pub fn next_threshold(&self, sent: Bytes) -> Option<Bytes> {
        self.thresholds().find(|&threshold| threshold > sent)
    }

    /// These settings, with the default for each that the policy does not read.
    #[doc(hidden)]
    pub fn in_effect(&self) -> Self {
        if self.policy == Policy::Ostb {
            return self.clone();
        }
        let mut settings = Self {
            policy: self.policy,
            ..Self::default()
        };
        if self.policy.has_queues() {
            settings.queues = self.queues;
            settings.first_threshold = self.first_threshold;
            settings.threshold_factor = self.threshold_factor;
        }
        settings
    }

    /// Whether the coflows in this queue share alike, in place of taking turns.
    #[doc(hidden)]
    pub fn is_fair_queue(&self, queue: u8) -> bool {
        self.policy == Policy::Ostb && queue >= self.last_queue()
    }

    pub(crate) fn queue_for(&self, sent: Bytes) -> u8 {
        self.thresholds()
            .take_while(|&threshold| threshold <= sent)
            .count() as u8
    }

    pub(crate) fn last_queue(&self) -> u8 {
        self.queues.saturating_sub(1)
    }

    /// The bytes sent at which a coflow leaves each queue but the last.
    fn thresholds(&self) -> impl Iterator<Item = Bytes> {
        let first = self.first_threshold.0 as f64;
        iter::successors(Some(first), |last| Some(last * self.threshold_factor))
            .take(self.last_queue().into())
            .map(|threshold| Bytes(threshold as u64))
    }
}

/// The share of each port guaranteed to OSTB's fair queue.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenAlpha", into = "WrittenAlpha")]
pub enum Alpha {
    Fixed(f64),
    /// Chosen at each allocation from the load.
    Auto,
}

impl Alpha {
    fn fixed(share: f64) -> Result<Self, SettingsError> {
        if (0.0..=1.0).contains(&share) {
            Ok(Self::Fixed(share))
        } else {
            Err(Self::invalid(share))
        }
    }

    fn invalid(written: impl fmt::Debug) -> SettingsError {
        SettingsError(format!(
            "alpha is {written:?}; it must be a number from 0 to 1, or auto"
        ))
    }
}

impl FromStr for Alpha {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let share = text.trim().parse().map_err(|_| Self::invalid(text))?;
        Self::fixed(share)
    }
}

impl fmt::Display for Alpha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(share) => share.fmt(f),
            Self::Auto => f.pad("auto"),
        }
    }
}

/// An [`Alpha`] as a file has it.
#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "alpha must be a number from 0 to 1, or \"auto\""
)]
enum WrittenAlpha {
    Number(f64),
    Text(String),
}

impl TryFrom<WrittenAlpha> for Alpha {
    type Error = SettingsError;

    fn try_from(written: WrittenAlpha) -> Result<Self, SettingsError> {
        match written {
            WrittenAlpha::Number(share) => Self::fixed(share),
            WrittenAlpha::Text(text) => text.parse(),
        }
    }
}

impl From<Alpha> for WrittenAlpha {
    fn from(alpha: Alpha) -> Self {
        match alpha {
            Alpha::Fixed(share) => Self::Number(share),
            Alpha::Auto => Self::Text(alpha.to_string()),
        }
    }
}

/// How OSTB's fair queue divides its guaranteed share.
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
    VariantArray,
)]
#[serde(try_from = "String", into = "&'static str")]
#[strum(serialize_all = "kebab-case")]
pub enum FairQueue {
    /// Equal progress, judged by flow counts.
    #[default]
    NcDrf,
    /// Each port split evenly among coflows.
    PsP,
    /// Max-min fairness among flows.
    Fair,
}

impl FromStr for FairQueue {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        parse_choice(text, "fair queue rule")
    }
}

impl TryFrom<String> for FairQueue {
    type Error = SettingsError;

    fn try_from(text: String) -> Result<Self, SettingsError> {
        text.parse()
    }
}

/// Finds the variant that `text` names, in any letter case. An error calls it a `kind`.
pub(crate) fn parse_choice<T>(text: &str, kind: &str) -> Result<T, SettingsError>
where
    T: VariantArray + Copy + Into<&'static str>,
{
    let names: Vec<&str> = T::VARIANTS.iter().map(|&choice| choice.into()).collect();
    let is_wanted = |name: &&str| name.eq_ignore_ascii_case(text.trim());
    match names.iter().position(is_wanted) {
        Some(index) => Ok(T::VARIANTS[index]),
        None => Err(SettingsError(format!(
            "{text:?} is not a {kind}; choose from {}",
            names.join(", ")
        ))),
    }
}
