//! Enforcing rates on the daemon's own flows, with a token bucket for each.

mod bucket;
mod meter;

use convoy_scheduler::{Bytes, Rate, Timestamp};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub use self::bucket::Permit;
use self::{bucket::Bucket, meter::Meter};
use crate::{
    FlowId,
    enforcer::{Enforcer, Pacing, Usage},
};

/// The least depth of a bucket, in bytes. A stream's holds a typical request or short reply.
const LEAST_DEPTH: f64 = 4096.0;
const LEAST_STREAM_DEPTH: f64 = 16_384.0;

pub(crate) struct Buckets {
    flows: IndexMap<FlowId, Metered, FxBuildHasher>,
    pacing: bool,
    /// Flows whose usage has not been taken since it changed.
    new_usage: Vec<FlowId>,
    wants_more: bool,
    /// Flows that should ask again, because their rate has changed.
    new_rates: Vec<FlowId>,
}

struct Metered {
    pacing: Pacing,
    bucket: Bucket,
    meter: Meter,
    sent: Bytes,
    is_stopped: bool,
    /// It is in [`Buckets::new_usage`].
    has_new_usage: bool,
}

impl Metered {
    fn usage(&self) -> Usage {
        Usage {
            sent: self.sent,
            demand: self.meter.demand(),
            shortfall: self.meter.shortfall(),
        }
    }

    fn note_usage(&mut self, id: FlowId, new_usage: &mut Vec<FlowId>) {
        if !self.has_new_usage {
            self.has_new_usage = true;
            new_usage.push(id);
        }
    }
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            flows: IndexMap::default(),
            pacing: true,
            new_usage: Vec::new(),
            wants_more: false,
            new_rates: Vec::new(),
        }
    }
}

impl Buckets {
    /// Asks to send up to `most` of the `ready` bytes that a flow has.
    pub(crate) fn take(&mut self, id: FlowId, ready: u64, most: u64, now: Timestamp) -> Permit {
        let Some(flow) = self.flows.get_mut(&id).filter(|flow| !flow.is_stopped) else {
            return Permit::Paused;
        };
        let mut permit = Permit::Send(ready.min(most));
        if self.pacing && flow.pacing != Pacing::Unpaced {
            permit = if flow.meter.is_bursty() {
                flow.bucket.take_on_credit(ready, most, now)
            } else {
                flow.bucket.take(ready, most, now)
            };
            let demand_rose = flow.meter.note(ready, permit, &mut flow.bucket, now);
            if demand_rose {
                self.wants_more = true;
                flow.note_usage(id, &mut self.new_usage);
            }
        }
        if let Permit::Send(bytes) = permit {
            flow.sent += Bytes(bytes);
            flow.note_usage(id, &mut self.new_usage);
        }
        permit
    }

    pub(crate) fn rate(&self, id: FlowId) -> Rate {
        self.flows
            .get(&id)
            .map_or(Rate(0.0), |flow| flow.bucket.rate())
    }

    /// The flows that should ask again, because their rate has changed.
    pub(crate) fn take_new_rates(&mut self) -> Vec<FlowId> {
        std::mem::take(&mut self.new_rates)
    }
}

impl Enforcer for Buckets {
    fn add(&mut self, id: FlowId, pacing: Pacing, usage: Usage, now: Timestamp) {
        let is_stream = pacing == Pacing::Stream;
        let least_depth = if is_stream {
            LEAST_STREAM_DEPTH
        } else {
            LEAST_DEPTH
        };
        let flow = Metered {
            pacing,
            bucket: Bucket::new(least_depth, now),
            meter: Meter::new(is_stream, usage, now),
            sent: usage.sent,
            is_stopped: false,
            has_new_usage: false,
        };
        self.flows.insert(id, flow);
    }

    fn remove(&mut self, id: FlowId, now: Timestamp) -> Option<Usage> {
        let mut flow = self.flows.swap_remove(&id)?;
        flow.meter.count_unused(&mut flow.bucket, now);
        Some(flow.usage())
    }

    fn set_rate(&mut self, id: FlowId, rate: Rate, now: Timestamp) {
        if let Some(flow) = self.flows.get_mut(&id) {
            flow.bucket.set_rate(rate, now);
            self.new_rates.push(id);
        }
    }

    fn set_sent(&mut self, id: FlowId, sent: Bytes) {
        if let Some(flow) = self.flows.get_mut(&id) {
            flow.sent = sent;
            flow.note_usage(id, &mut self.new_usage);
        }
    }

    fn set_stopped(&mut self, id: FlowId, is_stopped: bool) {
        if let Some(flow) = self.flows.get_mut(&id) {
            flow.is_stopped = is_stopped;
            self.new_rates.push(id);
        }
    }

    fn set_pacing(&mut self, on: bool) {
        if self.pacing != on {
            self.pacing = on;
            self.new_rates.extend(self.flows.keys());
        }
    }

    fn review(&mut self, now: Timestamp) {
        for (&id, flow) in &mut self.flows {
            if !self.pacing || flow.pacing == Pacing::Unpaced {
                flow.bucket.take_spilled(now);
                continue;
            }
            let demand_changed = flow.meter.review(&mut flow.bucket, now);
            if demand_changed {
                flow.note_usage(id, &mut self.new_usage);
            }
        }
    }

    fn wants_more(&self) -> bool {
        self.wants_more
    }

    fn take_usage(&mut self) -> Vec<(FlowId, Usage)> {
        self.wants_more = false;
        let mut usages = Vec::with_capacity(self.new_usage.len());
        for id in self.new_usage.drain(..) {
            if let Some(flow) = self.flows.get_mut(&id) {
                flow.has_new_usage = false;
                usages.push((id, flow.usage()));
            }
        }
        usages
    }
}
