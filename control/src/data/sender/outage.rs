//! How long a peer has been out of reach.

use std::{fmt, time::Duration};

use convoy_scheduler::Timestamp;

use crate::follower::{ScheduleClock, ScheduleTime};

/// The driver breaks a connection whose peer has acknowledged nothing for this long.
pub const STALL: Duration = Duration::from_secs(10);
/// A connection that has lasted this long has carried what it was given.
const PROVEN: Duration = STALL.saturating_mul(3);

/// Why a connection could not be made, or has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Break {
    /// It was made, and then carried nothing for [`STALL`].
    Stalled,
    Failed(String),
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stalled => write!(f, "the connection carried nothing for {STALL:?}"),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

/// Times a circuit's outage. A peer's welcome does not end an outage that began with a stall: a
/// path that drops large packets lets every connection open, and then stall again.
#[derive(Default)]
pub(super) struct Outage {
    began: Option<(Timestamp, ScheduleTime)>,
    began_with_stall: bool,
    /// When the peer welcomed the current connection.
    welcomed: Option<Timestamp>,
}

impl Outage {
    /// Notes an attempt to connect, which starts an outage unless there is one.
    pub(super) fn note_dial(&mut self, clock: &ScheduleClock, now: Timestamp) {
        self.began.get_or_insert((now, clock.read(now)));
        self.welcomed = None;
    }

    pub(super) fn note_welcome(&mut self, now: Timestamp) {
        self.welcomed = Some(now);
        if !self.began_with_stall {
            self.end();
        }
    }

    pub(super) fn note_break(&mut self, cause: &Break, now: Timestamp) {
        let Some(welcomed) = self.welcomed else {
            return;
        };
        let has_stalled = *cause == Break::Stalled;
        if !has_stalled || now - welcomed >= PROVEN {
            self.end();
        }
        self.began_with_stall = has_stalled;
    }

    pub(super) fn end(&mut self) {
        self.began = None;
        self.began_with_stall = false;
    }

    pub(super) fn length(&self, now: Timestamp) -> Option<Duration> {
        self.began.map(|(began, _)| now - began)
    }

    /// Its length without the time in which the coordinator was away.
    pub(super) fn scheduled_length(
        &self,
        clock: &ScheduleClock,
        now: Timestamp,
    ) -> Option<Duration> {
        self.began.map(|(_, began)| clock.read(now) - began)
    }
}
