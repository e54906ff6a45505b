//! Turns active coflows into rates under the chosen policy.

use crate::{
    Active, Division, Fabric, Links, Rate, Settings, Timestamp, Topology, Tracked,
    allocator::Allocator,
    coflow::{Known, Lengths, Observed},
    divider::{Divider, Ranking},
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
    allocator: Allocator,
    snapshot: Snapshot,
}

impl Scheduler {
    /// Settings from users should pass [`Settings::validate`] first.
    pub fn new(settings: Settings) -> Self {
        Self {
            runner: PolicyRunner {
                settings,
                sizes: Sizes::default(),
                alpha: 0.0,
            },
            allocator: Allocator::default(),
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
        self.allocate_links(&fabric.into(), &Division::default(), coflows)
    }

    /// As [`allocate`](Self::allocate), on links that may have racks and tenants.
    #[doc(hidden)]
    pub fn allocate_links(
        &mut self,
        links: &Links,
        division: &Division,
        coflows: &mut [Active],
    ) -> Allocation {
        let hosts = links.present_hosts();
        for coflow in coflows.iter_mut() {
            coflow.history.requeue(self.settings(), hosts);
        }
        let with_sizes = self.settings().policy.sees_sizes() || division.has_reservations();
        self.snapshot.refresh(links, coflows, with_sizes);

        let observed = self.snapshot.observed(coflows);
        let lengths = |coflow| self.snapshot.lengths(coflow);
        let mut allocation = Allocation::default();
        self.allocator.begin(links, &observed, Vec::new());
        self.runner.share(
            &mut self.allocator,
            division,
            observed,
            lengths,
            &mut allocation,
        );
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
        self.allocate_tracked_links(&fabric.into(), &Division::default(), coflows, allocation);
    }

    /// Likewise, on links that may have racks and tenants. The layouts must be of their topology.
    #[doc(hidden)]
    pub fn allocate_tracked_links(
        &mut self,
        links: &Links,
        division: &Division,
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
        let lengths = |coflow: usize| Lengths {
            remaining: coflows[coflow].remaining,
            basis: coflows[coflow].history.basis,
        };
        let old_rates = std::mem::take(&mut allocation.rates);
        self.allocator.begin(links, &observed, old_rates);
        self.runner
            .share(&mut self.allocator, division, observed, lengths, allocation);
    }
}

/// The part of an allocation that is the same however the flows were indexed.
#[derive(Debug)]
struct PolicyRunner {
    settings: Settings,
    sizes: Sizes,
    /// Of the policy's last run.
    alpha: f64,
}

impl PolicyRunner {
    /// Carries out an allocation that has begun. `lengths` is called only for a policy that sees
    /// sizes, and for a coflow that has a deadline.
    fn share<'a>(
        &mut self,
        allocator: &mut Allocator,
        division: &Division,
        coflows: Vec<Observed<'a>>,
        lengths: impl Fn(usize) -> Lengths<'a>,
        allocation: &mut Allocation,
    ) {
        allocation.order = if division.is_plain() {
            self.run(coflows, lengths, allocator).order
        } else {
            let remaining = |coflow| lengths(coflow).remaining;
            Divider::new(division, &coflows, allocator).divide(remaining, |indexes, allocator| {
                let renumbered = |(index, &at): (usize, &usize)| Observed {
                    index,
                    ..coflows[at]
                };
                let chosen = indexes.iter().enumerate().map(renumbered).collect();
                let mut ranking = self.run(chosen, |index| lengths(indexes[index]), allocator);
                for index in &mut ranking.order {
                    *index = indexes[*index];
                }
                ranking
            })
        };
        allocation.rates = allocator.finish();
        allocation.alpha = self.alpha;
    }

    fn run<'a>(
        &mut self,
        mut coflows: Vec<Observed<'a>>,
        lengths: impl Fn(usize) -> Lengths<'a>,
        allocator: &mut Allocator,
    ) -> Ranking {
        let mut round = Round::new(&self.settings);
        let order = match self.settings.policy.rule().allocate {
            Allocate::SizeBlind(allocate) => {
                allocate(&mut round, &mut coflows, allocator);
                coflows.iter().map(|coflow| coflow.index).collect()
            }
            Allocate::SizeAware(allocate) => {
                let mut known = self.sizes.add_to(&coflows, lengths, allocator.topology());
                allocate(&mut round, &mut known, allocator);
                known.iter().map(|coflow| coflow.observed.index).collect()
            }
        };
        self.alpha = round.alpha;
        Ranking {
            order,
            equals: round.equals,
        }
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
        lengths: impl Fn(usize) -> Lengths<'a>,
        topology: &Topology,
    ) -> Vec<Known<'b>> {
        self.tally.resize(topology.port_count());
        self.bytes.clear();
        for coflow in coflows {
            for (&path, &bytes) in coflow.paths.iter().zip(lengths(coflow.index).remaining) {
                self.tally.add_flow(path, bytes, topology);
            }
            self.bytes.extend(self.tally.drain());
        }
        let mut known = Vec::with_capacity(coflows.len());
        let mut rest = self.bytes.as_slice();
        for &observed in coflows {
            // Every flow has bytes left, so a coflow has bytes on each port on which it has flows.
            let bytes = rest.split_off(..observed.counts.len()).unwrap_or_default();
            let Lengths { remaining, basis } = lengths(observed.index);
            known.push(Known {
                observed,
                remaining,
                bytes,
                basis,
            });
        }
        known
    }
}
