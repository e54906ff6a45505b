//! A daemon's control loop and token buckets, without the data protocol.

use convoy_scheduler::{Bytes, Rate, Timestamp};

use super::{
    Report, Schedule,
    messages::{NO_CODE, reason_of},
};
use crate::{
    Assignment, Failure, FlowId, OutOfStep, Permit,
    buckets::Buckets,
    follower::{Command, Follower},
};

/// What the data path must do.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Expect a flow.
    Receive(Assignment),
    /// Start sending a flow.
    Send(Assignment),
    /// The destination has restarted or moved: make sure that it has the flow, even if it once
    /// said so.
    Resend(Assignment),
    /// Give a flow up, for this reason if it failed.
    Stop(FlowId, String),
    /// Drop all that is left of a flow whose coflow is over, for this reason if it did not
    /// complete.
    Forget(FlowId, String),
}

impl Action {
    fn of(command: Command) -> Option<Self> {
        Some(match command {
            // No flow is relayed without the data protocol.
            Command::Redirect(_) => return None,
            Command::Receive(assignment) => Self::Receive(assignment),
            Command::Send(assignment) => Self::Send(assignment),
            Command::Resend(assignment) => Self::Resend(assignment),
            Command::Stop(flow, outcome) => Self::Stop(flow, reason_of(outcome)),
            Command::Forget(flow, outcome) => Self::Forget(flow, reason_of(outcome)),
        })
    }
}

/// Follows schedules, meters out bytes and decides when to report.
pub struct Agent {
    follower: Follower<Buckets>,
    /// The latest time that it has been told, for the calls that tell none.
    now: Timestamp,
}

impl Agent {
    pub fn new(name: &str) -> Self {
        Self {
            follower: Follower::new(name, Buckets::default()),
            now: Timestamp::default(),
        }
    }

    /// Ends the session. Nothing is reported until the first schedule of the next one says which
    /// coflows still exist.
    pub fn disconnect(&mut self) {
        self.follower.disconnect();
    }

    pub fn apply(&mut self, schedule: Schedule, now: Timestamp) -> Result<Vec<Action>, OutOfStep> {
        self.now = now;
        let commands = self.follower.apply(schedule.into(), now)?;
        Ok(commands.into_iter().filter_map(Action::of).collect())
    }

    /// Asks to send up to `most` of the `ready` bytes that a flow has.
    pub fn take(&mut self, flow: FlowId, ready: u64, most: u64, now: Timestamp) -> Permit {
        self.now = now;
        self.follower.enforcer_mut().take(flow, ready, most, now)
    }

    pub fn rate(&self, flow: FlowId) -> Rate {
        self.follower.enforcer().rate(flow)
    }

    /// False under the `tcp` policy.
    pub fn is_paced(&self) -> bool {
        self.follower.is_paced()
    }

    /// Whether the grants have run out, so that the link is shared evenly.
    pub fn is_adrift(&self, now: Timestamp) -> bool {
        !self.follower.clock().is_running(now)
    }

    /// Flows that should ask again, because their rate has changed.
    pub fn take_changed(&mut self) -> Vec<FlowId> {
        self.follower.enforcer_mut().take_new_rates()
    }

    /// Notes that a flow's last byte has left.
    pub fn drained(&mut self, flow: FlowId, now: Timestamp) {
        self.now = now;
        self.follower.sent_last_byte(flow, now);
    }

    /// Notes that a flow goes on from `sent`, and its size if the sender has found that out.
    pub fn resumed(&mut self, flow: FlowId, sent: Bytes, size: Option<Bytes>) {
        self.follower.resumed(flow, sent, size, self.now);
    }

    /// Notes that a flow has arrived here, whole.
    pub fn received(&mut self, flow: FlowId, length: Bytes) {
        self.follower.received(flow, length);
    }

    pub fn failed(&mut self, flow: FlowId, reason: String) {
        self.follower
            .failed(flow, Failure::from_wire(NO_CODE, reason), self.now);
    }

    /// Tells the coordinator to send no new flows this way.
    pub fn drain(&mut self) {
        self.follower.shut_down();
    }

    /// Whether the host could stop and lose nothing: its coflows are over or, with no coordinator
    /// to say so, it has nothing left to send or receive.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.follower.is_idle(now)
    }

    /// Does whatever has come due, and returns a report if one should be sent.
    pub fn tick(&mut self, now: Timestamp) -> Option<Report> {
        self.now = now;
        self.follower.tick(now).map(Report::from)
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Option<Timestamp> {
        self.follower.due()
    }
}
