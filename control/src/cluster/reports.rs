//! Taking in what daemons report.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, Rate, Timestamp};

use super::{Cluster, agenda::Change, flow::Flow};
use crate::{
    Failure, FailureCode, FlowId, OutOfStep, Payload, Progress, Session, Status,
    spec::printable,
    sync::{REPORT_WINDOW, Report, Traffic, URGENT_RISE, advance},
};

/// How long a host may go without a report while it sends, and while it does not. Each is several
/// of its heartbeats.
const SILENCE_SENDING: Duration = Duration::from_millis(500);
const SILENCE_IDLE: Duration = Duration::from_millis(1500);
/// A host may be silent for this many sync intervals more, since it reports no more often.
const SILENCE_INTERVALS: u32 = 2;
/// A report is answered if the host has heard nothing for this long, which keeps its grants alive.
const RENEWAL: Duration = Duration::from_millis(250);
/// How much of a daemon's reason for a failure is kept.
const REASON_CHARS: usize = 1000;

impl Cluster {
    pub(crate) fn receive_report(
        &mut self,
        session: Session,
        report: Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        let state = self.hosts.session(session)?;
        if !advance(&mut state.last_report, report.number)? {
            return Ok(());
        }
        self.note_heartbeat(session, &report, now)?;

        let host = session.host;
        for progress in report.progress {
            self.note_progress(host, progress, now);
        }
        for progress in report.direct {
            self.note_direct(host, progress, now);
        }
        if let Some(addresses) = report.addresses {
            self.hosts.list(host, addresses);
            self.agenda.defer(Change::Host(host), now);
        }
        if let Some(traffic) = report.traffic {
            self.note_traffic(host, traffic, now);
        }
        for (id, notes) in report.notes {
            self.take_notes(host, id, notes);
        }
        for (id, length) in report.received {
            if self
                .reported_flow(host, id)
                .is_some_and(|flow| flow.route.destination == host)
            {
                self.confirm(id, length, now);
            }
        }
        for id in report.delivered {
            if let Some(flow) = self
                .reported_flow(host, id)
                .filter(|flow| flow.route.source == host)
                // Only its receiver knows what it has had to omit or delete.
                .filter(|flow| !flow.options().is_some_and(|options| options.needs_survey()))
            {
                let length = flow.size.unwrap_or(flow.sent);
                if flow.is_running() && flow.chain().is_some() {
                    // A receiver that has restarted would wait for it, and have others wait too.
                    let receiver = flow.route.destination;
                    self.hosts
                        .tell(receiver, |outbox| outbox.stopped.push((id, Ok(()))));
                }
                self.confirm(id, length, now);
            }
        }
        for (id, failure) in report.failed {
            if self.reported_flow(host, id).is_some() {
                self.note_failure(host, id, &as_reported(&failure), now);
            }
        }
        self.check_bulk_pace(host);
        if self.agenda.is_settled() {
            self.reflect_reports(host);
        } else {
            self.agenda.note_reporter(host);
        }
        Ok(())
    }

    fn note_heartbeat(
        &mut self,
        session: Session,
        report: &Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        let state = self.hosts.session(session)?;
        let interval = state.pace.interval(self.agenda.cadence.interval());
        state.report_due = now + silence(report.sending, interval);
        state.shutting_down = report.shutting_down;
        state.round_trip = report.round_trip;
        // A first report brings back the bytes sent, without which the last round was blind.
        let is_back = state.silent || report.number == 1;
        state.silent = false;

        let window_is_filling = state.last_report - state.acknowledged >= REPORT_WINDOW / 2;
        if window_is_filling || now - state.last_schedule_at >= RENEWAL {
            self.hosts.wake(session.host);
        }
        if is_back {
            self.note_host_changed(session.host, now);
        }
        self.note_contact(self.hosts[session.host].origin, now);
        self.hosts[session.host].last_heard = self.clock.now();
        Ok(())
    }

    fn note_traffic(&mut self, id: HostId, traffic: Traffic, now: Timestamp) {
        let host = &mut self.hosts[id];
        let before = host.unscheduled();
        if let Some(shaping) = host.shaping_mut() {
            shaping.unscheduled.count(traffic, now);
        }
        if host.unscheduled() != before {
            self.agenda.defer(Change::Host(id), now);
        }
    }

    /// The flow that `host` reports on, if it has an end there.
    fn reported_flow(&mut self, host: HostId, id: FlowId) -> Option<&mut Flow> {
        let flow = self.running.get_mut(&id.coflow())?.flow_mut(id)?;
        (flow.touches(host) && flow.direct.is_none()).then_some(flow)
    }

    fn note_progress(&mut self, sender: HostId, progress: Progress, now: Timestamp) {
        let id = progress.flow;
        if progress.drained
            && let Some(session) = &mut self.hosts[sender].session
        {
            session.handed_over = true;
        }
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let Some(flow) = coflow.flow_mut(id) else {
            return;
        };
        if flow.chain().is_some() && !flow.touches(sender) {
            // It was away when the flow went another way, or the coordinator has restarted.
            self.hosts.tell(sender, |outbox| outbox.released.push(id));
        }
        if flow.route.source != sender || flow.direct.is_some() {
            return;
        }
        let change = Change::Coflow(id.coflow());
        let demand = progress
            .demand
            .filter(|rate| rate.0 >= 0.0 && rate.0.is_finite());
        if is_urgent_rise(flow.demand, demand) || flow.sent_last_byte != progress.drained {
            self.agenda.hurry(change, now);
        } else if flow.demand != demand {
            self.agenda.defer(change, now);
        }
        flow.sent_last_byte = progress.drained;
        flow.demand = demand;
        if flow.status == Status::Completed && !progress.drained {
            // The sender has not heard that the flow arrived, and is sending it again.
            self.hosts
                .tell(sender, |outbox| outbox.stopped.push((id, Ok(()))));
        }

        let is_running = flow.is_running();
        let is_copy = matches!(flow.payload, Payload::Files { .. });
        let new_size = progress
            .size
            .filter(|&size| is_running && is_copy && flow.size != Some(size));
        // A relay leaves its grant unused whenever it has passed on all that it has.
        let has_more_shortfall = flow.feed().is_none() && progress.shortfall > flow.shortfall;
        if is_running && flow.uses_ports() {
            let sent = progress.sent - flow.sent;
            self.traffic
                .count(id.coflow(), flow.route, sent, &mut self.hosts, now);
        }
        if has_more_shortfall {
            coflow.edit(id, |flow| flow.shortfall = progress.shortfall);
        }
        if new_size.is_some() {
            coflow.edit(id, |flow| flow.size = new_size);
            self.agenda.defer(change, now);
        }
        if !is_running {
            return;
        }
        if let Some(change) = coflow.observe(id, progress.sent, self.scheduler.settings(), now) {
            self.agenda.defer(change, now);
        }
    }

    /// Completes a flow of which `length` bytes have arrived.
    fn confirm(&mut self, id: FlowId, length: Bytes, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let Some(flow) = coflow.flow_mut(id).filter(|flow| flow.is_running()) else {
            return;
        };
        if let Some(size) = flow.payload.size().filter(|&size| size != length) {
            let reason = format!("{} of {} bytes arrived", length.0, size.0);
            self.fail_flow(id, &Failure::new(FailureCode::WrongLength, reason), now);
            return;
        }
        let change = Change::Coflow(id.coflow());
        if flow.sent_last_byte {
            self.agenda.defer(change, now);
        } else {
            self.agenda.hurry(change, now);
        }
        if flow.uses_ports() {
            let sent = length - flow.sent;
            self.traffic
                .count(id.coflow(), flow.route, sent, &mut self.hosts, now);
        }
        coflow.edit(id, |flow| {
            flow.size = Some(length);
            flow.sent = flow.sent.min(length);
        });
        coflow.observe(id, length, self.scheduler.settings(), now);
        coflow.end_flow(id, Status::Completed);
        coflow.last_confirmed = now;
        self.end_if_done(id.coflow(), now);
    }
}

/// How long a host that has been told this interval may go without a report.
pub(super) fn silence(is_sending: bool, interval: Duration) -> Duration {
    let least = if is_sending {
        SILENCE_SENDING
    } else {
        SILENCE_IDLE
    };
    least + interval * SILENCE_INTERVALS
}

/// No demand stands for as much as the flow can get.
pub(super) fn is_urgent_rise(old: Option<Rate>, new: Option<Rate>) -> bool {
    match (old, new) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(old), Some(new)) => new.0 > 0.0 && new.0 >= URGENT_RISE * old.0,
    }
}

/// A daemon's failure as the coordinator passes it on. Only a client can cancel, so a daemon that
/// tells of a cancellation is repeating one that the store has lost.
fn as_reported(failure: &Failure) -> Failure {
    let code = match failure.code {
        FailureCode::Cancelled => FailureCode::StateLost,
        code => code,
    };
    Failure::new(code, printable(&failure.reason, REASON_CHARS))
}
