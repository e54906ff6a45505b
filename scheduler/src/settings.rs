//! The policy and its parameters.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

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
        let problem = if !(0.0..=1.0).contains(&self.beta) {
            format!("beta is {}; it must be from 0 to 1", self.beta)
        } else if self.queues == 0 {
            "queues is 0; there must be at least 1".to_owned()
        } else if self.first_threshold == Bytes(0) {
            "the first threshold is 0; it must be at least 1 byte".to_owned()
        } else if !(self.threshold_factor > 1.0 && self.threshold_factor.is_finite()) {
            format!(
                "the threshold factor is {}; it must be a number above 1",
                self.threshold_factor
            )
        } else {
            return Ok(());
        };
        Err(SettingsError(problem))
    }

    /// The total at which a coflow that has sent `sent` is next demoted, unless it is in the last queue.
    pub fn next_threshold(&self, sent: Bytes) -> Option<Bytes> {
        self.thresholds().find(|&threshold| threshold > sent)
    }

    pub(crate) fn queue_for(&self, sent: Bytes) -> u8 {
        self.thresholds()
            .take_while(|&threshold| threshold <= sent)
            .count() as u8
    }

    pub(crate) fn last_queue(&self) -> u8 {
        self.queues.saturating_sub(1)
    }

    fn thresholds(&self) -> impl Iterator<Item = Bytes> {
        std::iter::successors(Some(self.first_threshold.0 as f64), |last| {
            Some(last * self.threshold_factor)
        })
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
        Self::fixed(text.trim().parse().map_err(|_| Self::invalid(text))?)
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&'static str")]
pub enum FairQueue {
    #[default]
    NcDrf,
    PsP,
    Fair,
}

impl From<FairQueue> for &'static str {
    fn from(rule: FairQueue) -> Self {
        match rule {
            FairQueue::NcDrf => "nc-drf",
            FairQueue::PsP => "ps-p",
            FairQueue::Fair => "fair",
        }
    }
}

impl FromStr for FairQueue {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        by_name(
            &[Self::NcDrf, Self::PsP, Self::Fair],
            text,
            "fair queue rule",
        )
    }
}

impl TryFrom<String> for FairQueue {
    type Error = SettingsError;

    fn try_from(text: String) -> Result<Self, SettingsError> {
        text.parse()
    }
}

impl fmt::Display for FairQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad((*self).into())
    }
}

/// Finds the choice that `text` names, in any letter case.
pub(crate) fn by_name<T>(choices: &[T], text: &str, kind: &str) -> Result<T, SettingsError>
where
    T: Copy + Into<&'static str>,
{
    let named = choices
        .iter()
        .copied()
        .find(|&choice| choice.into().eq_ignore_ascii_case(text.trim()));
    named.ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&choice| choice.into()).collect();
        SettingsError(format!(
            "{text:?} is not a {kind}; choose from {}",
            names.join(", ")
        ))
    })
}
