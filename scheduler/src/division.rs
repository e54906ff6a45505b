//! Who is owed what, before any policy has a say: tenants, priorities, limits and deadlines.

use std::{ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{Rate, Route, SettingsError, settings::parse_choice};

/// Beyond these, one tenant's share would be lost in the rounding of another's.
const WEIGHTS: RangeInclusive<f64> = 0.001..=1_000_000.0;
/// Bytes a second.
const CEILINGS: RangeInclusive<f64> = 1.0..=1e18;

/// A coflow's rank among those of its own tenant.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Priority {
    /// Goes before all others.
    High,
    #[default]
    Normal,
    /// Takes what the others leave, and just enough not to stall.
    Background,
}

impl FromStr for Priority {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        parse_choice(text, "priority")
    }
}

/// A tenant's claim on every link.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub weight: f64,
    /// The most that it gets of any one link.
    pub cap: Option<Rate>,
}

impl Default for Share {
    fn default() -> Self {
        Self {
            weight: 1.0,
            cap: None,
        }
    }
}

impl Share {
    pub fn validate(&self) -> Result<(), SettingsError> {
        if !WEIGHTS.contains(&self.weight) {
            let (least, most) = WEIGHTS.into_inner();
            return Err(SettingsError(format!(
                "the weight is {}; it must be positive, from {least} to {most}",
                self.weight
            )));
        }
        check_ceiling("cap", self.cap)
    }

    /// What it is sure of among `all` tenants, of which it is one.
    pub fn guarantee(self, all: impl Iterator<Item = Self>) -> Guarantee {
        let weights: f64 = all.map(|share| share.weight).sum();
        Guarantee {
            part: self.weight / weights,
            cap: self.cap,
        }
    }
}

/// Refuses a cap or a limit that is no rate. An error calls it a `kind`.
pub fn check_ceiling(kind: &str, ceiling: Option<Rate>) -> Result<(), SettingsError> {
    match ceiling {
        Some(rate) if !CEILINGS.contains(&rate.0) => Err(SettingsError(format!(
            "the {kind} is {rate}; it must be a rate of at least 1B/s"
        ))),
        _ => Ok(()),
    }
}

/// A missing cap or limit is an infinite one.
pub(crate) fn at_most(ceiling: Option<Rate>) -> f64 {
    ceiling.map_or(f64::INFINITY, |rate| rate.0)
}

/// What a tenant was sure of when a deadline was admitted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Guarantee {
    /// Of every link, from 0 to 1.
    pub part: f64,
    pub cap: Option<Rate>,
}

impl Guarantee {
    pub(crate) fn of(self, capacity: f64) -> f64 {
        (self.part * capacity).min(at_most(self.cap))
    }
}

/// What a coflow with an admitted deadline takes just now, before anything else is shared.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reservation {
    /// In seconds on any clock. The earliest is served first.
    pub deadline: f64,
    pub guarantee: Guarantee,
    /// The part of what each flow has left that it should send in a second. It may be infinite.
    pub pace: f64,
    /// The bytes that it would have left if it had kept to its plan.
    pub planned_left: f64,
}

/// Where one coflow stands.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Standing {
    /// An index into [`Division::tenants`].
    pub tenant: usize,
    pub priority: Priority,
    /// The most that it gets of any one link.
    pub limit: Option<Rate>,
    pub reservation: Option<Reservation>,
}

/// A rate that the caller has given to a flow, and has taken out of the links. It counts toward
/// shares, caps and limits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Held {
    pub coflow: usize,
    pub route: Route,
    pub rate: Rate,
}

/// How the links are divided. By default, the policy has all of them for all coflows.
#[derive(Debug, Clone, Default)]
pub struct Division {
    pub tenants: Vec<Share>,
    /// One for each coflow of the allocation.
    pub coflows: Vec<Standing>,
    pub held: Vec<Held>,
}

impl Division {
    /// Whether it leaves everything to the policy.
    pub fn is_plain(&self) -> bool {
        let Some(first) = self.coflows.first() else {
            return true;
        };
        let plain = Standing {
            limit: None,
            reservation: None,
            ..*first
        };
        self.tenants[first.tenant].cap.is_none() && self.coflows.iter().all(|other| *other == plain)
    }

    pub(crate) fn has_reservations(&self) -> bool {
        self.coflows.iter().any(|one| one.reservation.is_some())
    }
}
