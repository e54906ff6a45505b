//! What is remembered about a coflow between allocations.

use rustc_hash::FxHashSet;

use crate::{
    Bytes, Policy, Route, Settings, Timestamp,
    fabric::{Path, Port},
    pilots::Pilots,
};

/// A coflow's past. It holds only what can be seen without knowing sizes.
#[derive(Debug, Clone)]
pub struct History {
    arrival: Timestamp,
    sent: Bytes,
    pub(crate) joined: u64,
    pub(crate) pilots: Pilots,
    ports: FxHashSet<Port>,
    wide: bool,
    queue: u8,
}

impl History {
    pub fn new(arrival: Timestamp) -> Self {
        Self {
            arrival,
            sent: Bytes(0),
            joined: 0,
            pilots: Pilots::default(),
            ports: FxHashSet::default(),
            wide: false,
            queue: 0,
        }
    }

    /// Counts a new flow. Its ports count toward occupancy from now on.
    pub fn flow_joined(&mut self, route: Route) {
        let path = Path::from(route);
        self.ports.extend([path.up, path.down]);
        self.pilots.consider(path);
        self.joined += 1;
    }

    /// Counts a flow that ended after sending `length`.
    pub fn flow_finished(&mut self, route: Route, length: Bytes) {
        self.pilots.finished(route.into(), length.0 as f64);
    }

    /// Notes the bytes sent by all flows so far. A total below an earlier one is ignored, so a
    /// repeated report cannot raise the coflow's priority.
    pub fn observe(&mut self, total_sent: Bytes) {
        self.sent = self.sent.max(total_sent);
    }

    /// The largest total observed.
    pub fn sent(&self) -> Bytes {
        self.sent
    }

    pub fn arrival(&self) -> Timestamp {
        self.arrival
    }

    /// The queue, counted from 0, that the last allocation put the coflow in.
    pub fn queue(&self) -> u8 {
        self.queue
    }

    /// Whether the coflow has occupied enough ports to stay in OSTB's fair queue.
    pub fn is_wide(&self) -> bool {
        self.wide
    }

    /// Restores [`is_wide`](Self::is_wide) after a restart.
    pub fn mark_wide(&mut self) {
        self.wide = true;
    }

    pub(crate) fn requeue(&mut self, settings: &Settings, hosts: usize) {
        let has_fair_queue = settings.policy == Policy::Ostb;
        if has_fair_queue && hosts > 0 {
            self.wide |= self.ports.len() as f64 / (2 * hosts) as f64 > settings.beta;
        }
        self.queue = if has_fair_queue && self.wide {
            settings.last_queue()
        } else {
            settings.queue_for(self.sent)
        };
    }
}
