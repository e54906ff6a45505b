//! Taking in what daemons report.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, Rate, Timestamp};

use super::{Cluster, flow::Flow};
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
            self.cadence.moved(now);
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
        Ok(())
    }

    fn note_heartbeat(
        &mut self,
        session: Session,
        report: &Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        let silence = if report.sending {
            SILENCE_SENDING
        } else {
            SILENCE_IDLE
        };
        let state = self.hosts.session(session)?;
        state.report_due = now + silence + self.cadence.interval() * SILENCE_INTERVALS;
        state.shutting_down = report.shutting_down;
        state.round_trip = report.round_trip;
        // A first report brings back the bytes sent, without which the last round was blind.
        if state.silent || report.number == 1 {
            self.cadence.hurry(now);
        }
        state.silent = false;

        let window_is_filling = state.last_report - state.acknowledged >= REPORT_WINDOW / 2;
        if window_is_filling || now - state.last_schedule_at >= RENEWAL {
            self.hosts.wake(session.host);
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
        if host.unscheduled() != before && !self.running.is_empty() {
            self.cadence.moved(now);
        }
    }

    /// The flow that `host` reports on, if it has an end there.
    fn reported_flow(&mut self, host: HostId, id: FlowId) -> Option<&mut Flow> {
        let flow = self.running.get_mut(&id.coflow())?.flow_mut(id)?;
        (flow.touches(host) && flow.direct.is_none()).then_some(flow)
    }

    fn note_progress(&mut self, sender: HostId, progress: Progress, now: Timestamp) {
        let id = progress.flow;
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
        if progress.drained
            && !flow.sent_last_byte
            && let Some(session) = &mut self.hosts[sender].session
        {
            session.handed_over = true;
        }
        let demand = progress
            .demand
            .filter(|rate| rate.0 >= 0.0 && rate.0.is_finite());
        if is_urgent_rise(flow.demand, demand) || flow.sent_last_byte != progress.drained {
            self.cadence.hurry(now);
        }
        flow.sent_last_byte = progress.drained;
        flow.demand = demand;
        // A relay leaves its grant unused whenever it has passed on all that it has.
        if flow.feed().is_none() {
            flow.shortfall = flow.shortfall.max(progress.shortfall);
        }

        if flow.status == Status::Completed && !progress.drained {
            // The sender has not heard that the flow arrived, and is sending it again.
            self.hosts
                .tell(sender, |outbox| outbox.stopped.push((id, Ok(()))));
        }
        if !flow.is_running() {
            return;
        }
        if matches!(flow.payload, Payload::Files { .. }) {
            flow.size = progress.size.or(flow.size);
        }
        if flow.uses_ports() {
            self.hosts
                .count_scheduled(flow.route, progress.sent - flow.sent);
        }
        coflow.observe(id, progress.sent, now);
        self.cadence.moved(now);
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
        flow.size = Some(length);
        flow.sent = flow.sent.min(length);
        if !flow.sent_last_byte {
            self.cadence.hurry(now);
        }
        if flow.uses_ports() {
            self.hosts.count_scheduled(flow.route, length - flow.sent);
        }
        coflow.observe(id, length, now);
        coflow.end_flow(id, Status::Completed);
        coflow.last_confirmed = now;
        self.cadence.moved(now);
        self.end_if_done(id.coflow(), now);
    }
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
