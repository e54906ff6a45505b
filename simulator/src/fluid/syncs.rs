//! The instants at which the policy learns the bytes sent.

use std::time::Duration;

/// The share of an interval within which a time counts as on a sync.
const TOLERANCE: f64 = 1e-6;
/// Past this many intervals, a float can no longer tell one from the next.
const MAX_INTERVALS: f64 = 1e15;

/// A sync at every multiple of an interval, or at all times if that is zero.
pub(super) struct Syncs {
    /// In seconds.
    interval: f64,
}

impl Syncs {
    pub(super) fn every(interval: Duration) -> Self {
        let interval = interval.as_secs_f64();
        Self { interval }
    }

    /// Seconds from `now` until the first sync that is still to come and at least `wait` away.
    pub(super) fn until_first_after(&self, now: f64, wait: f64) -> f64 {
        if self.interval == 0.0 {
            return wait;
        }
        let next = (now / self.interval + TOLERANCE).floor() + 1.0;
        let after_wait = ((now + wait) / self.interval - TOLERANCE).ceil();
        after_wait.max(next) * self.interval - now
    }

    /// The time of the last sync that is not after `time`.
    pub(super) fn last_by(&self, time: f64) -> f64 {
        if self.interval == 0.0 || time / self.interval >= MAX_INTERVALS {
            return time;
        }
        let last = (time / self.interval + TOLERANCE).floor();
        (last * self.interval).min(time)
    }
}
