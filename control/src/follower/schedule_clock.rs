//! The clock on which a daemon waits for what depends on the coordinator.
//!
//! A client cannot find its stream, nor a sender a peer's new address, while the coordinator is
//! away. So those waits run on *schedule time*, which advances only while a schedule is in force.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use convoy_scheduler::Timestamp;

/// A reading of the [`ScheduleClock`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ScheduleTime(Duration);

impl Add<Duration> for ScheduleTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl Sub for ScheduleTime {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

#[derive(Default)]
pub(crate) struct ScheduleClock {
    /// When the last schedule came, and what the clock read then.
    renewed: Timestamp,
    reading_then: ScheduleTime,
    /// When that schedule's grants run out.
    expires: Timestamp,
}

impl ScheduleClock {
    pub(super) fn renew(&mut self, lifetime: Duration, now: Timestamp) {
        self.reading_then = self.read(now);
        self.renewed = now;
        self.expires = now + lifetime;
    }

    /// Whether a schedule is in force.
    pub(crate) fn is_running(&self, now: Timestamp) -> bool {
        now < self.expires
    }

    pub(crate) fn read(&self, now: Timestamp) -> ScheduleTime {
        self.reading_then + (now.min(self.expires) - self.renewed)
    }

    /// When the clock will read `reading`, if that is before the schedule in force runs out.
    pub(crate) fn when(&self, reading: ScheduleTime) -> Option<Timestamp> {
        let then = self.renewed + (reading - self.reading_then);
        (then <= self.expires).then_some(then)
    }
}
