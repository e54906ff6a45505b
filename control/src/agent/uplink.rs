//! The rates of one host's outgoing flows, between schedules too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use convoy_scheduler::{Bytes, Rate, Timestamp};
use rustc_hash::FxHashMap;

use super::{
    bucket::{Bucket, Permit},
    meter::Meter,
};
use crate::{Assignment, CoflowId, FlowId, Progress, message::FLOOR};

/// The least depth of a bucket. A stream's holds a typical request or short reply.
const LEAST_DEPTH: f64 = 4096.0;
const LEAST_STREAM_DEPTH: f64 = 16_384.0;

pub(super) struct Outgoing {
    destination: Arc<str>,
    /// False for a flow to its own host, and for one that measures the link.
    paced: bool,
    /// Nothing until the coordinator has scheduled it.
    grant: Option<Rate>,
    /// Taken over from flows that finished since the last schedule.
    inherited: f64,
    bucket: Bucket,
    meter: Meter,
    pub(super) sent: Bytes,
    pub(super) size: Option<Bytes>,
    drained: bool,
    pub(super) unreported: bool,
}

#[derive(Default)]
pub(super) struct Uplink {
    pub(super) capacity: Rate,
    flows: FxHashMap<FlowId, Outgoing>,
    /// Flows with bytes left to send, by destination.
    sending: BTreeMap<Arc<str>, BTreeSet<FlowId>>,
    /// Each coflow's place in the last order, and its queue.
    order: FxHashMap<CoflowId, (usize, u8)>,
    /// Flows whose rate has changed since the last call to [`Self::take_changed`].
    changed: Vec<FlowId>,
}

impl Uplink {
    pub(super) fn add(&mut self, assignment: &Assignment, now: Timestamp) {
        let stream = assignment.payload.is_stream();
        let flow = Outgoing {
            destination: assignment.destination.clone(),
            paced: !assignment.unpaced && assignment.source != assignment.destination,
            grant: None,
            inherited: 0.0,
            bucket: Bucket::new(
                if stream {
                    LEAST_STREAM_DEPTH
                } else {
                    LEAST_DEPTH
                },
                now,
            ),
            meter: Meter::new(stream, now),
            sent: Bytes(0),
            size: None,
            drained: false,
            unreported: stream,
        };
        self.sending
            .entry(flow.destination.clone())
            .or_default()
            .insert(assignment.flow);
        self.flows.insert(assignment.flow, flow);
    }

    pub(super) fn remove(&mut self, id: FlowId) {
        if let Some(flow) = self.flows.remove(&id) {
            self.unlist(&flow.destination, id);
        }
    }

    fn unlist(&mut self, destination: &str, id: FlowId) {
        if self
            .sending
            .get_mut(destination)
            .is_some_and(|flows| flows.remove(&id) && flows.is_empty())
        {
            self.sending.remove(destination);
        }
    }

    pub(super) fn get(&mut self, id: FlowId) -> Option<&mut Outgoing> {
        self.flows.get_mut(&id)
    }

    pub(super) fn len(&self) -> usize {
        self.flows.len()
    }

    pub(super) fn is_sending(&self) -> bool {
        !self.sending.is_empty()
    }

    pub(super) fn rate(&self, id: FlowId) -> Rate {
        self.flows
            .get(&id)
            .map_or(Rate(0.0), |flow| flow.bucket.rate())
    }

    pub(super) fn grant(&mut self, id: FlowId, rate: Rate) {
        if let Some(flow) = self
            .flows
            .get_mut(&id)
            .filter(|_| rate.0 >= 0.0 && rate.0.is_finite())
        {
            flow.grant = Some(rate);
        }
    }

    pub(super) fn reorder(&mut self, order: &[(CoflowId, u8)]) {
        self.order = order
            .iter()
            .enumerate()
            .map(|(place, &(id, queue))| (id, (place, queue)))
            .collect();
    }

    pub(super) fn take_changed(&mut self) -> Vec<FlowId> {
        std::mem::take(&mut self.changed)
    }

    /// The permit, and whether the flow's demand rose.
    pub(super) fn take(
        &mut self,
        id: FlowId,
        ready: u64,
        most: u64,
        paced: bool,
        now: Timestamp,
    ) -> (Permit, bool) {
        let Some(flow) = self.flows.get_mut(&id) else {
            return (Permit::Paused, false);
        };
        let (permit, rose) = if paced && flow.paced {
            let permit = flow.bucket.take(ready, most, now);
            (
                permit,
                flow.meter.note(ready, permit, &mut flow.bucket, now),
            )
        } else {
            (Permit::Send(ready.min(most)), false)
        };
        if let Permit::Send(bytes) = permit {
            flow.sent += Bytes(bytes);
            flow.unreported = true;
        }
        flow.unreported |= rose;
        (permit, rose)
    }

    /// Hands the rate of a flow that has sent its last byte to the next in order to the same destination.
    /// That keeps both ports as full as they were, and no fuller. Says whether this is news.
    pub(super) fn drain(&mut self, id: FlowId, now: Timestamp) -> bool {
        let Some(flow) = self.flows.get_mut(&id).filter(|flow| !flow.drained) else {
            return false;
        };
        let (rate, destination) = (flow.bucket.rate(), flow.destination.clone());
        if flow.paced {
            flow.meter.close(&mut flow.bucket, now);
        }
        flow.bucket.set_rate(Rate(0.0), now);
        (flow.drained, flow.unreported, flow.grant, flow.inherited) =
            (true, true, Some(Rate(0.0)), 0.0);
        self.unlist(&destination, id);
        if let Some(heir) = self.next_to(&destination).filter(|_| rate.0 > 0.0)
            && let Some(flow) = self.flows.get_mut(&heir)
        {
            flow.inherited += rate.0;
            flow.bucket
                .set_rate(Rate(flow.bucket.rate().0 + rate.0), now);
            self.changed.push(heir);
        }
        true
    }

    fn next_to(&self, destination: &str) -> Option<FlowId> {
        let flows = self.sending.get(destination)?;
        let firsts = std::iter::successors(flows.first().copied(), |flow| {
            flows
                .range(CoflowId(flow.coflow().0 + 1).flow(0)..)
                .next()
                .copied()
                .filter(|next| next > flow)
        });
        let wanting = firsts.filter(|id| {
            self.flows
                .get(id)
                .is_some_and(|flow| flow.meter.demand.is_none())
        });
        wanting.min_by_key(|flow| self.order.get(&flow.coflow()))
    }

    /// Notes that a flow goes on from `sent` after a break.
    pub(super) fn rewind(&mut self, id: FlowId, sent: Bytes) {
        if let Some(flow) = self.flows.get_mut(&id) {
            (flow.sent, flow.drained, flow.unreported) = (sent, false, true);
            self.sending
                .entry(flow.destination.clone())
                .or_default()
                .insert(id);
        }
    }

    /// Follows the grants. Flows that have none yet join the top queue, and lower queues make room for them.
    pub(super) fn follow_grants(&mut self, keep_inherited: bool, now: Timestamp) {
        let order = std::mem::take(&mut self.order);
        let on_top = |id: FlowId| order.get(&id.coflow()).is_none_or(|&(_, queue)| queue == 0);
        let (mut newcomers, mut top, mut top_flows, mut lower) = (0.0, 0.0, 0.0, 0.0);
        for (&id, flow) in self
            .flows
            .iter_mut()
            .filter(|(_, flow)| flow.paced && !flow.drained)
        {
            if !keep_inherited {
                flow.inherited = 0.0;
            }
            match flow.grant.map(|grant| grant.0 + flow.inherited) {
                None if flow.meter.demand.is_none() => newcomers += 1.0,
                Some(rate) if rate > 0.0 && on_top(id) => {
                    (top, top_flows) = (top + rate, top_flows + 1.0)
                }
                rate => lower += rate.unwrap_or(0.0),
            }
        }
        let capacity = self.capacity.0;
        let taken = if newcomers > 0.0 {
            (capacity - top).max(capacity * newcomers / (newcomers + top_flows))
        } else {
            0.0
        };
        let fit = |granted: f64, room: f64| {
            if granted > room {
                room.max(0.0) / granted
            } else {
                1.0
            }
        };
        let (top_scale, lower_scale) = (
            fit(top, capacity - taken),
            fit(lower, capacity - taken - top),
        );
        self.set_rates(now, |id, flow| match flow.grant {
            Some(grant) => {
                (grant.0 + flow.inherited) * if on_top(id) { top_scale } else { lower_scale }
            }
            None if flow.meter.demand.is_none() => taken / newcomers,
            None => 0.0,
        });
        self.order = order;
    }

    /// Shares the link evenly among the flows that can use it.
    pub(super) fn share_evenly(&mut self, now: Timestamp) {
        let active = || {
            self.flows
                .values()
                .filter(|flow| flow.paced && !flow.drained)
        };
        let even = self.capacity.0 / active().count() as f64;
        let modest = |flow: &Outgoing| {
            flow.meter
                .demand
                .map(|demand| demand.0.max(FLOOR.0).min(even))
        };
        let bottomless = active().filter(|flow| flow.meter.demand.is_none()).count();
        let share =
            (self.capacity.0 - active().filter_map(modest).sum::<f64>()) / bottomless as f64;
        self.set_rates(now, |_, flow| modest(flow).unwrap_or(share));
    }

    fn set_rates(&mut self, now: Timestamp, rate_of: impl Fn(FlowId, &Outgoing) -> f64) {
        for (&id, flow) in self
            .flows
            .iter_mut()
            .filter(|(_, flow)| flow.paced && !flow.drained)
        {
            let rate = Rate(rate_of(id, flow));
            if rate != flow.bucket.rate() {
                flow.bucket.set_rate(rate, now);
                self.changed.push(id);
            }
        }
    }

    /// Has every flow ask again, as when pacing is turned on or off.
    pub(super) fn touch_all(&mut self) {
        self.changed.extend(self.sending.values().flatten());
    }

    pub(super) fn review(&mut self, paced: bool, now: Timestamp) {
        for flow in self
            .flows
            .values_mut()
            .filter(|flow| flow.paced && !flow.drained)
        {
            if paced {
                flow.unreported |= flow.meter.review(&mut flow.bucket, now);
            } else {
                flow.bucket.take_spilled(now);
            }
        }
    }

    /// The flows whose state the coordinator has not heard, or `all` of them.
    pub(super) fn progress(&mut self, all: bool) -> Vec<Progress> {
        let news = self.flows.iter_mut().filter_map(|(&id, flow)| {
            (std::mem::take(&mut flow.unreported) || all).then_some(Progress {
                flow: id,
                sent: flow.sent,
                size: flow.size,
                demand: flow.meter.demand,
                drained: flow.drained,
                shortfall: flow.meter.shortfall,
            })
        });
        news.collect()
    }
}
