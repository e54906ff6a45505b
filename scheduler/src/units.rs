//! Sizes, rates and instants, and how users write them.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Sub},
    str::FromStr,
    time::Duration,
};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

const BITS_PER_BYTE: f64 = 8.0;
const BYTES_PER_MEGABIT: f64 = 1e6 / BITS_PER_BYTE;

/// A size or a rate that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

/// A number of bytes. Arithmetic saturates.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self(0), Add::add)
    }
}

impl FromStr for Bytes {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        match text.trim().parse::<ByteSize>() {
            // The parser saturates, so the largest value stands for an overflow.
            Ok(size) if size.0 < u64::MAX => Ok(Self(size.0)),
            _ => Err(UnitError(format!(
                "{text:?} is not a size; write it like 512, 10MB or 1.5GiB"
            ))),
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).display().si().fmt(f)
    }
}

/// Bytes per second.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rate(pub f64);

impl Rate {
    /// The rate of a link sold as so many Mbit/s.
    pub const fn mbit(megabits: f64) -> Self {
        Self(megabits * BYTES_PER_MEGABIT)
    }

    /// This rate in Mbit/s.
    pub fn as_mbit(self) -> f64 {
        self.0 / BYTES_PER_MEGABIT
    }
}

impl FromStr for Rate {
    type Err = UnitError;

    /// Reads a positive rate whose unit says whether it counts bits or bytes.
    fn from_str(text: &str) -> Result<Self, UnitError> {
        let text = text.trim();
        let amount = |amount: &str| match amount.parse() {
            Ok(Bytes(count)) => Ok(count as f64),
            Err(_) => Err(UnitError(format!(
                "{text:?} is not a rate; write it like 250Mbit, 1Gbit or 12.5MB/s"
            ))),
        };
        let rate = if let Some(bits) = strip_bit_unit(text) {
            amount(&bits)? / BITS_PER_BYTE
        } else if let Some(bytes) = text.strip_suffix("B/s") {
            amount(bytes)?
        } else {
            let bare = text.trim_end_matches("/s").trim_end_matches(['b', 'B']);
            amount(bare)?;
            return Err(UnitError(format!(
                "the rate {text:?} is ambiguous; write {bare}bit for bits or {bare}B/s for bytes"
            )));
        };
        if rate < 1.0 {
            return Err(UnitError(format!(
                "the rate {text:?} must be at least 1B/s"
            )));
        }
        Ok(Self(rate))
    }
}

/// The amount before the unit, if the unit clearly counts bits.
fn strip_bit_unit(text: &str) -> Option<String> {
    let lower = text.to_ascii_lowercase();
    for unit in ["bit/s", "bits", "bit"] {
        if let Some(amount) = lower.strip_suffix(unit) {
            return Some(amount.to_owned());
        }
    }
    if let Some(amount) = text.strip_suffix("bps") {
        return Some(amount.to_owned());
    }
    // "100Mb/s" means bits, but people type "100mb/s" for both.
    let minds_case = text != lower;
    let amount = text.strip_suffix("b/s").filter(|_| minds_case)?;
    Some(amount.to_owned())
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.0 * BITS_PER_BYTE;
        let (scale, unit) = [(1e9, "Gbit"), (1e6, "Mbit"), (1e3, "kbit")]
            .into_iter()
            .find(|&(scale, _)| bits >= scale)
            .unwrap_or((1.0, "bit"));
        let to_two_decimals = (bits / scale * 100.0).round() / 100.0;
        f.pad(&format!("{to_two_decimals}{unit}"))
    }
}

/// An instant, as the time since an origin that the caller picks. Arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub Duration);

impl Add<Duration> for Timestamp {
    type Output = Self;
    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later))
    }
}

impl Sub for Timestamp {
    type Output = Duration;
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_read_in_bits_or_bytes() {
        for (text, expected) in [
            ("250Mbit", 31.25e6),
            ("1gbit", 125e6),
            ("1 Gbit/s", 125e6),
            ("100Mbps", 12.5e6),
            ("100Mb/s", 12.5e6),
            ("12.5MB/s", 12.5e6),
            ("1MiB/s", 1_048_576.0),
        ] {
            assert_eq!(text.parse(), Ok(Rate(expected)), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_rate_is_refused_with_both_readings() {
        for text in ["100M", "100MB", "100M/s"] {
            let error = text.parse::<Rate>().unwrap_err().to_string();
            assert!(
                error.contains("100Mbit") && error.contains("100MB/s"),
                "{error}"
            );
        }
    }

    #[test]
    fn impossible_amounts_are_refused() {
        for text in [
            "",
            "fast",
            "0Mbit",
            "-1Gbit",
            "NaNbit",
            "100mb/s",
            "999999999999PB/s",
        ] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
        for text in ["", "-1", "ten", "999999999999PB"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_unless_marked_binary() {
        for (text, expected) in [
            ("10MB", 10_000_000),
            ("10MiB", 10_485_760),
            ("0", 0),
            ("1B", 1),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(expected)), "{text}");
        }
    }
}
