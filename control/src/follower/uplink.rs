//! The rates of one host's outgoing flows, between schedules too.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use convoy_scheduler::{Bytes, Rate, Timestamp};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    Assignment, CoflowId, FlowId, Progress,
    enforcer::{Enforcer, Pacing, Usage},
    sync::FLOOR,
};

pub(super) struct Uplink<E> {
    pub(super) enforcer: E,
    /// The share of the link that is handed out.
    pub(super) capacity: Rate,
    /// The flows with bytes left to send. Only these are passed over at each sync.
    sending: IndexMap<FlowId, Outgoing, FxBuildHasher>,
    by_destination: BTreeMap<Arc<str>, BTreeSet<FlowId>>,
    /// The flows that have sent their last byte, and whose coflows are not over.
    finished: FxHashMap<FlowId, Outgoing>,
    /// Where each coflow stood in the last order.
    order: FxHashMap<CoflowId, Standing>,
    /// Flows whose state the coordinator has not heard.
    unreported: Vec<FlowId>,
    /// A finished flow has started again, and has no rate yet.
    has_resumed: bool,
}

/// Rates are bytes a second.
struct Outgoing {
    destination: Arc<str>,
    pacing: Pacing,
    /// Nothing until the coordinator has scheduled it.
    grant: Option<f64>,
    /// Taken over from flows that have finished since the last schedule.
    inherited: f64,
    /// What the enforcer was last told.
    rate: f64,
    usage: Usage,
    size: Option<Bytes>,
    /// It is in [`Uplink::unreported`].
    is_unreported: bool,
}

/// A coflow's place in the order, from 0, and its queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    place: usize,
    queue: u8,
}

impl Outgoing {
    fn is_paced(&self) -> bool {
        self.pacing != Pacing::Unpaced
    }

    fn is_bottomless(&self) -> bool {
        self.usage.demand.is_none()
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
            sending: IndexMap::default(),
            by_destination: BTreeMap::new(),
            finished: FxHashMap::default(),
            order: FxHashMap::default(),
            unreported: Vec::new(),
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
            pacing,
            grant: None,
            inherited: 0.0,
            rate: 0.0,
            usage: Usage::default(),
            size: None,
            is_unreported: false,
        };
        if is_stream {
            // It has nothing to send yet, and the coordinator takes it to be bottomless.
            flow.usage.demand = Some(Rate(0.0));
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
        wanting.min_by_key(|id| self.order.get(&id.coflow()))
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
        }
    }

    /// A finished flow keeps its grant too. If it resumes before the coordinator has heard that it
    /// finished, no new grant will come.
    pub(super) fn grant(&mut self, id: FlowId, Rate(rate): Rate) {
        let flow = self
            .sending
            .get_mut(&id)
            .or_else(|| self.finished.get_mut(&id));
        if let Some(flow) = flow.filter(|_| rate >= 0.0 && rate.is_finite()) {
            flow.grant = Some(rate);
        }
    }

    pub(super) fn reorder(&mut self, order: &[(CoflowId, u8)]) {
        self.order.clear();
        for (place, &(id, queue)) in order.iter().enumerate() {
            self.order.insert(id, Standing { place, queue });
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

    /// Follows the grants. Flows that have none yet join the top queue, and lower queues make room
    /// for them.
    pub(super) fn follow_grants(&mut self, now: Timestamp) {
        self.has_resumed = false;
        let order = &self.order;
        let is_on_top = |id: FlowId| {
            order
                .get(&id.coflow())
                .is_none_or(|standing| standing.queue == 0)
        };
        let mut load = Load::default();
        for (&id, flow) in self.sending.iter().filter(|(_, flow)| flow.is_paced()) {
            match flow.grant.map(|grant| grant + flow.inherited) {
                None if flow.is_bottomless() => load.newcomers += 1.0,
                None => {}
                Some(rate) if rate > 0.0 && is_on_top(id) => {
                    load.top_flows += 1.0;
                    load.top_rate += rate;
                }
                Some(rate) => load.lower_rate += rate,
            }
        }
        let capacity = self.capacity.0;
        let for_newcomers = load.for_newcomers(capacity);
        let top_scale = scale_to_fit(load.top_rate, capacity - for_newcomers);
        let lower_scale = scale_to_fit(load.lower_rate, capacity - for_newcomers - load.top_rate);
        set_rates(
            &mut self.sending,
            &mut self.enforcer,
            now,
            |id, flow| match flow.grant {
                Some(grant) if is_on_top(id) => (grant + flow.inherited) * top_scale,
                Some(grant) => (grant + flow.inherited) * lower_scale,
                None if flow.is_bottomless() => for_newcomers / load.newcomers,
                None => 0.0,
            },
        );
    }

    /// Shares the link evenly among the flows that can use it.
    pub(super) fn share_evenly(&mut self, now: Timestamp) {
        let paced = || self.sending.values().filter(|flow| flow.is_paced());
        let even_share = self.capacity.0 / paced().count() as f64;
        let modest_rate = |flow: &Outgoing| {
            let demand = flow.usage.demand?;
            Some(demand.0.max(FLOOR.0).min(even_share))
        };
        let left = self.capacity.0 - paced().filter_map(modest_rate).sum::<f64>();
        let share = left / paced().filter(|flow| flow.is_bottomless()).count() as f64;
        set_rates(&mut self.sending, &mut self.enforcer, now, |_, flow| {
            modest_rate(flow).unwrap_or(share)
        });
    }

    /// Brings flows' usage up to date with the enforcer's.
    pub(super) fn collect_usage(&mut self) {
        for (id, usage) in self.enforcer.take_usage() {
            if let Some(flow) = self.sending.get_mut(&id) {
                flow.usage = usage;
                flow.note_unreported(id, &mut self.unreported);
            }
        }
    }

    pub(super) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    /// The state of the flows that the coordinator has not heard, or of `all` flows.
    pub(super) fn take_progress(&mut self, all: bool) -> Vec<Progress> {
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

/// What the paced flows ask of the uplink.
#[derive(Default)]
struct Load {
    /// How many are bottomless and have no grant yet.
    newcomers: f64,
    /// How many in the top queue have a rate, and their rates together.
    top_flows: f64,
    top_rate: f64,
    lower_rate: f64,
}

impl Load {
    /// All that the top queue leaves, and at least an even share with it.
    fn for_newcomers(&self, capacity: f64) -> f64 {
        if self.newcomers == 0.0 {
            return 0.0;
        }
        let even_share = capacity * self.newcomers / (self.newcomers + self.top_flows);
        even_share.max(capacity - self.top_rate)
    }
}

fn scale_to_fit(rate: f64, room: f64) -> f64 {
    if rate > room.max(0.0) {
        room.max(0.0) / rate
    } else {
        1.0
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
