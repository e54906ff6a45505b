//! The clock on which the coordinator times others' silence.
//!
//! A coordinator that is paused or cut off hears nothing, and must not take that for the death of
//! every host and client. So host timeouts, leases and jobs' deadlines run on *contact time*, which
//! advances only between one sign of the outside world and the next.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use convoy_scheduler::Timestamp;

/// Idle daemons report twice a second, so a longer gap, beyond the sync interval, is an absence.
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// What an absence counts for. It is not nothing, so that timeouts still run out when the only
/// contact is a client that calls now and then.
const ABSENCE_CREDIT: Duration = Duration::from_millis(250);

/// How long daemons take to find a coordinator that has started, or is back from an absence: one
/// dial that times out, and the pause before the next.
const RECONNECTION: Duration = Duration::from_millis(1250);

/// Where a daemon or a client is, seen from the coordinator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    /// On the coordinator's own machine, so hearing it says nothing of the network.
    #[default]
    Local,
    Remote,
}

/// A reading of the [`ContactClock`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ContactTime(Duration);

impl Add<Duration> for ContactTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl Sub for ContactTime {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

pub(crate) struct ContactClock {
    reading: ContactTime,
    last_contact: Timestamp,
    /// When the coordinator started, or came back from its last absence.
    present_since: Timestamp,
}

impl ContactClock {
    pub(crate) fn start(now: Timestamp) -> Self {
        Self {
            reading: ContactTime::default(),
            last_contact: now,
            present_since: now,
        }
    }

    pub(crate) fn now(&self) -> ContactTime {
        self.reading
    }

    /// Whether a host that is not connected may only be on its way back to the coordinator.
    pub(crate) fn hosts_are_reconnecting(&self, now: Timestamp) -> bool {
        now - self.present_since < RECONNECTION
    }

    /// Counts the time since the last contact, unless the coordinator was absent for it.
    pub(crate) fn note_contact(&mut self, sync_interval: Duration, now: Timestamp) {
        let gap = now - self.last_contact;
        if gap > LONGEST_GAP + sync_interval {
            self.reading = self.reading + ABSENCE_CREDIT;
            self.present_since = now;
        } else {
            self.reading = self.reading + gap;
        }
        self.last_contact = self.last_contact.max(now);
    }
}
