//! The daemon's side of the control loop: it follows schedules, and decides when to report.
//!
//! It sets rates through an [`Enforcer`], and knows nothing of how bytes move.

mod ledger;
mod reporting;
mod schedule_clock;
mod sharing;
mod uplink;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use convoy_scheduler::{Bytes, Timestamp};

pub(crate) use self::schedule_clock::{ScheduleClock, ScheduleTime};
use self::{ledger::Ledger, reporting::Reporting, uplink::Uplink};
use crate::{
    Assignment, CoflowId, Failure, FailureCode, FlowId, Hello, OutOfStep, Outcome, Token,
    copy::Notes,
    enforcer::Enforcer,
    features, limits,
    shaper::{Reading, Shaper},
    sync::{Join, LastNumbers, Report, Schedule},
};

/// What the data path must do.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Command {
    /// Expect a flow.
    Receive(Assignment),
    /// Start sending a flow.
    Send(Assignment),
    /// The destination may have restarted or moved: make sure that it has the flow, even if it once
    /// said so.
    Resend(Assignment),
    /// An expected flow may now come from another host.
    Redirect(Assignment),
    /// Give a flow up.
    Stop(FlowId, Outcome),
    /// Drop all that is left of a flow whose coflow is over.
    Forget(FlowId, Outcome),
}

pub(crate) struct Follower<E> {
    name: Arc<str>,
    pub(crate) rack: Option<String>,
    ledger: Ledger,
    uplink: Uplink<E>,
    reporting: Reporting,
    clock: ScheduleClock,
    /// False under the `tcp` policy.
    paced: bool,
    shutting_down: bool,
    last_numbers: LastNumbers,
    /// Present if programs' own sockets are shaped.
    pub(crate) shaper: Option<Shaper>,
    addresses: Vec<IpAddr>,
    has_new_addresses: bool,
}

impl<E: Enforcer> Follower<E> {
    pub(crate) fn new(name: &str, enforcer: E) -> Self {
        Self {
            name: name.into(),
            rack: None,
            ledger: Ledger::default(),
            uplink: Uplink::new(enforcer),
            reporting: Reporting::new(name),
            clock: ScheduleClock::default(),
            paced: true,
            shutting_down: false,
            last_numbers: LastNumbers::default(),
            shaper: None,
            addresses: Vec::new(),
            has_new_addresses: false,
        }
    }

    pub(crate) fn enforcer(&self) -> &E {
        &self.uplink.enforcer
    }

    pub(crate) fn enforcer_mut(&mut self) -> &mut E {
        &mut self.uplink.enforcer
    }

    pub(crate) fn clock(&self) -> &ScheduleClock {
        &self.clock
    }

    pub(crate) fn is_paced(&self) -> bool {
        self.paced
    }

    /// The message that opens a session.
    pub(crate) fn join(&self, hello: Hello) -> Join {
        Join {
            hello,
            features: features::all(),
            last_numbers: self.last_numbers,
            held: self.ledger.last_flows(),
            shaped: self.shaper.as_ref().map(|shaper| shaper.interface().into()),
            rack: self.rack.clone(),
        }
    }

    /// Ends the session. Nothing is reported until the first schedule of the next one says which
    /// coflows still exist.
    pub(crate) fn disconnect(&mut self) {
        self.reporting.end_session();
    }

    pub(crate) fn least_pause(&self, is_first: bool) -> Duration {
        self.reporting.least_pause(is_first)
    }

    pub(crate) fn apply(
        &mut self,
        schedule: Schedule,
        now: Timestamp,
    ) -> Result<Vec<Command>, OutOfStep> {
        let mut commands = Vec::new();
        let is_idle =
            self.ledger.is_empty() && schedule.assignments.is_empty() && !self.is_sending_direct();
        if !self.reporting.note_schedule(&schedule, is_idle, now)? {
            return Ok(commands);
        }
        self.clock.renew(schedule.lifetime, now);
        self.paced = schedule.paced;
        self.uplink.enforcer.set_pacing(schedule.paced);
        self.uplink.capacity = schedule.uplink;
        self.uplink.rack_share = schedule.rack_share;
        self.last_numbers = LastNumbers {
            coflow: self.last_numbers.coflow.max(schedule.last_numbers.coflow),
            job: self.last_numbers.job.max(schedule.last_numbers.job),
        };

        if let Some(shaper) = &mut self.shaper {
            shaper.apply(&schedule, now);
        }
        if schedule.number == 1 {
            self.forget_all_but(&schedule, &mut commands, now);
        }
        for flow in schedule.released {
            self.uplink.remove(flow, now);
            self.ledger.release(flow);
            let failure = Failure::new(FailureCode::Other, "another host sends it now");
            commands.push(Command::Stop(flow, Err(failure)));
        }
        let leaving = BTreeSet::from_iter(schedule.leaving);
        for assignment in schedule.assignments {
            let flow = assignment.flow;
            self.assign(assignment, &mut commands, now);
            self.uplink.set_leaves_rack(flow, leaving.contains(&flow));
        }
        for flow in schedule.unadmitted {
            self.uplink.await_admission(flow);
        }
        for (flow, outcome) in schedule.stopped {
            self.uplink.remove(flow, now);
            match &outcome {
                Ok(()) => self.ledger.note_delivered(flow),
                Err(failure) => self.ledger.note_failed(flow, failure.clone()),
            }
            commands.push(Command::Stop(flow, outcome));
        }
        for (coflow, outcome) in schedule.ended {
            self.forget(coflow, &outcome, &mut commands, now);
        }
        for (flow, rate) in schedule.grants {
            self.uplink.grant(flow, rate);
        }
        if let Some(order) = schedule.order {
            self.uplink.reorder(&order);
            self.uplink.restrict(&schedule.bounded, &schedule.measured);
        }
        if self.reporting.knows_of_handovers(schedule.reflects) {
            self.uplink.end_handovers();
        }
        self.collect_usage();
        self.uplink.follow_grants(now);
        Ok(commands)
    }

    /// Forgets the coflows that a session's first schedule does not keep.
    fn forget_all_but(&mut self, first: &Schedule, commands: &mut Vec<Command>, now: Timestamp) {
        let outcomes: BTreeMap<_, _> = first.ended.iter().cloned().collect();
        let unknown = Err(Failure::new(FailureCode::StateLost, "the coflow is over"));
        for coflow in self.ledger.not_among(&first.keep) {
            let outcome = outcomes.get(&coflow).unwrap_or(&unknown);
            self.forget(coflow, outcome, commands, now);
        }
    }

    fn forget(
        &mut self,
        coflow: CoflowId,
        outcome: &Outcome,
        commands: &mut Vec<Command>,
        now: Timestamp,
    ) {
        for flow in self.ledger.forget(coflow) {
            self.uplink.remove(flow, now);
            commands.push(Command::Forget(flow, outcome.clone()));
        }
    }

    fn assign(&mut self, assignment: Assignment, commands: &mut Vec<Command>, now: Timestamp) {
        let flow = assignment.flow;
        let is_receiver = assignment.destination == self.name;
        let is_new = self.ledger.enter(flow, assignment.token, is_receiver);
        if is_new && is_receiver {
            commands.push(Command::Receive(assignment.clone()));
        } else if is_receiver {
            commands.push(Command::Redirect(assignment.clone()));
        }
        if self.ledger.repeat_if_delivered(flow) {
            self.reporting.hurry();
        }
        if assignment.source != self.name || !self.ledger.may_send(flow, &assignment.payload) {
            return;
        }
        if !self.uplink.is_sending() {
            self.reporting.begin_sending(now);
        }
        self.uplink.add(&assignment, now);
        commands.push(if is_new {
            Command::Send(assignment)
        } else {
            Command::Resend(assignment)
        });
    }

    /// Notes that a flow's last byte has left.
    pub(crate) fn sent_last_byte(&mut self, flow: FlowId, now: Timestamp) {
        self.collect_usage();
        if self.uplink.finish(flow, now) {
            self.reporting.note_handover();
        }
    }

    /// Notes that a flow's receiver has said that it has all of it.
    pub(crate) fn delivered(&mut self, flow: FlowId, now: Timestamp) {
        self.sent_last_byte(flow, now);
        self.ledger.note_delivered(flow);
    }

    /// Notes that a flow goes on from `sent`, and its size if the sender has found that out.
    pub(crate) fn resumed(
        &mut self,
        flow: FlowId,
        sent: Bytes,
        size: Option<Bytes>,
        now: Timestamp,
    ) {
        self.uplink.resume(flow, sent, size, now);
        self.reporting.hurry();
    }

    /// Notes that a flow has arrived here, whole.
    pub(crate) fn received(&mut self, flow: FlowId, length: Bytes) {
        self.ledger.note_received(flow, length);
        self.reporting.hurry();
    }

    /// Keeps what there is to tell of a flow that is about to be received.
    pub(crate) fn keep_notes(&mut self, flow: FlowId, notes: Notes) {
        self.ledger.keep_notes(flow, notes);
    }

    /// Whether the host has a part in the coflow that has this token.
    pub(crate) fn holds(&self, coflow: CoflowId, token: Token) -> bool {
        self.ledger.holds(coflow, token)
    }

    pub(crate) fn failed(&mut self, flow: FlowId, failure: Failure, now: Timestamp) {
        self.uplink.remove(flow, now);
        self.ledger.note_failed(flow, failure);
        self.reporting.hurry();
    }

    pub(crate) fn set_addresses(&mut self, mut addresses: Vec<IpAddr>) {
        addresses.sort();
        addresses.dedup();
        addresses.truncate(limits::ADDRESSES);
        if self.addresses != addresses {
            self.addresses = addresses;
            self.has_new_addresses = true;
            self.reporting.hurry();
        }
    }

    /// Takes in what the kernel has counted.
    pub(crate) fn read_kernel(&mut self, reading: Reading, now: Timestamp) {
        if let Some(shaper) = &mut self.shaper
            && shaper.read(reading, now)
        {
            self.reporting.hurry();
        }
    }

    fn is_sending_direct(&self) -> bool {
        self.shaper.as_ref().is_some_and(Shaper::is_sending)
    }

    /// Tells the coordinator to send no new flows this way.
    pub(crate) fn shut_down(&mut self) {
        self.shutting_down = true;
        self.reporting.hurry();
    }

    /// Whether the host could stop and lose nothing: its coflows are over or, with no coordinator
    /// to say so, it has nothing left to send or receive.
    pub(crate) fn is_idle(&self, now: Timestamp) -> bool {
        let is_busy = self.uplink.is_sending() || self.ledger.expects_any();
        self.ledger.is_empty() || !(is_busy || self.clock.is_running(now))
    }

    /// Does whatever has come due, and returns a report if one should be sent.
    pub(crate) fn tick(&mut self, now: Timestamp) -> Option<Report> {
        if !self.reporting.begin_pass(self.uplink.sending_count(), now) {
            return None;
        }
        let is_sending = self.uplink.is_sending();
        let reviews = is_sending && self.reporting.begin_review(now);
        if reviews {
            self.uplink.enforcer.review(now);
        }
        self.collect_usage();
        if self.clock.is_running(now) {
            self.uplink.follow_grants_if_resumed(now);
        } else if reviews || self.reporting.is_urgent() {
            self.uplink.share_evenly(now);
        }

        let is_due = self.uplink.has_new_demand() || self.reporting.is_progress_due(now);
        let has_progress = reviews && is_due && self.uplink.has_unreported();
        let mut report = self.reporting.next_report(is_sending, has_progress, now)?;
        let is_first = report.number == 1;
        report.sending |= self.is_sending_direct();
        report.shutting_down = self.shutting_down;
        report.progress = self.uplink.take_progress(is_first);
        self.ledger.add_outcomes(is_first, &mut report);
        if std::mem::take(&mut self.has_new_addresses) || is_first {
            report.addresses = Some(self.addresses.clone());
        }
        if let Some(shaper) = &mut self.shaper {
            shaper.add_news(&mut report, now);
        }
        Some(report)
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.reporting
            .due(self.uplink.is_sending(), self.uplink.enforcer.wants_more())
    }

    fn collect_usage(&mut self) {
        if self.uplink.enforcer.wants_more() {
            self.reporting.hurry();
        }
        self.uplink.collect_usage();
    }
}
