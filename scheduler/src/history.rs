//! What is remembered about a coflow between allocations.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::{
    Basis, Bytes, Policy, Route, Settings, Timestamp,
    pilots::Pilots,
    port::{Path, PortId},
};

/// A coflow's past. It holds only what can be seen without knowing sizes.
#[derive(Debug, Clone)]
pub struct History {
    arrival: Timestamp,
    sent: Bytes,
    pub(crate) flows_joined: u64,
    pub(crate) pilots: Pilots,
    /// The ports of every flow that ever joined.
    occupied: FxHashSet<PortId>,
    wide: bool,
    queue: u8,
    /// The length of a typical flow in the like coflows that came before it.
    pub(crate) usual_length: Option<Bytes>,
    pub(crate) basis: Basis,
    /// The same for all runs of one job.
    pub(crate) job: Option<u64>,
}

impl History {
    /// The history of a coflow that has no flows yet.
    pub fn new(arrival: Timestamp) -> Self {
        Self {
            arrival,
            sent: Bytes(0),
            flows_joined: 0,
            pilots: Pilots::default(),
            occupied: FxHashSet::default(),
            wide: false,
            queue: 0,
            usual_length: None,
            basis: Basis::Declared,
            job: None,
        }
    }

    /// Counts a new flow. Its ports count toward occupancy from now on.
    pub fn flow_joined(&mut self, route: Route) {
        let path = Path::from(route);
        self.occupied.extend(path.ports());
        self.pilots.flow_joined(path);
        self.flows_joined += 1;
    }

    /// Notes that the coflow repeats earlier ones, whose flows each sent about `length`.
    #[doc(hidden)]
    pub fn repeats(&mut self, length: Bytes) {
        self.usual_length = Some(length);
    }

    /// Notes that the coflow is a run of the job of that name.
    #[doc(hidden)]
    pub fn runs(&mut self, job: &str) {
        self.job = Some(FxBuildHasher.hash_one(job));
    }

    /// Says where its flows' sizes come from, if they have any.
    #[doc(hidden)]
    pub fn set_basis(&mut self, basis: Basis) {
        self.basis = basis;
    }

    /// Counts a flow that ended after sending `length`.
    pub fn flow_finished(&mut self, route: Route, length: Bytes) {
        self.pilots.flow_finished(route.into(), length.0 as f64);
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

    /// Puts the coflow in the queue that its width and its bytes sent call for, among `hosts`
    /// present hosts.
    #[doc(hidden)]
    pub fn requeue(&mut self, settings: &Settings, hosts: usize) {
        let has_fair_queue = settings.policy == Policy::Ostb;
        if has_fair_queue && hosts > 0 {
            let occupancy = self.occupied.len() as f64 / PortId::count(hosts) as f64;
            if occupancy > settings.beta {
                self.wide = true;
            }
        }
        self.queue = if has_fair_queue && self.wide {
            settings.last_queue()
        } else {
            settings.queue_for(self.sent)
        };
    }
}
