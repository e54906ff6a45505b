//! Making coflows of what programs send on their own sockets.
//!
//! All that is sent under one name from one gap to the next is a burst, and each burst is a coflow.
//! No daemon is told of it, and nothing of it is stored until it ends: after a restart, daemons'
//! reports begin it again.

use std::{collections::BTreeMap, sync::Arc};

use convoy_scheduler::{HostId, Rate, Route, Timestamp};
use rustc_hash::FxHashMap;

use super::{
    AfterWrite, Cluster, agenda::Change, coflow::Coflow, flow::Direct, reports::is_urgent_rise,
};
use crate::{
    Batch, CoflowId, FlowId, Header, Payload, Status,
    hosts::Membership,
    limits,
    log::Entry,
    sync::{Activity, BURST_GAP, ClassId, DirectProgress},
    terms::{Owner, Program, StoredTerms},
};

/// The bursts under way, by their programs' labels.
pub(super) type Bursts = BTreeMap<Arc<str>, Burst>;

pub(super) struct Burst {
    id: CoflowId,
    flows: FxHashMap<(Route, ClassId), FlowId>,
    /// When any of its flows was last known to be sending.
    last_sending: Timestamp,
}

impl Burst {
    fn is_over(&self, coflow: &Coflow, now: Timestamp) -> bool {
        now - self.last_sending >= BURST_GAP && coflow.is_resting()
    }
}

impl Cluster {
    pub(super) fn note_direct(&mut self, sender: HostId, progress: DirectProgress, now: Timestamp) {
        let Some(id) = self.direct_flow(sender, &progress, now) else {
            return;
        };
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let flow = &mut coflow.flows[id.index() as usize];
        let is_idle = progress.activity == Activity::Idle;
        let demand = match progress.activity {
            Activity::Limited(rate) => Some(rate).filter(|&rate| is_sound(rate)),
            Activity::Idle | Activity::Backlogged => None,
        };
        if flow.sent_last_byte != is_idle || is_urgent_rise(flow.demand, demand) {
            self.agenda.hurry(Change::Coflow(id.coflow()), now);
        }
        flow.sent_last_byte = false;
        flow.demand = demand;
        if let Some(direct) = &mut flow.direct
            && is_sound(progress.least)
        {
            direct.least = progress.least;
        }

        let total = flow.sent + progress.more;
        if total > flow.sent {
            self.traffic
                .count(id.coflow(), flow.route, progress.more, &mut self.hosts, now);
            coflow.last_confirmed = now;
        }
        coflow.observe(id, total, self.scheduler.settings(), now);
        if is_idle {
            coflow.rest_flow(id.index());
        }
        self.agenda.defer(Change::Coflow(id.coflow()), now);
    }

    /// The flow that a report is about, which it may add to a burst that it may begin.
    fn direct_flow(
        &mut self,
        source: HostId,
        progress: &DirectProgress,
        now: Timestamp,
    ) -> Option<FlowId> {
        let destination = self.hosts.get(&progress.destination)?;
        let route = Route {
            source,
            destination: destination.id,
        };
        let is_member = destination.membership == Membership::Member;
        self.end_burst_if_over(&progress.name, now);
        let has_bytes = progress.activity != Activity::Idle || progress.more.0 > 0;
        let may_add = has_bytes
            && is_member
            && route.destination != source
            && self.running_flows < limits::RUNNING_FLOWS;
        if may_add && !self.bursts.contains_key(&progress.name) {
            self.begin_burst(&progress.name, now);
        }

        let burst = self.bursts.get_mut(&progress.name)?;
        burst.last_sending = now;
        if let Some(&id) = burst.flows.get(&(route, progress.class)) {
            return Some(id);
        }
        let coflow = self.running.get_mut(&burst.id)?;
        if !may_add || coflow.flows.len() >= limits::FLOWS_PER_COFLOW {
            return None;
        }
        let id = burst.id.flow(coflow.flow_count());
        burst.flows.insert((route, progress.class), id);
        let flow = coflow.push(route, Payload::Stream);
        flow.direct = Some(Box::new(Direct::new(progress.class)));
        coflow.announced = coflow.flow_count();
        self.running_flows += 1;
        self.agenda.hurry(Change::Coflow(id.coflow()), now);
        Some(id)
    }

    fn begin_burst(&mut self, label: &Arc<str>, now: Timestamp) {
        let Ok(Program { name, mut terms }) = Program::of_label(label) else {
            return;
        };
        if self.running.len() >= limits::RUNNING_COFLOWS {
            return;
        }
        // A rule may name a tenant that has yet to be made, and its program must not stall.
        if self.tenants.check(terms.owner.tenant()).is_err() {
            terms.owner = Owner::default();
        }
        let id = CoflowId(self.numbers.next());
        let header = Header {
            id,
            name,
            submitted: now.0,
            shared: true,
            ..Header::default()
        };
        let stored = StoredTerms {
            terms,
            ..StoredTerms::default()
        };
        let mut coflow = Coflow::new(header, stored, self.clock.now(), now);
        coflow.is_direct = true;
        coflow.count_as_run();
        if let Some(length) = self.habits.usual_length(label) {
            coflow.history.repeats(length);
        }
        self.running.insert(id, coflow);
        let burst = Burst {
            id,
            flows: FxHashMap::default(),
            last_sending: now,
        };
        self.bursts.insert(label.clone(), burst);
        // Coflows are listed in order of number, so this one waits for any that are being written.
        if self.after_write.is_empty() {
            self.last_written = id;
        } else {
            self.once_written(AfterWrite::Announce(id, 0));
        }
    }

    /// Takes the direct flows of the hosts that `is_gone` picks to be idle, until they say more.
    pub(super) fn rest_direct_flows(&mut self, is_gone: impl Fn(&Self, HostId) -> bool) {
        let mut gone = Vec::new();
        for burst in self.bursts.values() {
            let flows = self.running[&burst.id].running_flows();
            let of_gone_hosts = flows.filter(|(_, flow)| is_gone(self, flow.route.source));
            gone.extend(of_gone_hosts.map(|(id, _)| id));
        }
        for id in gone {
            let coflow = self.running.get_mut(&id.coflow());
            if let Some(flow) = coflow.and_then(|coflow| coflow.flow_mut(id)) {
                flow.sent_last_byte = true;
                flow.forget_grant();
            }
        }
    }

    pub(super) fn check_bursts(&mut self, now: Timestamp) {
        self.rest_direct_flows(|cluster, host| !cluster.hosts[host].is_responsive());
        self.habits.expire(now);
        let names: Vec<Arc<str>> = self.bursts.keys().cloned().collect();
        for name in names {
            self.end_burst_if_over(&name, now);
        }
    }

    /// Stores the burst whole, in the one write that it costs.
    fn end_burst_if_over(&mut self, name: &str, now: Timestamp) {
        let Some(burst) = self.bursts.get(name) else {
            return;
        };
        let id = burst.id;
        let coflow = &self.running[&id];
        if !burst.is_over(coflow, now) {
            return;
        }
        let flows = coflow.flows.iter().map(|flow| self.flow_spec(flow));
        let batch = Batch {
            first: 0,
            key: None,
            flows: flows.collect(),
        };
        self.log.append(Entry::Coflow(coflow.header.clone()));
        self.log.append(Entry::Flows(id, batch));
        let sent = coflow.history.sent();
        self.habits.note(name, sent, coflow.flows.len(), now);
        self.bursts.remove(name);
        if let Some(coflow) = self.running.get_mut(&id) {
            coflow.edit_all(|flow| flow.status = Status::Completed);
        }
        self.end(id, Ok(()), now);
    }
}

fn is_sound(rate: Rate) -> bool {
    rate.0 >= 0.0 && rate.0.is_finite()
}
