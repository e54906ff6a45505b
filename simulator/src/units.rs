//! Conversions to the units that traces and results are written in.

use std::time::Duration;

pub(crate) const BYTES_PER_MB: f64 = 1e6;

/// Exact for whole milliseconds, which going through seconds would not be.
pub(crate) fn to_ms(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}
