//! Turns active coflows into rates under the chosen policy.

use crate::{
    Active, Fabric, Links, Rate, Settings, Timestamp, Topology, Tracked,
    allocator::Allocator,
    coflow::{Known, Observed},
    policy::{Allocate, Round},
    snapshot::Snapshot,
    tally::{Load, Tally},
};

/// The outcome of one allocation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allocation {
    /// The rate of every flow, coflow after coflow in input order.
    pub rates: Vec<Rate>,
    /// Every coflow's index, most urgent first.
    pub order: Vec<usize>,
    /// The share of each port that OSTB's fair queue is guaranteed.
    pub alpha: f64,
}

/// Runs a policy. It keeps only scratch space: what must be remembered is in each coflow's history.
#[derive(Debug)]
pub struct Scheduler {
    runner: PolicyRunner,
    snapshot: Snapshot,
}

impl Scheduler {
    /// Settings from users should pass [`Settings::validate`] first.
    pub fn new(settings: Settings) -> Self {
        Self {
            runner: PolicyRunner {
                settings,
                allocator: Allocator::default(),
                sizes: Sizes::default(),
            },
            snapshot: Snapshot::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.runner.settings
    }

    /// Shares the fabric among coflows given in arrival order, and updates their queues.
    ///
    /// No present policy depends on the time.
    pub fn allocate(
        &mut self,
        _now: Timestamp,
        fabric: &Fabric,
        coflows: &mut [Active],
    ) -> Allocation {
        self.allocate_links(&fabric.into(), coflows)
    }

    /// As [`allocate`](Self::allocate), on links that may have racks.
    #[doc(hidden)]
    pub fn allocate_links(&mut self, links: &Links, coflows: &mut [Active]) -> Allocation {
        let hosts = links.present_hosts();
        for coflow in coflows.iter_mut() {
            coflow.history.requeue(self.settings(), hosts);
        }
        let with_sizes = self.settings().policy.sees_sizes();
        self.snapshot.refresh(links, coflows, with_sizes);

        let observed = self.snapshot.observed(coflows);
        let remaining = |coflow| self.snapshot.remaining(coflow);
        let mut allocation = Allocation::default();
        self.runner.run(links, observed, remaining, &mut allocation);
        allocation.rates = self.snapshot.rates_of_all(coflows, allocation.rates);
        allocation
    }

    /// As [`allocate`](Self::allocate), without indexing the flows again and reusing `allocation`'s
    /// memory.
    ///
    /// Every port of the fabric must have capacity, and every route must lie within it.
    pub fn allocate_tracked(
        &mut self,
        fabric: &Fabric,
        coflows: &mut [Tracked],
        allocation: &mut Allocation,
    ) {
        self.allocate_tracked_links(&fabric.into(), coflows, allocation);
    }

    /// Likewise, on links that may have racks. The layouts must be of their topology.
    #[doc(hidden)]
    pub fn allocate_tracked_links(
        &mut self,
        links: &Links,
        coflows: &mut [Tracked],
        allocation: &mut Allocation,
    ) {
        let hosts = links.topology().hosts();
        for coflow in coflows.iter_mut() {
            coflow.history.requeue(self.settings(), hosts);
        }
        let mut observed = Vec::with_capacity(coflows.len());
        let mut first_flow = 0;
        for (index, coflow) in coflows.iter().enumerate() {
            observed.push(Observed {
                index,
                first_flow,
                history: coflow.history,
                paths: &coflow.layout.paths,
                sent: coflow.sent,
                counts: &coflow.layout.counts,
            });
            first_flow += coflow.layout.paths.len();
        }
        let remaining = |coflow: usize| coflows[coflow].remaining;
        self.runner.run(links, observed, remaining, allocation);
    }
}

/// The part of an allocation that is the same however the flows were indexed.
#[derive(Debug)]
struct PolicyRunner {
    settings: Settings,
    allocator: Allocator,
    sizes: Sizes,
}

impl PolicyRunner {
    /// `remaining` gives the bytes left in each flow of a coflow. It is called only for a policy
    /// that sees sizes.
    fn run<'a>(
        &mut self,
        links: &Links,
        mut coflows: Vec<Observed<'a>>,
        remaining: impl Fn(usize) -> &'a [f64],
        allocation: &mut Allocation,
    ) {
        let old_rates = std::mem::take(&mut allocation.rates);
        self.allocator.begin(links, &coflows, old_rates);
        let mut round = Round::new(&self.settings);
        let order = &mut allocation.order;
        order.clear();
        match self.settings.policy.rule().allocate {
            Allocate::SizeBlind(allocate) => {
                allocate(&mut round, &mut coflows, &mut self.allocator);
                order.extend(coflows.iter().map(|coflow| coflow.index));
            }
            Allocate::SizeAware(allocate) => {
                let mut known = self.sizes.add_to(&coflows, remaining, links.topology());
                allocate(&mut round, &mut known, &mut self.allocator);
                order.extend(known.iter().map(|coflow| coflow.observed.index));
            }
        }
        allocation.rates = self.allocator.finish();
        allocation.alpha = round.alpha;
    }
}

/// Scratch space for telling a policy the bytes that each coflow has left on each port.
#[derive(Debug, Default)]
struct Sizes {
    tally: Tally,
    /// Coflow after coflow.
    bytes: Vec<Load>,
}

impl Sizes {
    fn add_to<'a: 'b, 'b>(
        &'b mut self,
        coflows: &[Observed<'a>],
        remaining: impl Fn(usize) -> &'a [f64],
        topology: &Topology,
    ) -> Vec<Known<'b>> {
        self.tally.resize(topology.port_count());
        self.bytes.clear();
        for coflow in coflows {
            for (&path, &bytes) in coflow.paths.iter().zip(remaining(coflow.index)) {
                self.tally.add_flow(path, bytes, topology);
            }
            self.bytes.extend(self.tally.drain());
        }
        let mut known = Vec::with_capacity(coflows.len());
        let mut rest = self.bytes.as_slice();
        for &observed in coflows {
            // Every flow has bytes left, so a coflow has bytes on each port on which it has flows.
            let bytes = rest.split_off(..observed.counts.len()).unwrap_or_default();
            known.push(Known {
                observed,
                remaining: remaining(observed.index),
                bytes,
            });
        }
        known
    }
}
