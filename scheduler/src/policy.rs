//! The list of policies, and what each one's file must provide.

mod aalo;
mod drf;
mod fair;
mod fifo;
mod forecast;
mod forecast_mean;
mod informed;
mod nc_drf;
mod ostb;
mod ps_p;
mod sebf;
mod sincronia;
mod tcp;
mod utopia;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    Alpha, Settings, SettingsError,
    allocator::Allocator,
    coflow::{Known, Observed},
    settings::parse_choice,
};

/// A rule for sharing the fabric among coflows.
#[derive(
    Debug,
    Clone,
    Copy,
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
#[serde(try_from = "String", into = "&'static str")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Policy {
    /// Queues by bytes sent, and a fair queue for wide coflows.
    Ostb,
    /// Shortest expected bottleneck first.
    Forecast,
    /// No pacing: TCP shares the links. Live only.
    Tcp,
    /// Max-min fairness among flows.
    Fair,
    /// Earliest arrival first.
    Fifo,
    /// Queues by bytes sent.
    Aalo,
    /// Equal progress, judged by flow counts.
    NcDrf,
    /// Each port split evenly among coflows.
    PsP,
    /// Equal progress, judged by sizes.
    Drf,
    /// Smallest remaining bottleneck first.
    Sebf,
    /// Sincronia's primal-dual order.
    Sincronia,
    /// Smallest first, and none later than under `drf`.
    Utopia,
    /// `forecast` without its pilots, for comparison.
    ForecastMean,
    /// Sizes where they are known, and `forecast` where not.
    Informed,
}

impl Policy {
    /// Every policy.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The name that users type.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the policy uses the sizes that flows declare.
    pub fn sees_sizes(self) -> bool {
        matches!(self.rule().allocate, Allocate::SizeAware(_))
    }

    /// When the policy wants to run again.
    pub fn review(self) -> Review {
        self.rule().review
    }

    /// Whether it serves some coflows before others. If not, they all share each link.
    #[doc(hidden)]
    pub fn has_order(self) -> bool {
        !matches!(
            self,
            Self::Tcp | Self::Fair | Self::NcDrf | Self::PsP | Self::Drf
        )
    }

    /// Whether it moves coflows down through queues.
    #[doc(hidden)]
    pub fn has_queues(self) -> bool {
        self.review() == Review::AtThresholds
    }

    pub(crate) fn rule(self) -> Rule {
        match self {
            Self::Ostb => ostb::RULE,
            Self::Forecast => forecast::RULE,
            Self::Tcp => tcp::RULE,
            Self::Fair => fair::RULE,
            Self::Fifo => fifo::RULE,
            Self::Aalo => aalo::RULE,
            Self::NcDrf => nc_drf::RULE,
            Self::PsP => ps_p::RULE,
            Self::Drf => drf::RULE,
            Self::Sebf => sebf::RULE,
            Self::Sincronia => sincronia::RULE,
            Self::Utopia => utopia::RULE,
            Self::ForecastMean => forecast_mean::RULE,
            Self::Informed => informed::RULE,
        }
    }
}

impl FromStr for Policy {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        parse_choice(text, "policy")
    }
}

impl TryFrom<String> for Policy {
    type Error = SettingsError;

    fn try_from(text: String) -> Result<Self, SettingsError> {
        text.parse()
    }
}

/// A policy's definition: each policy's file holds one, named `RULE`.
pub(crate) struct Rule {
    pub allocate: Allocate,
    pub review: Review,
}

/// Takes coflows in arrival order, grants their rates, and leaves them most urgent first.
pub(crate) enum Allocate {
    SizeBlind(fn(&mut Round, &mut [Observed], &mut Allocator)),
    SizeAware(fn(&mut Round, &mut [Known], &mut Allocator)),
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
    /// How many of the last coflows in the order are equals. If their tenant is lent more, they
    /// share it evenly, and the others take it in turn.
    pub equals: usize,
}

impl<'a> Round<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        let alpha = match settings.alpha {
            Alpha::Fixed(share) => share,
            Alpha::Auto => 0.0,
        };
        Self {
            settings,
            alpha,
            equals: 0,
        }
    }
}

/// Sorts by a key that is not negative. Keys that differ only by rounding tie, and ties keep their
/// order.
fn rank<T>(items: &mut [T], key: impl Fn(&T) -> f64) {
    /// How many of a key's 52 bits of fraction are rounded away, which leaves about ten digits.
    const NOISE_BITS: u32 = 20;
    const HALF: u64 = 1 << (NOISE_BITS - 1);
    items.sort_by_cached_key(|item| {
        // The bits of floats that are not negative sort as the floats do. `abs` mends -0.
        let bits = key(item).abs().to_bits();
        (bits + HALF) >> NOISE_BITS
    });
}
