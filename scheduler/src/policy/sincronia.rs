//! Sincronia (Agarwal et al., 2018): an order built from last to first, with the rates of `sebf`.
//!
//! Every coflow starts with a weight of 1. On the busiest port, the coflow with the least weight
//! per byte takes the last free position, and the others there lose that much weight for each of
//! their bytes.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};
use crate::PortId;

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeAware(allocate),
    review: Review::Never,
};

/// Positions count from 1. A coflow with no flows keeps this one, and so comes first.
const NO_POSITION: usize = 0;

fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    let positions = positions(coflows, ports);
    rank(coflows, |coflow| positions[coflow.observed.index] as f64);
    ports.together_each(coflows);
    ports.fill_each(coflows);
}

/// What the coflows that have no position yet must send through one port.
#[derive(Default)]
struct Backlog {
    bytes: f64,
    /// In arrival order. It may still list coflows that have since got a position.
    demands: Vec<Demand>,
}

struct Demand {
    coflow: usize,
    bytes: f64,
}

/// Orders ports by the time that their backlogs take. Ties go to an uplink, then to the first host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Busyness {
    /// The bits of floats that are not negative sort as the floats do.
    seconds_bits: u64,
    is_uplink: bool,
    port: Reverse<PortId>,
}

impl Busyness {
    fn of(port: PortId, backlog: &Backlog, ports: &Allocator) -> Self {
        // Rounding can leave an emptied backlog just below zero.
        let seconds = (backlog.bytes / ports.capacity(port)).abs();
        Self {
            seconds_bits: seconds.to_bits(),
            is_uplink: port.is_uplink(),
            port: Reverse(port),
        }
    }
}

/// Each coflow's position in the order.
fn positions(coflows: &[Known], ports: &Allocator) -> Vec<usize> {
    let mut backlogs = backlogs(coflows);
    let mut busiest: BinaryHeap<Busyness> = backlogs
        .iter()
        .map(|(&port, backlog)| Busyness::of(port, backlog, ports))
        .collect();
    let mut weights = vec![1.0; coflows.len()];
    let mut positions = vec![NO_POSITION; coflows.len()];
    let mut last_free = coflows.len();
    while last_free > 0
        && let Some(stored) = busiest.pop()
    {
        // Backlogs shrink while their ports wait in the heap, so an entry may be out of date.
        let Reverse(port) = stored.port;
        let backlog = backlogs.entry(port).or_default();
        let current = Busyness::of(port, backlog, ports);
        if current != stored {
            busiest.push(current);
            continue;
        }
        let demands = &mut backlog.demands;
        demands.retain(|demand| positions[demand.coflow] == NO_POSITION);
        let Some((last, weight_per_byte)) = least_weight_per_byte(demands, &weights) else {
            continue;
        };
        for demand in demands {
            weights[demand.coflow] -= weight_per_byte * demand.bytes;
        }
        for load in coflows[last].bytes {
            backlogs.entry(load.port).or_default().bytes -= load.weight;
        }
        positions[last] = last_free;
        last_free -= 1;
        busiest.push(current);
    }
    positions
}

fn backlogs(coflows: &[Known]) -> FxHashMap<PortId, Backlog> {
    let mut backlogs = FxHashMap::<PortId, Backlog>::default();
    for (index, coflow) in coflows.iter().enumerate() {
        for load in coflow.bytes {
            let backlog = backlogs.entry(load.port).or_default();
            backlog.bytes += load.weight;
            backlog.demands.push(Demand {
                coflow: index,
                bytes: load.weight,
            });
        }
    }
    backlogs
}

/// The coflow with the least weight per byte, and that ratio. A tie goes to the earlier arrival.
fn least_weight_per_byte(demands: &[Demand], weights: &[f64]) -> Option<(usize, f64)> {
    demands
        .iter()
        .map(|demand| (demand.coflow, weights[demand.coflow] / demand.bytes))
        .min_by(|(_, one), (_, other)| one.total_cmp(other))
}
