//! Building a host's next schedule.
//!
//! A schedule is built only when the connection can take it, from the newest state. So a slow host is never
//! sent a queue of stale ones.

use std::time::Duration;

use convoy_scheduler::{Policy, Timestamp};

use super::{Cluster, Session};
use crate::{Assignment, FlowId, OutOfStep, Schedule};

const LIFETIME: Duration = Duration::from_secs(1);
/// Keeps a message small even with the longest paths.
const ASSIGNMENTS_PER_SCHEDULE: usize = 4096;

impl Cluster {
    /// What the session's host has yet to hear, if anything.
    pub fn schedule(
        &mut self,
        session: Session,
        now: Timestamp,
    ) -> Result<Option<Schedule>, OutOfStep> {
        let line = self.line(session).ok_or(OutOfStep)?;
        if !line.pending {
            return Ok(None);
        }
        line.last_schedule += 1;
        line.acknowledged = line.last_report;
        line.told_at = now;
        let count = line.assignments.len().min(ASSIGNMENTS_PER_SCHEDULE);
        let assignments: Vec<(FlowId, bool)> = line.assignments.drain(..count).collect();
        line.pending = false;
        let more = !line.assignments.is_empty();
        let grants = std::mem::take(&mut line.grants);
        let mut schedule = Schedule {
            number: line.last_schedule,
            acknowledged: line.acknowledged,
            reflects: line.reflects,
            order: std::mem::take(&mut line.reordered).then(|| line.order.clone()),
            stopped: std::mem::take(&mut line.stopped),
            ended: std::mem::take(&mut line.ended),
            interval: self.cadence.interval(),
            lifetime: LIFETIME + self.cadence.interval() * 4,
            patience: self.config.host_timeout,
            uplink: self.host(session.host).usable,
            paced: self.settings().policy != Policy::Tcp,
            alpha: self.alpha,
            ..Schedule::default()
        };
        if schedule.number == 1 {
            let mine = self
                .running
                .values()
                .filter(|coflow| coflow.hosts.contains(&session.host));
            schedule.keep = mine
                .map(|coflow| (coflow.header.id, coflow.header.token))
                .collect();
        }
        for id in grants {
            let coflow = self.running.get_mut(&id.coflow());
            if let Some(flow) = coflow.and_then(|coflow| coflow.flows.get_mut(id.index() as usize))
            {
                flow.grant_queued = false;
                schedule
                    .grants
                    .extend(flow.grant.filter(|_| flow.assigned).map(|rate| (id, rate)));
            }
        }
        for (id, fresh) in assignments {
            let Some(coflow) = self.running.get_mut(&id.coflow()) else {
                continue;
            };
            let Some(flow) = coflow
                .flows
                .get_mut(id.index() as usize)
                .filter(|flow| flow.is_running())
            else {
                continue;
            };
            if flow.route.source == session.host {
                flow.assigned = true;
                schedule.grants.extend(flow.grant.map(|rate| (id, rate)));
            }
            let destination = &self.hosts[flow.route.destination.0 as usize];
            schedule.assignments.push(Assignment {
                flow: id,
                token: coflow.header.token,
                source: self.hosts[flow.route.source.0 as usize].name.clone(),
                destination: destination.name.clone(),
                address: destination.address.clone(),
                payload: flow.payload.clone(),
                fresh,
                unpaced: coflow.header.unpaced,
            });
        }
        if more {
            self.hosts[session.host.0 as usize].wake(&mut self.effects);
        }
        Ok(Some(schedule))
    }
}
