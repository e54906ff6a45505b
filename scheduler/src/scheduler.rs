//! Turns active coflows into rates under the chosen policy.

use crate::{
    Active, Fabric, Rate, Settings, Timestamp, Tracked,
    allocator::Allocator,
    coflow::{Known, Observed},
    layout::{Load, Tally},
    policy::{Allocate, Round},
    snapshot::Snapshot,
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
    core: Core,
    snapshot: Snapshot,
}

impl Scheduler {
    /// Settings from users should pass [`Settings::validate`] first.
    pub fn new(settings: Settings) -> Self {
        Self {
            core: Core {
                settings,
                ..Core::default()
            },
            snapshot: Snapshot::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.core.settings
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
        let hosts = fabric.present_hosts();
        coflows
            .iter_mut()
            .for_each(|coflow| coflow.history.requeue(&self.core.settings, hosts));
        self.snapshot
            .take(fabric, coflows, self.core.settings.policy.sees_sizes());
        let observed = self.snapshot.observed(coflows);
        let mut allocation = Allocation::default();
        self.core.run(
            fabric,
            observed,
            |coflow| self.snapshot.remaining(coflow),
            &mut allocation,
        );
        self.snapshot.restore(coflows, &mut allocation.rates);
        allocation
    }

    /// As [`allocate`](Self::allocate), without indexing the flows again and reusing `allocation`'s memory.
    ///
    /// Every port of the fabric must have capacity, and every route must lie within it.
    pub fn allocate_tracked(
        &mut self,
        fabric: &Fabric,
        coflows: &mut [Tracked],
        allocation: &mut Allocation,
    ) {
        let hosts = fabric.uplinks.len();
        coflows
            .iter_mut()
            .for_each(|coflow| coflow.history.requeue(&self.core.settings, hosts));
        let mut flows = 0;
        let observed = coflows.iter().enumerate().map(
            |(
                index,
                Tracked {
                    history,
                    layout,
                    sent,
                    ..
                },
            )| {
                let first = flows;
                flows += layout.paths.len();
                Observed {
                    index,
                    first,
                    history,
                    paths: &layout.paths,
                    sent,
                    counts: &layout.counts,
                }
            },
        );
        self.core.run(
            fabric,
            observed.collect(),
            |coflow| coflows[coflow].remaining,
            allocation,
        );
    }
}

#[derive(Debug, Default)]
struct Core {
    settings: Settings,
    allocator: Allocator,
    tally: Tally,
    bytes: Vec<Load>,
}

impl Core {
    fn run<'a>(
        &mut self,
        fabric: &Fabric,
        mut coflows: Vec<Observed<'a>>,
        remaining: impl Fn(usize) -> &'a [f64],
        allocation: &mut Allocation,
    ) {
        self.allocator
            .begin(fabric, &coflows, std::mem::take(&mut allocation.rates));
        let mut round = Round::new(&self.settings);
        allocation.order.clear();
        match self.settings.policy.rule().allocate {
            Allocate::Blind(allocate) => {
                allocate(&mut round, &mut coflows, &mut self.allocator);
                allocation
                    .order
                    .extend(coflows.iter().map(|coflow| coflow.index));
            }
            Allocate::Sighted(allocate) => {
                self.tally.cover(fabric.port_slots());
                let mut known = with_sizes(&coflows, remaining, &mut self.tally, &mut self.bytes);
                allocate(&mut round, &mut known, &mut self.allocator);
                allocation
                    .order
                    .extend(known.iter().map(|coflow| coflow.observed.index));
            }
        }
        allocation.rates = self.allocator.finish();
        allocation.alpha = round.alpha;
    }
}

fn with_sizes<'a: 'b, 'b>(
    coflows: &[Observed<'a>],
    remaining: impl Fn(usize) -> &'a [f64],
    tally: &mut Tally,
    bytes: &'b mut Vec<Load>,
) -> Vec<Known<'b>> {
    bytes.clear();
    for coflow in coflows {
        coflow
            .paths
            .iter()
            .zip(remaining(coflow.index))
            .for_each(|(&path, &left)| tally.add_flow(path, left));
        bytes.extend(tally.drain());
    }
    let mut rest = bytes.as_slice();
    let known = coflows.iter().map(|&observed| {
        let bytes = rest.split_off(..observed.counts.len()).unwrap_or_default();
        Known {
            observed,
            remaining: remaining(observed.index),
            bytes,
        }
    });
    known.collect()
}
