//! Utopia (Wang et al., 2018): each coflow is paced to end when it and all before it could.

use rustc_hash::FxHashMap;

use super::{Allocate, Allocator, Known, Review, Round, Rule, rank};
use crate::port::{Path, PortId};

pub(super) const RULE: Rule = Rule {
    allocate: Allocate::SizeAware(allocate),
    review: Review::Never,
};

fn allocate(_: &mut Round, coflows: &mut [Known], ports: &mut Allocator) {
    rank(coflows, |coflow| ports.bottleneck(coflow));
    let mut merged = Merged::default();
    for coflow in coflows.iter() {
        merged.add(coflow, ports);
        merged.pace(coflow, ports);
    }
    ports.fill_each(coflows);
}

/// The coflows so far in the order, taken as one.
#[derive(Default)]
struct Merged {
    pairs: FxHashMap<Path, HostPair>,
    /// The seconds that each port needs for them.
    seconds: FxHashMap<PortId, f64>,
    /// The most seconds that any port needs.
    bottleneck: f64,
}

/// What the merged coflows have between two hosts.
#[derive(Default)]
struct HostPair {
    bytes: f64,
    /// Granted so far.
    rate: f64,
}

impl Merged {
    fn add(&mut self, coflow: &Known, ports: &Allocator) {
        for load in coflow.bytes {
            let seconds = self.seconds.entry(load.port).or_default();
            *seconds += load.weight / ports.capacity(load.port);
            self.bottleneck = self.bottleneck.max(*seconds);
        }
        for (&path, remaining) in coflow.observed.paths.iter().zip(coflow.remaining) {
            self.pairs.entry(path).or_default().bytes += remaining;
        }
    }

    /// Grants each flow what its host pair lacks to end at the bottleneck time.
    fn pace(&mut self, coflow: &Known, ports: &mut Allocator) {
        for (flow, &path) in coflow.observed.paths.iter().enumerate() {
            let pair = self.pairs.entry(path).or_default();
            let lacking = (pair.bytes / self.bottleneck - pair.rate).max(0.0);
            let granted = ports.grant(&coflow.observed, flow, lacking);
            pair.rate += granted;
        }
    }
}
