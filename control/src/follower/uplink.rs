//! The rates of one host's outgoing flows, between schedules too.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use convoy_scheduler::{Bytes, Rate, Timestamp};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::sharing::{Claim, EvenShares, Load};
use crate::{
    Assignment, CoflowId, FlowId, Progress,
    enforcer::{Enforcer, Pacing, Usage},
};

pub(super) struct Uplink<E> {
    pub(super) enforcer: E,
    /// The share of the link that is handed out.
    pub(super) capacity: Rate,
    /// If its rack has an uplink, what flows with no grant may take of that.
    pub(super) rack_share: Option<Rate>,
    /// The flows with bytes left to send. Only these are passed over at each sync.
    sending: IndexMap<FlowId, Outgoing, FxBuildHasher>,
    by_destination: BTreeMap<Arc<str>, BTreeSet<FlowId>>,
    /// The flows that have sent their last byte, and whose coflows are not over.
    finished: FxHashMap<FlowId, Outgoing>,
    /// Where each coflow stood in the last order.
    order: Order,
    /// Flows whose state the coordinator has not heard.
    unreported: Vec<FlowId>,
    /// Some of them can use more or less than the coordinator thinks.
    has_new_demand: bool,
    /// A finished flow has started again, and has no rate yet.
    has_resumed: bool,
}

/// Rates are bytes a second.
struct Outgoing {
    destination: Arc<str>,
    leaves_rack: bool,
    pacing: Pacing,
    /// Nothing until the coordinator has scheduled it.
    grant: Option<f64>,
    /// Taken over from flows that have finished since the last schedule.
    inherited: f64,
    /// The most that it takes while no schedule is in force.
    ceiling: Option<Rate>,
    /// What the enforcer was last told.
    rate: f64,
    usage: Usage,
    size: Option<Bytes>,
    /// Its coflow's deadline may yet be refused.
    awaits_admission: bool,
    /// It is in [`Uplink::unreported`].
    is_unreported: bool,
}

/// A coflow's place in the order, from 0, and its queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    place: usize,
    queue: u8,
    restriction: Restriction,
}

/// What holds for a coflow's flows whether or not a schedule is in force.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Restriction {
    None,
    /// They never go faster than their grants.
    Bounded,
    /// The same, and its deadline has yet to be admitted.
    Measured,
}

type Order = FxHashMap<CoflowId, Standing>;

fn restriction_of(flow: FlowId, order: &Order) -> Restriction {
    let standing = order.get(&flow.coflow());
    standing.map_or(Restriction::None, |standing| standing.restriction)
}

impl Outgoing {
    fn is_paced(&self) -> bool {
        self.pacing != Pacing::Unpaced
    }

    fn is_bottomless(&self) -> bool {
        self.usage.demand.is_none()
    }

    /// The most that it can use and may have, or nothing if there is no such rate.
    fn wish(&self) -> Option<Rate> {
        let rates = self.usage.demand.into_iter().chain(self.ceiling);
        rates.min_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// Nothing if it has no grant and has no need of one yet.
    fn claim(&self, standing: Option<&Standing>) -> Option<Claim> {
        let Some(grant) = self.grant else {
            let is_eager = self.is_bottomless() && !self.awaits_admission;
            return is_eager.then_some(Claim::Newcomer);
        };
        Some(if standing.is_none_or(|standing| standing.queue == 0) {
            Claim::Top(grant + self.inherited)
        } else {
            Claim::Lower(grant + self.inherited)
        })
    }

    fn note_unreported(&mut self, id: FlowId, unreported: &mut Vec<FlowId>) {
        if !self.is_unreported {
            self.is_unreported = true;
            unreported.push(id);
        }
    }
}

impl<E: Enforcer> Uplink<E> {
    pub(super) fn new(enforcer: E) -> Self {
        Self {
            enforcer,
            capacity: Rate(0.0),
            rack_share: None,
            sending: IndexMap::default(),
            by_destination: BTreeMap::new(),
            finished: FxHashMap::default(),
            order: FxHashMap::default(),
            unreported: Vec::new(),
            has_new_demand: false,
            has_resumed: false,
        }
    }

    pub(super) fn is_sending(&self) -> bool {
        !self.sending.is_empty()
    }

    pub(super) fn sending_count(&self) -> usize {
        self.sending.len()
    }

    /// Adds a flow, unless it is there already.
    pub(super) fn add(&mut self, assignment: &Assignment, now: Timestamp) {
        let id = assignment.flow;
        if self.sending.contains_key(&id) || self.finished.contains_key(&id) {
            return;
        }
        let is_stream = assignment.payload.is_stream();
        let pacing = if assignment.unpaced || assignment.source == assignment.destination {
            Pacing::Unpaced
        } else if is_stream {
            Pacing::Stream
        } else {
            Pacing::Bulk
        };
        let mut flow = Outgoing {
            destination: assignment.destination.clone(),
            leaves_rack: false,
            pacing,
            grant: None,
            inherited: 0.0,
            ceiling: None,
            rate: 0.0,
            usage: Usage::default(),
            size: None,
            awaits_admission: false,
            is_unreported: false,
        };
        if is_stream {
            // It has nothing to send yet, and the coordinator takes it to be bottomless.
            flow.usage.demand = Some(Rate(0.0));
            self.has_new_demand = true;
            flow.note_unreported(id, &mut self.unreported);
        }
        self.start_sending(id, flow, now);
    }

    fn start_sending(&mut self, id: FlowId, flow: Outgoing, now: Timestamp) {
        self.enforcer.add(id, flow.pacing, flow.usage, now);
        self.by_destination
            .entry(flow.destination.clone())
            .or_default()
            .insert(id);
        self.sending.insert(id, flow);
    }

    fn stop_sending(&mut self, id: FlowId, now: Timestamp) -> Option<Outgoing> {
        let mut flow = self.sending.swap_remove(&id)?;
        if let Some(usage) = self.enforcer.remove(id, now) {
            flow.usage = usage;
        }
        if let Some(flows) = self.by_destination.get_mut(&flow.destination) {
            flows.remove(&id);
            if flows.is_empty() {
                self.by_destination.remove(&flow.destination);
            }
        }
        Some(flow)
    }

    pub(super) fn remove(&mut self, id: FlowId, now: Timestamp) {
        self.stop_sending(id, now);
        self.finished.remove(&id);
    }

    /// Hands the rate of a flow that has sent its last byte to the next in order to the same
    /// destination. That keeps both ports as full as they were, and no fuller. Says whether the
    /// flow was still sending.
    pub(super) fn finish(&mut self, id: FlowId, now: Timestamp) -> bool {
        let Some(mut flow) = self.stop_sending(id, now) else {
            return false;
        };
        if flow.rate > 0.0
            && let Some(next_id) = self.next_to(&flow.destination)
            && let Some(next) = self.sending.get_mut(&next_id)
        {
            next.inherited += flow.rate;
            next.rate += flow.rate;
            self.enforcer.set_rate(next_id, Rate(next.rate), now);
        }
        flow.rate = 0.0;
        flow.inherited = 0.0;
        flow.note_unreported(id, &mut self.unreported);
        self.finished.insert(id, flow);
        true
    }

    /// The most urgent flow to `destination` that can use more, of the first of each coflow.
    fn next_to(&self, destination: &str) -> Option<FlowId> {
        let flows = self.by_destination.get(destination)?;
        let first_of_next_coflow = |flow: &FlowId| {
            let later = (
                Bound::Excluded(*flow.coflow().flows().end()),
                Bound::Unbounded,
            );
            flows.range(later).next().copied()
        };
        let firsts = std::iter::successors(flows.first().copied(), first_of_next_coflow);
        let wanting = firsts.filter(|id| self.sending.get(id).is_some_and(Outgoing::is_bottomless));
        wanting
            .filter(|&id| restriction_of(id, &self.order) == Restriction::None)
            .min_by_key(|id| self.order.get(&id.coflow()))
    }

    /// Notes that a flow goes on from `sent`, even if it had finished.
    pub(super) fn resume(&mut self, id: FlowId, sent: Bytes, size: Option<Bytes>, now: Timestamp) {
        if let Some(flow) = self.finished.remove(&id) {
            self.start_sending(id, flow, now);
            self.has_resumed = true;
        }
        if let Some(flow) = self.sending.get_mut(&id) {
            flow.size = size;
            self.enforcer.set_sent(id, sent);
            if flow.awaits_admission {
                self.enforcer.set_stopped(id, size.is_some());
            }
        }
    }

    /// Has a flow stop as soon as its size is known, which is before it has sent any file.
    pub(super) fn await_admission(&mut self, id: FlowId) {
        if let Some(flow) = self.sending.get_mut(&id).filter(|flow| flow.is_paced()) {
            flow.awaits_admission = true;
        }
    }

    /// A finished flow keeps its grant too. If it resumes before the coordinator has heard that it
    /// finished, no new grant will come.
    pub(super) fn grant(&mut self, id: FlowId, Rate(rate): Rate) {
        let is_sound = rate >= 0.0 && rate.is_finite();
        if let Some(flow) = self.flow_mut(id).filter(|_| is_sound) {
            flow.grant = Some(rate);
        }
    }

    pub(super) fn set_leaves_rack(&mut self, id: FlowId, leaves_rack: bool) {
        if let Some(flow) = self.flow_mut(id) {
            flow.leaves_rack = leaves_rack;
        }
    }

    fn flow_mut(&mut self, id: FlowId) -> Option<&mut Outgoing> {
        let sending = self.sending.get_mut(&id);
        sending.or_else(|| self.finished.get_mut(&id))
    }

    pub(super) fn reorder(&mut self, order: &[(CoflowId, u8)]) {
        self.order.clear();
        for (place, &(id, queue)) in order.iter().enumerate() {
            self.order.insert(
                id,
                Standing {
                    place,
                    queue,
                    restriction: Restriction::None,
                },
            );
        }
    }

    /// For coflows of the order that has just been given.
    pub(super) fn restrict(&mut self, bounded: &[CoflowId], measured: &[CoflowId]) {
        for (ids, restriction) in [
            (bounded, Restriction::Bounded),
            (measured, Restriction::Measured),
        ] {
            for id in ids {
                self.order
                    .entry(*id)
                    .and_modify(|standing| standing.restriction = restriction);
            }
        }
        let is_admitted = |standing: &Standing| standing.restriction != Restriction::Measured;
        for (&id, flow) in &mut self.sending {
            if flow.awaits_admission && self.order.get(&id.coflow()).is_some_and(is_admitted) {
                flow.awaits_admission = false;
                self.enforcer.set_stopped(id, false);
            }
        }
    }

    /// Drops inherited rates, because the grants now allow for the flows that left them.
    pub(super) fn end_handovers(&mut self) {
        for flow in self.sending.values_mut() {
            flow.inherited = 0.0;
        }
    }

    pub(super) fn follow_grants_if_resumed(&mut self, now: Timestamp) {
        if self.has_resumed {
            self.follow_grants(now);
        }
    }

    /// Follows the grants, and makes room for flows that have none yet, on the host's link and
    /// within its part of the rack's.
    pub(super) fn follow_grants(&mut self, now: Timestamp) {
        self.has_resumed = false;
        let claim_of = |id: FlowId, flow: &Outgoing| flow.claim(self.order.get(&id.coflow()));
        let mut all = Load::default();
        let mut leaving = Load::default();
        for (&id, flow) in self.sending.iter().filter(|(_, flow)| flow.is_paced()) {
            if let Some(claim) = claim_of(id, flow) {
                all.add(claim);
                if flow.leaves_rack {
                    leaving.add(claim);
                }
            }
        }
        let own = all.divide(self.capacity.0);
        let rack = self
            .rack_share
            .map(|share| leaving.divide(share.0.max(leaving.granted())));
        set_rates(&mut self.sending, &mut self.enforcer, now, |id, flow| {
            let Some(claim) = claim_of(id, flow) else {
                return 0.0;
            };
            match &rack {
                Some(rack) if flow.leaves_rack => own.rate(claim).min(rack.rate(claim)),
                _ => own.rate(claim),
            }
        });
    }

    /// Shares the link evenly among the flows that can use it. Those that leave the rack also keep
    /// within the host's share of that uplink, and the others have what they leave.
    pub(super) fn share_evenly(&mut self, now: Timestamp) {
        for (id, flow) in &mut self.sending {
            let is_bounded = restriction_of(*id, &self.order) != Restriction::None;
            flow.ceiling = flow.grant.filter(|_| is_bounded).map(Rate);
        }
        let is_limited = |flow: &Outgoing| flow.leaves_rack && self.rack_share.is_some();
        let demand = Outgoing::wish;
        let paced = self.sending.values().filter(|flow| flow.is_paced());
        let limited = paced.clone().filter(|flow| is_limited(flow)).map(demand);
        let others = paced.clone().filter(|flow| !is_limited(flow)).map(demand);

        let own = EvenShares::new(self.capacity.0, paced.map(demand));
        let rack = EvenShares::new(self.rack_share.unwrap_or_default().0, limited.clone());
        let limited_rate = |demand| own.rate(demand).min(rack.rate(demand));
        let taken: f64 = limited.map(limited_rate).sum();
        let rest = EvenShares::new(self.capacity.0 - taken, others);
        set_rates(&mut self.sending, &mut self.enforcer, now, |_, flow| {
            if is_limited(flow) {
                limited_rate(demand(flow))
            } else {
                rest.rate(demand(flow))
            }
        });
    }

    /// Brings flows' usage up to date with the enforcer's.
    pub(super) fn collect_usage(&mut self) {
        for (id, usage) in self.enforcer.take_usage() {
            if let Some(flow) = self.sending.get_mut(&id) {
                self.has_new_demand |= flow.usage.demand != usage.demand;
                flow.usage = usage;
                flow.note_unreported(id, &mut self.unreported);
            }
        }
    }

    pub(super) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub(super) fn has_new_demand(&self) -> bool {
        self.has_new_demand
    }

    /// The state of the flows that the coordinator has not heard, or of `all` flows.
    pub(super) fn take_progress(&mut self, all: bool) -> Vec<Progress> {
        self.has_new_demand = false;
        let mut ids = std::mem::take(&mut self.unreported);
        if all {
            ids = self
                .sending
                .keys()
                .chain(self.finished.keys())
                .copied()
                .collect();
        }
        ids.into_iter()
            .filter_map(|id| self.take_flow_progress(id))
            .collect()
    }

    fn take_flow_progress(&mut self, id: FlowId) -> Option<Progress> {
        let sending = self.sending.get_mut(&id);
        let is_finished = sending.is_none();
        let flow = sending.or_else(|| self.finished.get_mut(&id))?;
        flow.is_unreported = false;
        Some(Progress {
            flow: id,
            sent: flow.usage.sent,
            size: flow.size,
            demand: flow.usage.demand,
            drained: is_finished,
            shortfall: flow.usage.shortfall,
        })
    }
}

fn set_rates(
    flows: &mut IndexMap<FlowId, Outgoing, FxBuildHasher>,
    enforcer: &mut impl Enforcer,
    now: Timestamp,
    rate_of: impl Fn(FlowId, &Outgoing) -> f64,
) {
    for (&id, flow) in flows.iter_mut().filter(|(_, flow)| flow.is_paced()) {
        let rate = rate_of(id, flow);
        if rate != flow.rate {
            flow.rate = rate;
            enforcer.set_rate(id, Rate(rate), now);
        }
    }
}
