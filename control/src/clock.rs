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
use serde::{Deserialize, Serialize};

/// Idle daemons report twice a second, so a longer gap, beyond the sync interval, is an absence.
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// What an absence counts for. It is not nothing, so that timeouts still run out when the only
/// contact is a client that calls now and then.
const ABSENCE_CREDIT: Duration = Duration::from_millis(250);

/// How long daemons take to find a coordinator that has started, or is back from an absence: one
/// dial that times out, and the pause before the next.
const RECONNECTION: Duration = Duration::from_millis(1250);
/// No request waits longer for them, even if one absence follows another.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Where a daemon or a client is, seen from the coordinator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    last_remote_contact: Timestamp,
    last_tick: Timestamp,
    /// When the coordinator started, or came back from its last absence.
    present_since: Timestamp,
    /// The longest time over which daemons have been told to spread their tries to reconnect.
    spread: Duration,
}

impl ContactClock {
    pub(crate) fn start(now: Timestamp) -> Self {
        Self {
            reading: ContactTime::default(),
            last_contact: now,
            last_remote_contact: now,
            last_tick: now,
            present_since: now,
            spread: Duration::ZERO,
        }
    }

    pub(crate) fn now(&self) -> ContactTime {
        self.reading
    }

    pub(crate) fn allow_for_spread(&mut self, spread: Duration) {
        self.spread = self.spread.max(spread);
    }

    /// Whether a host that is not connected may only be on its way back to the coordinator.
    pub(crate) fn hosts_are_reconnecting(&self, now: Timestamp) -> bool {
        now - self.present_since < RECONNECTION + self.spread || self.has_been_paused(now)
    }

    /// Whether a request that has `waited` so long for hosts should go on waiting.
    pub(crate) fn is_worth_waiting(&self, waited: Duration, now: Timestamp) -> bool {
        waited < LONGEST_WAIT + self.spread && self.hosts_are_reconnecting(now)
    }

    /// Notes that the coordinator is running, as it does several times a second.
    pub(crate) fn note_tick(&mut self, now: Timestamp) {
        if self.has_been_paused(now) {
            self.present_since = now;
        }
        self.last_tick = now;
    }

    pub(crate) fn last_tick(&self) -> Timestamp {
        self.last_tick
    }

    fn has_been_paused(&self, now: Timestamp) -> bool {
        now - self.last_tick > LONGEST_GAP
    }

    /// Notes word from another machine. The first after a silence may be the end of a cut, even if
    /// no host was being missed.
    pub(crate) fn note_remote(&mut self, sync_interval: Duration, now: Timestamp) {
        if is_absence(now - self.last_remote_contact, sync_interval) {
            self.present_since = now;
        }
        self.last_remote_contact = self.last_remote_contact.max(now);
    }

    /// Counts the time since the last contact, unless the coordinator was absent for it.
    pub(crate) fn note_contact(&mut self, sync_interval: Duration, now: Timestamp) {
        let gap = now - self.last_contact;
        if is_absence(gap, sync_interval) {
            self.reading = self.reading + ABSENCE_CREDIT;
            self.present_since = now;
        } else {
            self.reading = self.reading + gap;
        }
        self.last_contact = self.last_contact.max(now);
    }
}

fn is_absence(gap: Duration, sync_interval: Duration) -> bool {
    gap > LONGEST_GAP + sync_interval
}
