//! Works out how much of its grant a flow can use.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate, Timestamp};

use super::bucket::{Bucket, DEPTH, Permit};
use crate::{enforcer::Usage, sync::URGENT_RISE};

/// How a flow is judged: over how long, and what share of its grant it may leave unused and still
/// count as keeping up.
struct Standard {
    period: Duration,
    tolerance: f64,
}

/// Streams come and go, so they are judged quickly; so is any flow that has given its grant back.
const QUICK: Standard = Standard {
    period: Duration::from_millis(20),
    tolerance: 0.1,
};
/// Other flows usually lag only for a moment, when the machine is busy.
const PATIENT: Standard = Standard {
    period: Duration::from_millis(100),
    tolerance: 0.3,
};
/// A flow asks for this much more than it used, so that its using more can be seen.
const HEADROOM: f64 = 1.25;
/// With this much waiting, a stream is taken to have as much as it can get.
const BACKLOG: u64 = 128 * 1024;

#[derive(Debug)]
pub(super) struct Meter {
    is_stream: bool,
    demand: Option<Rate>,
    shortfall: Bytes,
    /// Bytes were left waiting the last time that it asked.
    is_waiting: bool,
    period: Period,
}

/// What a flow has done since it was last judged.
#[derive(Debug)]
struct Period {
    began: Timestamp,
    used: f64,
    ever_waiting: bool,
    always_waiting: bool,
}

impl Period {
    fn begin(is_waiting: bool, now: Timestamp) -> Self {
        Self {
            began: now,
            used: 0.0,
            ever_waiting: is_waiting,
            always_waiting: is_waiting,
        }
    }
}

impl Meter {
    pub(super) fn new(is_stream: bool, usage: Usage, now: Timestamp) -> Self {
        Self {
            is_stream,
            demand: usage.demand,
            shortfall: usage.shortfall,
            is_waiting: false,
            period: Period::begin(false, now),
        }
    }

    /// The most that the flow can use; nothing while it uses all that it gets.
    pub(super) fn demand(&self) -> Option<Rate> {
        self.demand
    }

    pub(super) fn shortfall(&self) -> Bytes {
        self.shortfall
    }

    /// Whether it is a stream that sends now and then, and not all the time.
    pub(super) fn is_bursty(&self) -> bool {
        self.is_stream && self.demand.is_some()
    }

    /// Notes the answer to a request for `ready` bytes. Says whether the demand rose.
    pub(super) fn note(
        &mut self,
        ready: u64,
        permit: Permit,
        bucket: &mut Bucket,
        now: Timestamp,
    ) -> bool {
        let sent = match permit {
            Permit::Send(bytes) => bytes,
            Permit::WaitUntil(_) | Permit::Paused => 0,
        };
        self.is_waiting = sent < ready;
        self.period.used += sent as f64;
        self.period.ever_waiting |= self.is_waiting;
        self.period.always_waiting &= self.is_waiting;

        let Some(demand) = self.demand.filter(|_| self.is_stream && sent == 0) else {
            return false;
        };
        // A small burst asks for just enough to go on credit, so that a trickle does not keep
        // emptying the link.
        let need = bucket.lacks(ready) / DEPTH.as_secs_f64();
        if need <= demand.0 {
            return false;
        }
        let raised = Rate((HEADROOM * need).max(URGENT_RISE * demand.0));
        self.demand = (ready < BACKLOG).then_some(raised);
        bucket.take_spilled(now);
        self.period = Period::begin(self.is_waiting, now);
        true
    }

    /// Judges the period just past, if it is long enough. Says whether the demand changed.
    pub(super) fn review(&mut self, bucket: &mut Bucket, now: Timestamp) -> bool {
        let standard = if self.is_stream || self.demand.is_some() {
            QUICK
        } else {
            PATIENT
        };
        let length = now - self.period.began;
        if length < standard.period {
            return false;
        }
        let unused = self.count_unused(bucket, now);
        let keeps_up = unused <= standard.tolerance * (unused + self.period.used);
        let had_more = match self.demand {
            Some(_) => self.period.always_waiting,
            None => self.period.ever_waiting || !self.is_stream,
        };
        let before = self.demand;
        self.demand = None;
        if !(keeps_up && had_more) {
            let demand = Rate(HEADROOM * self.period.used / length.as_secs_f64());
            bucket.trim(demand);
            self.demand = Some(demand);
        }
        self.period = Period::begin(self.is_waiting, now);
        self.demand != before
    }

    /// Returns the part of the grant that has gone unused in this period. If the flow had bytes
    /// ready, that is its shortfall.
    pub(super) fn count_unused(&mut self, bucket: &mut Bucket, now: Timestamp) -> f64 {
        let unused = bucket.take_spilled(now);
        if self.period.ever_waiting && !self.is_stream {
            self.shortfall += Bytes(unused as u64);
        }
        unused
    }
}
