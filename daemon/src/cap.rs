//! The fixed limit on a host's paced flows together, which holds whatever their grants say.

use std::{num::NonZeroU32, time::Duration};

use convoy_scheduler::Rate;
use governor::{DefaultDirectRateLimiter, Quota, clock::Clock};

/// governor counts whole nanoseconds for each cell, so a cell must be far more than a byte.
pub(crate) const CELL: usize = 1024;
/// Longer than flows' buckets are deep, so that catching up after a late wake-up is not held back.
const BURST: Duration = Duration::from_millis(40);
/// The bounds on a burst, in cells: a few segments, and what governor can count.
const LEAST_CELLS: usize = 16;
const MOST_CELLS: usize = 1 << 30;

pub(crate) struct Cap {
    limiter: DefaultDirectRateLimiter,
    burst_bytes: usize,
}

impl Cap {
    pub(crate) fn new(link: Rate) -> Self {
        let burst_bytes = (link.0 * BURST.as_secs_f64()) as usize;
        let cells = (burst_bytes / CELL).clamp(LEAST_CELLS, MOST_CELLS);
        let period = Duration::try_from_secs_f64(CELL as f64 / link.0).unwrap_or_default();
        let quota = Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        let burst = NonZeroU32::new(cells as u32).unwrap_or(NonZeroU32::MIN);
        Self {
            limiter: DefaultDirectRateLimiter::direct(quota.allow_burst(burst)),
            burst_bytes: cells * CELL,
        }
    }

    /// The most to charge for at once.
    pub(crate) fn largest_charge(&self) -> usize {
        self.burst_bytes / 2
    }

    /// Pays for the whole cells in `owed`, or says how long to wait before trying again.
    pub(crate) fn pay(&self, owed: &mut usize) -> Result<(), Duration> {
        let Some(cells) = NonZeroU32::new((*owed / CELL) as u32) else {
            return Ok(());
        };
        if let Ok(Err(not_until)) = self.limiter.check_n(cells) {
            return Err(not_until.wait_time_from(self.limiter.clock().now()));
        }
        *owed %= CELL;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_a_burst_must_wait() {
        let cap = Cap::new(Rate(1000.0));
        let charge = || cap.pay(&mut cap.largest_charge());
        assert_eq!([charge(), charge()], [Ok(()), Ok(())]);
        assert!(charge().is_err());
    }
}
