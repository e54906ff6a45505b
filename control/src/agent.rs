//! The daemon's state machine: it follows schedules, meters out bytes and decides when to report.

mod bucket;
mod ledger;
mod meter;
mod uplink;

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Rate, Timestamp};
use rustc_hash::FxHashSet;
use twox_hash::XxHash3_64;

pub use self::bucket::Permit;
use self::{
    ledger::{Ledger, Outcome},
    uplink::Uplink,
};
use crate::{
    Assignment, CoflowId, FlowId, OutOfStep, Report, Schedule,
    message::{REPORT_WINDOW, advance},
};

/// The longest gap between reports while there are bytes to send, and while there are none.
const HEARTBEAT_SENDING: Duration = Duration::from_millis(100);
const HEARTBEAT_IDLE: Duration = Duration::from_millis(500);
/// Each host's idle gap is shorter by its own part of this. Otherwise hosts that joined together, as all do after
/// the coordinator restarts, would go on beating together, and an arrival could wait behind all of them.
const HEARTBEAT_SPREAD: Duration = Duration::from_millis(100);
/// A report and the schedule that answers it cost a pass over all flows. So that passes leave time to send, a
/// host with very many flows rests this long for each between reports.
const REST_PER_FLOW: Duration = Duration::from_micros(2);
const RESTS: RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_millis(300);

/// What the data path must do.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Expect a flow.
    Receive(Assignment),
    /// Start sending a flow.
    Send(Assignment),
    /// The destination has restarted or moved: make sure that it has the flow, even if it once said so.
    Resend(Assignment),
    /// Give a flow up, for this reason if it failed.
    Stop(FlowId, String),
    /// Drop all that is left of a flow whose coflow is over, for this reason if it did not complete.
    Forget(FlowId, String),
}

/// The counters of one session.
#[derive(Default)]
struct Line {
    last_schedule: u64,
    last_report: u64,
    acknowledged: u64,
    /// The report that tells of the last flow to hand its rate on.
    handover: u64,
    reported: Timestamp,
}

pub struct Agent {
    name: Arc<str>,
    ledger: Ledger,
    uplink: Uplink,
    /// Flows still to arrive here.
    expected: FxHashSet<FlowId>,
    line: Line,
    interval: Duration,
    idle_gap: Duration,
    paced: bool,
    expires: Timestamp,
    next_review: Timestamp,
    rested: Timestamp,
    /// There is news that should not wait for the interval.
    urgent: bool,
    draining: bool,
    round_trip: Option<Duration>,
}

impl Agent {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ledger: Ledger::default(),
            uplink: Uplink::default(),
            expected: FxHashSet::default(),
            line: Line::default(),
            interval: HEARTBEAT_SENDING,
            idle_gap: idle_gap(name),
            paced: true,
            expires: Timestamp::default(),
            next_review: Timestamp::default(),
            rested: Timestamp::default(),
            urgent: false,
            draining: false,
            round_trip: None,
        }
    }

    /// Ends the session. Nothing is reported until the first schedule of the next says which coflows still exist.
    pub fn disconnect(&mut self) {
        self.line = Line::default();
    }

    pub fn apply(&mut self, schedule: Schedule, now: Timestamp) -> Result<Vec<Action>, OutOfStep> {
        let mut actions = Vec::new();
        if !advance(&mut self.line.last_schedule, schedule.number)? {
            return Ok(actions);
        }
        if schedule.number == 1 {
            self.urgent = true;
            for coflow in self.ledger.strangers(&schedule.keep) {
                self.forget(coflow, "the coflow is over", &mut actions);
            }
        }
        // Only a heartbeat is answered at once.
        let answered = self.line.acknowledged < schedule.acknowledged
            && schedule.acknowledged == self.line.last_report;
        if answered
            && self.ledger.is_empty()
            && schedule.number > 2
            && schedule.assignments.is_empty()
        {
            self.round_trip = Some(now - self.line.reported);
        }
        self.line.acknowledged = schedule.acknowledged;
        self.interval = schedule.interval;
        self.expires = now + schedule.lifetime;
        self.uplink.capacity = schedule.uplink;
        if std::mem::replace(&mut self.paced, schedule.paced) != schedule.paced {
            self.uplink.touch_all();
        }

        for assignment in schedule.assignments {
            self.assign(assignment, &mut actions, now);
        }
        for (flow, reason) in schedule.stopped {
            self.release(flow);
            if !reason.is_empty() {
                self.ledger.settle(flow, Outcome::Failed(reason.clone()));
            }
            actions.push(Action::Stop(flow, reason));
        }
        for (coflow, reason) in schedule.ended {
            self.forget(coflow, &reason, &mut actions);
        }
        for (flow, rate) in schedule.grants {
            self.uplink.grant(flow, rate);
        }
        if let Some(order) = schedule.order {
            self.uplink.reorder(&order);
        }
        self.uplink
            .follow_grants(schedule.reflects < self.line.handover, now);
        Ok(actions)
    }

    fn assign(&mut self, assignment: Assignment, actions: &mut Vec<Action>, now: Timestamp) {
        let new = self.ledger.enter(assignment.flow, assignment.token);
        if new && assignment.destination == self.name {
            self.expected.insert(assignment.flow);
            actions.push(Action::Receive(assignment.clone()));
        }
        if assignment.source != self.name || self.ledger.has_failed(assignment.flow) {
            return;
        }
        if !self.uplink.is_sending() {
            self.next_review = now + self.interval;
        }
        if self.uplink.get(assignment.flow).is_none() {
            self.uplink.add(&assignment, now);
        }
        actions.push(if new {
            Action::Send(assignment)
        } else {
            Action::Resend(assignment)
        });
    }

    fn forget(&mut self, coflow: CoflowId, reason: &str, actions: &mut Vec<Action>) {
        for flow in self.ledger.forget(coflow) {
            self.release(flow);
            actions.push(Action::Forget(flow, reason.to_owned()));
        }
    }

    fn release(&mut self, flow: FlowId) {
        self.uplink.remove(flow);
        self.expected.remove(&flow);
    }

    /// Asks to send up to `most` of the `ready` bytes that a flow has.
    pub fn take(&mut self, flow: FlowId, ready: u64, most: u64, now: Timestamp) -> Permit {
        let (permit, wants_more) = self.uplink.take(flow, ready, most, self.paced, now);
        self.urgent |= wants_more;
        permit
    }

    pub fn rate(&self, flow: FlowId) -> Rate {
        self.uplink.rate(flow)
    }

    /// False under the `tcp` policy.
    pub fn is_paced(&self) -> bool {
        self.paced
    }

    /// Whether the grants have run out, so that the link is shared evenly.
    pub fn is_adrift(&self, now: Timestamp) -> bool {
        now >= self.expires
    }

    /// Flows that should ask again, because their rate has changed.
    pub fn take_changed(&mut self) -> Vec<FlowId> {
        self.uplink.take_changed()
    }

    /// Notes that a flow's last byte has left.
    pub fn drained(&mut self, flow: FlowId, now: Timestamp) {
        if self.uplink.drain(flow, now) {
            self.line.handover = self.line.last_report + 1;
            self.urgent = true;
        }
    }

    /// Notes that a flow goes on from `sent`, and its size if the sender has found that out.
    pub fn resumed(&mut self, flow: FlowId, sent: Bytes, size: Option<Bytes>) {
        self.uplink.rewind(flow, sent);
        if let Some(outgoing) = self.uplink.get(flow) {
            outgoing.size = size;
        }
        self.urgent = true;
    }

    /// Notes that a flow has arrived here, whole.
    pub fn received(&mut self, flow: FlowId, length: Bytes) {
        self.expected.remove(&flow);
        self.ledger.settle(flow, Outcome::Received(length));
        self.urgent = true;
    }

    pub fn failed(&mut self, flow: FlowId, reason: String) {
        self.release(flow);
        self.ledger.settle(flow, Outcome::Failed(reason));
        self.urgent = true;
    }

    /// Tells the coordinator to send no new flows this way.
    pub fn drain(&mut self) {
        (self.draining, self.urgent) = (true, true);
    }

    /// Whether the host could stop and lose nothing: its coflows are over or, with no coordinator to say so,
    /// it has nothing left to send or receive.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.ledger.is_empty()
            || (self.is_adrift(now) && !self.uplink.is_sending() && self.expected.is_empty())
    }

    /// Does whatever has come due, and returns a report if one should be sent.
    pub fn tick(&mut self, now: Timestamp) -> Option<Report> {
        if now < self.rested {
            return None;
        }
        let rest = REST_PER_FLOW
            .saturating_mul(self.uplink.len() as u32)
            .min(*RESTS.end());
        if RESTS.contains(&rest) {
            self.rested = now + rest;
        }
        let review = self.uplink.is_sending() && now >= self.next_review;
        if review {
            self.next_review = now + self.interval;
            self.uplink.review(self.paced, now);
        }
        if self.is_adrift(now) && (review || self.urgent) {
            self.uplink.share_evenly(now);
        }
        let beat = now >= self.next_heartbeat();
        if !self.may_report() || !(review || beat || self.urgent) {
            return None;
        }
        let all = self.line.last_report == 0;
        let mut report = Report {
            number: self.line.last_report + 1,
            sending: self.uplink.is_sending(),
            draining: self.draining,
            round_trip: self.round_trip,
            progress: self.uplink.progress(all),
            ..Report::default()
        };
        self.ledger.tell(all, &mut report);
        if !std::mem::take(&mut self.urgent) && !beat && report.progress.is_empty() {
            return None;
        }
        (self.line.last_report, self.line.reported) = (report.number, now);
        Some(report)
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Option<Timestamp> {
        let report = if self.urgent {
            Timestamp::default()
        } else {
            self.next_heartbeat()
        };
        let review = self.uplink.is_sending().then_some(self.next_review);
        review
            .into_iter()
            .chain(self.may_report().then_some(report))
            .min()
            .map(|due| due.max(self.rested))
    }

    fn may_report(&self) -> bool {
        self.line.last_schedule > 0
            && self.line.last_report < self.line.acknowledged.saturating_add(REPORT_WINDOW)
    }

    fn next_heartbeat(&self) -> Timestamp {
        let gap = if self.uplink.is_sending() {
            HEARTBEAT_SENDING
        } else {
            self.idle_gap
        };
        self.line.reported + gap.max(self.interval)
    }
}

fn idle_gap(name: &str) -> Duration {
    HEARTBEAT_IDLE
        - HEARTBEAT_SPREAD.mul_f64(XxHash3_64::oneshot(name.as_bytes()) as f64 / u64::MAX as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_that_join_together_do_not_beat_together() {
        let mut per_millisecond = [0; 501];
        for host in 0..1000 {
            let beat = Agent::new(&format!("h{host}")).next_heartbeat();
            per_millisecond[beat.0.as_millis() as usize] += 1;
        }
        assert!(
            per_millisecond.iter().all(|&hosts| hosts < 30),
            "{per_millisecond:?}"
        );
    }
}
