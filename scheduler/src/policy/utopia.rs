//! Utopia (Wang et al., 2018): each coflow is paced to end when it and all before it could.

use rustc_hash::FxHashMap;

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};
use crate::fabric::{Path, Port};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::Sighted(allocate),
    review: Review::Never,
};

/// What the coflows merged so far have between two hosts.
#[derive(Default)]
struct Pair {
    bytes: f64,
    rate: f64,
}

fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    rank(coflows, |coflow| ports.bottleneck(coflow));
    let mut pairs = FxHashMap::<Path, Pair>::default();
    let mut seconds = FxHashMap::<Port, f64>::default();
    let mut bottleneck = 0.0_f64;
    for Known {
        observed,
        remaining,
        bytes,
    } in coflows.iter()
    {
        for load in *bytes {
            let merged = seconds.entry(load.port).or_default();
            *merged += load.weight / ports.capacity(load.port);
            bottleneck = bottleneck.max(*merged);
        }
        for (&path, left) in observed.paths.iter().zip(*remaining) {
            pairs.entry(path).or_default().bytes += left;
        }
        for (flow, &path) in observed.paths.iter().enumerate() {
            let pair = pairs.entry(path).or_default();
            pair.rate += ports.grant(
                observed,
                flow,
                (pair.bytes / bottleneck - pair.rate).max(0.0),
            );
        }
    }
    ports.fill_each(coflows);
}
