//! Taking in what daemons report.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, Timestamp};

use super::{Cluster, Session};
use crate::{
    FlowId, OutOfStep, Payload, Progress, Report, Status,
    message::{REPORT_WINDOW, advance},
};

/// How long a host may go without a report while it sends, and while it does not.
const SILENCE_SENDING: Duration = Duration::from_millis(500);
const SILENCE_IDLE: Duration = Duration::from_millis(1500);
/// A report is answered if the host has heard nothing for this long, which keeps its schedule alive.
const RENEWAL: Duration = Duration::from_millis(250);
const REASON_CHARS: usize = 1000;

impl Cluster {
    pub fn report(
        &mut self,
        session: Session,
        report: Report,
        now: Timestamp,
    ) -> Result<(), OutOfStep> {
        let allowed = if report.sending {
            SILENCE_SENDING
        } else {
            SILENCE_IDLE
        };
        let deadline = now + allowed + self.cadence.interval() * 2;
        let line = self.line(session).ok_or(OutOfStep)?;
        if !advance(&mut line.last_report, report.number)? {
            return Ok(());
        }
        line.deadline = deadline;
        line.draining = report.draining;
        line.round_trip = report.round_trip;
        let answer = line.last_report - line.acknowledged >= REPORT_WINDOW / 2
            || now - line.told_at >= RENEWAL;
        // A first report brings back the bytes sent, without which the last round was blind.
        if std::mem::take(&mut line.silent) || report.number == 1 {
            self.cadence.hurry(now);
        }
        let host = &mut self.hosts[session.host.0 as usize];
        host.heard = now;
        if answer {
            host.wake(&mut self.effects);
        }

        for progress in report.progress {
            self.progress(session.host, progress, now);
        }
        for (flow, length) in report.received {
            self.confirm(session.host, flow, length, now);
        }
        for (id, reason) in report.failed {
            let flow = self
                .running
                .get(&id.coflow())
                .and_then(|coflow| coflow.flows.get(id.index() as usize));
            if flow.is_some_and(|flow| flow.touches(session.host)) {
                let printable = reason
                    .chars()
                    .filter(|c| !c.is_control())
                    .take(REASON_CHARS);
                self.fail_flow(id, &printable.collect::<String>(), now);
            }
        }
        Ok(())
    }

    fn progress(&mut self, sender: HostId, progress: Progress, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&progress.flow.coflow()) else {
            return;
        };
        let index = progress.flow.index() as usize;
        let Some(flow) = coflow
            .flows
            .get_mut(index)
            .filter(|flow| flow.route.source == sender)
        else {
            return;
        };
        let host = &mut self.hosts[sender.0 as usize];
        if progress.drained
            && !flow.drained
            && let Some(line) = &mut host.line
        {
            line.lent = true;
            self.cadence.hurry(now);
        }
        let demand = progress
            .demand
            .filter(|rate| rate.0 >= 0.0 && rate.0.is_finite());
        let wants_more = flow
            .demand
            .is_some_and(|old| demand.is_none_or(|new| new.0 > 2.0 * old.0));
        if wants_more || flow.drained != progress.drained {
            self.cadence.hurry(now);
        }
        (flow.drained, flow.demand) = (progress.drained, demand);
        flow.shortfall = flow.shortfall.max(progress.shortfall);
        if !flow.is_running() {
            // A stop with no reason says that the flow arrived. The hosts of any other are told why it did not.
            if !progress.drained && flow.status == Status::Completed {
                host.tell(&mut self.effects, |line| {
                    line.stopped.push((progress.flow, String::new()))
                });
            }
            return;
        }
        if matches!(flow.payload, Payload::Files { .. }) {
            flow.size = progress.size.or(flow.size);
        }
        coflow.observe(index, progress.sent, now);
        self.cadence.moved(now);
    }

    fn confirm(&mut self, receiver: HostId, id: FlowId, length: Bytes, now: Timestamp) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let index = id.index() as usize;
        let Some(flow) = coflow.flows.get_mut(index) else {
            return;
        };
        if flow.route.destination != receiver || !flow.is_running() {
            return;
        }
        if let Some(size) = flow.payload.size().filter(|&size| size != length) {
            return self.fail_flow(
                id,
                &format!("{} of {} bytes arrived", length.0, size.0),
                now,
            );
        }
        flow.size = Some(length);
        flow.sent = flow.sent.min(length);
        if !flow.drained {
            self.cadence.hurry(now);
        }
        coflow.observe(index, length, now);
        coflow.end_flow(index, Status::Completed);
        coflow.last_confirmed = now;
        self.cadence.moved(now);
        self.end_if_done(id.coflow(), now);
    }
}
