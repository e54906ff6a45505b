//! The list of policies, and what each one's file must provide.

// Declared outside the macro below, where rustfmt would not find them.
mod aalo;
mod drf;
mod fair;
mod fifo;
mod forecast;
mod forecast_mean;
mod nc_drf;
mod ostb;
mod ps_p;
mod sebf;
mod sincronia;
mod tcp;
mod utopia;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Alpha, Settings, SettingsError,
    allocator::Allocator,
    coflow::{Known, Observed},
    settings::by_name,
};

macro_rules! policies {
    ($($variant:ident, $module:ident, $name:literal, $summary:literal;)*) => {
        /// A rule for sharing the fabric among coflows.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        #[non_exhaustive]
        pub enum Policy {
            $(#[doc = $summary] $variant,)*
        }

        impl Policy {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that users type.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn rule(self) -> Rule {
                match self { $(Self::$variant => $module::RULE,)* }
            }
        }
    };
}

policies! {
    Ostb, ostb, "ostb", "Queues by bytes sent, and a fair queue for wide coflows.";
    Forecast, forecast, "forecast", "Shortest expected bottleneck first.";
    Tcp, tcp, "tcp", "No pacing: TCP shares the links. Live only.";
    Fair, fair, "fair", "Max-min fairness among flows.";
    Fifo, fifo, "fifo", "Earliest arrival first.";
    Aalo, aalo, "aalo", "Queues by bytes sent.";
    NcDrf, nc_drf, "nc-drf", "Equal progress, judged by flow counts.";
    PsP, ps_p, "ps-p", "Each port split evenly among coflows.";
    Drf, drf, "drf", "Equal progress, judged by sizes.";
    Sebf, sebf, "sebf", "Smallest remaining bottleneck first.";
    Sincronia, sincronia, "sincronia", "Sincronia's primal-dual order.";
    Utopia, utopia, "utopia", "Smallest first, and none later than under `drf`.";
    ForecastMean, forecast_mean, "forecast-mean", "`forecast` without its pilots, for comparison.";
}

/// A policy's definition: each policy's file holds one, named `RULE`.
pub(crate) struct Rule {
    pub allocate: Allocate,
    pub review: Review,
}

/// Takes coflows in arrival order, grants their rates, and leaves them most urgent first.
pub(crate) enum Allocate {
    Blind(fn(&mut Round, &mut [Observed], &mut Allocator)),
    Sighted(fn(&mut Round, &mut [Known], &mut Allocator)),
}

/// When a policy wants to run again, besides whenever a flow starts or ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Review {
    Never,
    /// When a coflow's bytes sent reach [`Settings::next_threshold`].
    AtThresholds,
    /// Whenever bytes have moved.
    Always,
}

/// The circumstances of one allocation.
pub(crate) struct Round<'a> {
    pub settings: &'a Settings,
    /// The fair queue's share, which OSTB replaces when it is automatic.
    pub alpha: f64,
}

impl<'a> Round<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        let alpha = match settings.alpha {
            Alpha::Fixed(share) => share,
            Alpha::Auto => 0.0,
        };
        Self { settings, alpha }
    }
}

/// Sorts by a key that is not negative. Keys that differ only by rounding tie, and ties keep their order.
fn rank<T>(coflows: &mut [T], key: impl Fn(&T) -> f64) {
    const NOISE_BITS: u32 = 20;
    coflows.sort_by_cached_key(|coflow| {
        (key(coflow).abs().to_bits() + (1 << (NOISE_BITS - 1))) >> NOISE_BITS
    });
}

impl Policy {
    /// Whether the policy uses the sizes that flows declare.
    pub fn sees_sizes(self) -> bool {
        matches!(self.rule().allocate, Allocate::Sighted(_))
    }

    pub fn review(self) -> Review {
        self.rule().review
    }
}

impl From<Policy> for &'static str {
    fn from(policy: Policy) -> Self {
        policy.name()
    }
}

impl FromStr for Policy {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        by_name(Self::ALL, text, "policy")
    }
}

impl TryFrom<String> for Policy {
    type Error = SettingsError;

    fn try_from(text: String) -> Result<Self, SettingsError> {
        text.parse()
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
