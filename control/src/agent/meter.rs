//! Works out how much of its grant a flow can use.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate, Timestamp};

use super::bucket::{Bucket, Permit};

/// Streams come and go, so they are judged quickly; so is any flow that has given its grant back.
const QUICK: Duration = Duration::from_millis(20);
/// Other flows usually lag only for a moment, when the machine is busy.
const PATIENT: Duration = Duration::from_millis(100);
/// A flow asks for this much more than it used, so that its using more can be seen.
const HEADROOM: f64 = 1.25;
/// With this much waiting, a stream is taken to have as much as it can get.
const BACKLOG: u64 = 128 * 1024;

#[derive(Debug)]
pub(super) struct Meter {
    stream: bool,
    /// The most that the flow can use; nothing while it uses all it gets.
    pub(super) demand: Option<Rate>,
    pub(super) shortfall: Bytes,
    since: Timestamp,
    used: f64,
    /// Bytes were left waiting the last time it asked.
    waiting: bool,
    ever_waiting: bool,
    always_waiting: bool,
}

impl Meter {
    pub(super) fn new(stream: bool, now: Timestamp) -> Self {
        Self {
            stream,
            demand: stream.then_some(Rate(0.0)),
            shortfall: Bytes(0),
            since: now,
            used: 0.0,
            waiting: false,
            ever_waiting: false,
            always_waiting: false,
        }
    }

    /// Notes the answer to a request for `ready` bytes. Says whether the demand rose, which cannot wait.
    pub(super) fn note(
        &mut self,
        ready: u64,
        permit: Permit,
        bucket: &mut Bucket,
        now: Timestamp,
    ) -> bool {
        let sent = if let Permit::Send(bytes) = permit {
            bytes
        } else {
            0
        };
        self.used += sent as f64;
        self.waiting = sent < ready;
        self.ever_waiting |= self.waiting;
        self.always_waiting &= self.waiting;

        // A small burst asks for just enough to clear it, so that a trickle does not keep emptying the link.
        let need = Rate(ready as f64 / QUICK.as_secs_f64());
        let starved = self
            .demand
            .is_some_and(|demand| need.0 > HEADROOM * demand.0);
        if !(self.stream && sent == 0 && starved) {
            return false;
        }
        self.demand = (ready < BACKLOG).then_some(need);
        bucket.take_spilled(now);
        self.restart(now);
        true
    }

    /// Judges the period just past, if it is long enough. Says whether the demand changed.
    pub(super) fn review(&mut self, bucket: &mut Bucket, now: Timestamp) -> bool {
        let quick = self.stream || self.demand.is_some();
        let period = now - self.since;
        if period < if quick { QUICK } else { PATIENT } {
            return false;
        }
        let spilled = self.close(bucket, now);
        let keeps_up = spilled <= if quick { 0.1 } else { 0.3 } * (spilled + self.used);
        let bottomless = match self.demand {
            Some(_) => keeps_up && self.always_waiting,
            None => keeps_up && (self.ever_waiting || !self.stream),
        };
        let demand = (!bottomless).then(|| Rate(HEADROOM * self.used / period.as_secs_f64()));
        if let Some(demand) = demand {
            bucket.trim(demand);
        }
        self.restart(now);
        std::mem::replace(&mut self.demand, demand) != demand
    }

    /// Ends the period, and returns the part of the grant that went unused in it.
    pub(super) fn close(&mut self, bucket: &mut Bucket, now: Timestamp) -> f64 {
        let spilled = bucket.take_spilled(now);
        if self.ever_waiting && !self.stream {
            self.shortfall += Bytes(spilled as u64);
        }
        spilled
    }

    fn restart(&mut self, now: Timestamp) {
        (self.since, self.used) = (now, 0.0);
        (self.ever_waiting, self.always_waiting) = (self.waiting, self.waiting);
    }
}
