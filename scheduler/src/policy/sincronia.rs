//! Sincronia (Agarwal et al., 2018): an order built from last to first, with the rates of `sebf`.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};
use crate::fabric::{Port, is_uplink};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Sighted(allocate),
    review: Review::Never,
};

fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    let places = places(coflows, ports);
    rank(coflows, |coflow| places[coflow.observed.index] as f64);
    coflows.iter().for_each(|coflow| ports.together(coflow));
    ports.fill_each(coflows);
}

/// The coflows on one port, in arrival order, and the bytes of those that have no place yet.
#[derive(Default)]
struct Backlog {
    bytes: f64,
    coflows: Vec<(usize, f64)>,
}

/// Each coflow's place from 1, or 0 if it has no flows.
fn places(coflows: &[Known], ports: &Allocator) -> Vec<usize> {
    let mut backlogs = FxHashMap::<Port, Backlog>::default();
    for (index, coflow) in coflows.iter().enumerate() {
        for load in coflow.bytes {
            let backlog = backlogs.entry(load.port).or_default();
            backlog.bytes += load.weight;
            backlog.coflows.push((index, load.weight));
        }
    }
    let key = |port: Port, backlog: &Backlog| {
        (
            (backlog.bytes / ports.capacity(port)).abs().to_bits(),
            is_uplink(port),
            Reverse(port),
        )
    };
    let mut busiest: BinaryHeap<_> = backlogs
        .iter()
        .map(|(&port, backlog)| key(port, backlog))
        .collect();
    let mut weights = vec![1.0; coflows.len()];
    let mut places = vec![0; coflows.len()];
    let mut place = coflows.len();
    while let Some(stored @ (.., Reverse(port))) = busiest.pop().filter(|_| place > 0) {
        let backlog = backlogs.entry(port).or_default();
        let current = key(port, backlog);
        busiest.push(current);
        if current != stored {
            continue;
        }
        backlog.coflows.retain(|&(index, _)| places[index] == 0);
        let ratios = backlog
            .coflows
            .iter()
            .map(|&(index, bytes)| (index, weights[index] / bytes));
        let Some((last, ratio)) = ratios.min_by(|a, b| f64::total_cmp(&a.1, &b.1)) else {
            busiest.pop();
            continue;
        };
        backlog
            .coflows
            .iter()
            .for_each(|&(index, bytes)| weights[index] -= ratio * bytes);
        for load in coflows[last].bytes {
            backlogs.entry(load.port).or_default().bytes -= load.weight;
        }
        places[last] = place;
        place -= 1;
    }
    places
}
