//! Building a host's next schedule.
//!
//! A schedule is built only when the connection can take it, from the newest state. So changes for
//! a slow host are merged here, and do not queue.

use std::time::Duration;

use convoy_scheduler::{HostId, Policy, Timestamp};

use super::Cluster;
use crate::{
    Assignment, CoflowId, FlowId, OutOfStep, Session, Token,
    copy::Role,
    hosts::{Outbox, QueuedAssignment},
    sync::{LastNumbers, Peer, Schedule},
};

/// Grants hold for this long, and for [`LIFETIME_INTERVALS`] sync intervals more.
const LIFETIME: Duration = Duration::from_secs(1);
const LIFETIME_INTERVALS: u32 = 4;
/// Keeps a message small even with the longest paths.
const ASSIGNMENTS_PER_SCHEDULE: usize = 4096;
/// Each of these may have many patterns to exclude as well.
const ROLES_PER_SCHEDULE: usize = 256;

impl Cluster {
    /// What the session's host has yet to hear, if anything.
    pub(crate) fn next_schedule(
        &mut self,
        session: Session,
        now: Timestamp,
    ) -> Result<Option<Schedule>, OutOfStep> {
        let state = self.hosts.session(session)?;
        if !state.outbox.is_due {
            return Ok(None);
        }
        if !state.outbox.assignments.is_empty() {
            self.attend_to(session.host, now);
        }
        let pace = self.pace_of(session.host, now);
        self.set_pace(session.host, pace, now);
        let rejoin_spread = self.rejoin_spread_of(session.host);

        let state = self.hosts.session(session)?;
        state.last_schedule += 1;
        state.last_schedule_at = now;
        state.acknowledged = state.last_report;
        let Outbox {
            released,
            mut assignments,
            grants,
            order_changed,
            stopped,
            ended,
            ..
        } = std::mem::take(&mut state.outbox);

        let order = state.order.iter().filter(|_| order_changed);
        let bounded = order.clone().filter(|place| place.is_bounded);
        let measured = order.clone().filter(|place| place.is_being_measured);
        let interval = pace.interval(self.agenda.cadence.interval());
        let mut schedule = Schedule {
            number: state.last_schedule,
            acknowledged: state.acknowledged,
            reflects: state.reflects,
            order: order_changed.then(|| order.map(|place| (place.coflow, place.queue)).collect()),
            bounded: bounded.map(|place| place.coflow).collect(),
            measured: measured.map(|place| place.coflow).collect(),
            released,
            stopped,
            ended,
            interval,
            progress_gap: pace.progress_gap(),
            rejoin_spread,
            lifetime: LIFETIME + interval * LIFETIME_INTERVALS,
            patience: self.config.host_timeout,
            uplink: self.hosts[session.host].usable,
            rack_share: self.hosts.rack_share(session.host),
            paced: self.settings().policy != Policy::Tcp,
            alpha: self.alpha,
            last_numbers: LastNumbers {
                coflow: CoflowId(self.numbers.last()),
                ..LastNumbers::default()
            },
            ..Schedule::default()
        };
        if schedule.number == 1 {
            schedule.keep = self.coflows_of(session.host);
        }
        schedule.peers = self.take_new_peers(session.host, schedule.number == 1);
        if let Some(shaping) = self.hosts[session.host].shaping_mut()
            && !shaping.knows_tenants
        {
            shaping.knows_tenants = true;
            schedule.tenants = self.tenants.names();
        }
        for flow in grants {
            self.add_grant(flow, &mut schedule);
        }
        while schedule.assignments.len() < ASSIGNMENTS_PER_SCHEDULE
            && schedule.roles.len() < ROLES_PER_SCHEDULE
            && let Some(queued) = assignments.pop_front()
        {
            self.add_assignment(queued, session.host, &mut schedule);
        }
        if !assignments.is_empty() {
            self.hosts
                .tell(session.host, |outbox| outbox.assignments = assignments);
        }
        Ok(Some(schedule))
    }

    /// The hosts that a daemon that shapes has yet to hear of. It always hears at first, even of
    /// none, and so knows that this coordinator schedules direct flows.
    fn take_new_peers(&mut self, host: HostId, is_first: bool) -> Option<Vec<Peer>> {
        let edition = self.hosts.edition();
        let shaping = self.hosts[host].shaping_mut()?;
        let known = std::mem::replace(&mut shaping.edition, edition);
        (is_first || known < edition).then(|| self.hosts.peers_since(known, host))
    }

    fn coflows_of(&self, host: HostId) -> Vec<(CoflowId, Token)> {
        let involved = self
            .running
            .values()
            .filter(|coflow| coflow.hosts.contains(&host));
        involved
            .map(|coflow| (coflow.header.id, coflow.header.token))
            .collect()
    }

    fn add_grant(&mut self, id: FlowId, schedule: &mut Schedule) {
        let coflow = self.running.get_mut(&id.coflow());
        let Some(flow) = coflow.and_then(|coflow| coflow.flow_mut(id)) else {
            return;
        };
        flow.grant_queued = false;
        match (flow.grant, &flow.direct) {
            (Some(rate), Some(direct)) => schedule.direct_grants.push((direct.class, rate)),
            (Some(rate), None) if flow.assigned => schedule.grants.push((id, rate)),
            _ => {}
        }
    }

    fn add_assignment(&mut self, queued: QueuedAssignment, host: HostId, schedule: &mut Schedule) {
        let QueuedAssignment { flow: id, fresh } = queued;
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let token = coflow.header.token;
        let unpaced = coflow.header.unpaced;
        let tenant = coflow.terms.owner.confined_to();
        let is_being_measured = coflow.is_being_measured();
        let Some(flow) = coflow.flow_mut(id).filter(|flow| flow.is_running()) else {
            return;
        };
        if !flow.touches(host) {
            // It has gone another way since this was queued.
            return;
        }
        if flow.route.source == host {
            flow.assigned = true;
            if let Some(rate) = flow.grant {
                schedule.grants.push((id, rate));
            }
            if is_being_measured {
                schedule.unadmitted.push(id);
            }
        }
        let destination = &self.hosts[flow.route.destination];
        if !destination.has_joined {
            // Its address is not known. The sender keeps the one that it has, if any, and gets
            // this assignment when the destination joins.
            return;
        }
        let rack = &self.hosts[host].rack;
        if rack.is_some() && *rack != destination.rack {
            schedule.leaving.push(id);
        }
        let has_options = flow.options().is_some_and(|options| !options.is_plain());
        if has_options || flow.chain().is_some() || tenant.is_some() {
            let role = Role {
                options: flow.options().cloned().unwrap_or_default(),
                tenant,
                is_passed_on: flow.chain().is_some(),
                feed: flow.feed().map(|feed| id.coflow().flow(feed)),
            };
            schedule.roles.push((id, role));
        }
        schedule.assignments.push(Assignment {
            flow: id,
            token,
            source: self.hosts[flow.route.source].name.clone(),
            destination: destination.name.clone(),
            address: destination.address.clone(),
            payload: flow.payload.clone(),
            fresh,
            unpaced,
        });
    }
}
