//! The distributions of a generated trace, which follow those of the Facebook trace.

use std::ops::RangeInclusive;

use convoy_scheduler::{Bytes, HostId};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use crate::trace::{
    Bin, Coflow,
    coflow::{Flows, MAX_NARROW_FLOWS, Shuffle},
};

/// The share of narrow coflows that are a single flow.
const SINGLE_FLOW_SHARE: f64 = 0.35;
/// The share of the other narrow ones that have one mapper. The rest have one reducer.
const ONE_MAPPER_SHARE: f64 = 0.2;
/// The share of long, wide coflows that cover most of the fabric.
const WHOLE_FABRIC_SHARE: f64 = 0.35;
/// The whole megabytes that a flow may have and stay in its bin.
const SHORT_MB: RangeInclusive<f64> = 1.0..=5.0;
const LONG_MB: RangeInclusive<f64> = 6.0..=f64::MAX;
/// The largest σ of the logarithm of a reducer's size, within one coflow.
const MAX_UNEVENNESS: f64 = 0.6;
/// A run of a job, over the job's usual size.
const RUN_SIZES: RangeInclusive<f64> = 2.0 / 3.0..=4.0 / 3.0;

/// Each kind of draw has a sequence of its own. So the flows can be counted before any is made, and
/// skew changes nothing else.
#[derive(Clone, Copy)]
pub(super) enum Sequence {
    Shapes = 0,
    Shuffles = 1,
    Skews = 2,
    Runs = 3,
}

/// A coflow before its hosts and sizes are drawn.
pub(super) struct Shape {
    bin: Bin,
    mappers: usize,
    reducers: usize,
}

impl Shape {
    pub(super) fn flows(&self) -> u64 {
        (self.mappers * self.reducers) as u64
    }
}

pub(super) struct Sampler(ChaCha8Rng);

impl Sampler {
    pub(super) fn new(seed: u64, sequence: Sequence) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(sequence as u64);
        Self(rng)
    }

    /// A shape with at most `hosts` hosts on each side.
    pub(super) fn shape(&mut self, hosts: usize) -> Shape {
        // The Facebook trace's percentages.
        let bin = match self.0.random_range(0..100) {
            0..60 => Bin::ShortNarrow,
            60..76 => Bin::LongNarrow,
            76..88 => Bin::ShortWide,
            _ => Bin::LongWide,
        };
        let (mappers, reducers) = match bin {
            Bin::ShortNarrow | Bin::LongNarrow => self.narrow_sides(),
            Bin::ShortWide | Bin::LongWide => self.wide_sides(bin, hosts as f64),
        };
        let count = |drawn: f64| (drawn.round() as usize).clamp(1, hosts);
        Shape {
            bin,
            mappers: count(mappers),
            reducers: count(reducers),
        }
    }

    /// The mappers and the reducers of a narrow coflow.
    fn narrow_sides(&mut self) -> (f64, f64) {
        if self.0.random_bool(SINGLE_FLOW_SHARE) {
            (1.0, 1.0)
        } else if self.0.random_bool(ONE_MAPPER_SHARE) {
            (1.0, self.log_uniform(2.0, 50.0))
        } else {
            (self.log_uniform(2.0, 30.0), 1.0)
        }
    }

    /// The mappers and the reducers of a wide coflow.
    fn wide_sides(&mut self, bin: Bin, hosts: f64) -> (f64, f64) {
        if bin == Bin::LongWide && self.0.random_bool(WHOLE_FABRIC_SHARE) {
            let mappers = hosts * self.0.random_range(0.85..1.0);
            let reducers = hosts * self.0.random_range(0.75..1.0);
            return (mappers, reducers);
        }
        let mappers = self.log_uniform(hosts.min(4.0), hosts).round();
        let enough_to_be_wide = ((MAX_NARROW_FLOWS + 1) as f64 / mappers).ceil();
        let reducers = self.log_uniform(enough_to_be_wide.min(hosts), hosts);
        (mappers, reducers)
    }

    /// A coflow of this shape among `hosts` hosts, whose flows are whole megabytes.
    pub(super) fn shuffle(&mut self, shape: &Shape, hosts: usize) -> Shuffle {
        let (typical_mb, allowed_mb) = match shape.bin {
            Bin::ShortNarrow | Bin::ShortWide => (self.log_uniform(0.4, 3.0), SHORT_MB),
            Bin::LongNarrow => (self.log_uniform(8.0, 120.0), LONG_MB),
            Bin::LongWide => (40.0 * self.log_normal(1.0), LONG_MB),
        };
        let unevenness = self.0.random_range(0.0..MAX_UNEVENNESS);
        let mappers = self.hosts(shape.mappers, hosts);
        let mut reducers = Vec::with_capacity(shape.reducers);
        for reducer in self.hosts(shape.reducers, hosts) {
            let flow_mb = (typical_mb * self.log_normal(unevenness)).round();
            let flow_mb = flow_mb.clamp(*allowed_mb.start(), *allowed_mb.end()) as u64;
            reducers.push((reducer, Bytes(flow_mb * 1_000_000 * shape.mappers as u64)));
        }
        Shuffle { mappers, reducers }
    }

    /// The shuffle with unequal senders and about the same total, in whole kilobytes.
    pub(super) fn skewed(&mut self, shuffle: &Shuffle, skew: f64) -> Flows {
        let mappers = shuffle.mappers.len();
        let weights: Vec<f64> = (0..mappers).map(|_| self.log_normal(skew)).collect();
        let mean = weights.iter().sum::<f64>() / mappers as f64;
        // A shuffle's flows go through all mappers for one reducer after another.
        let weighted = shuffle.flows().zip(weights.iter().cycle());
        let flows = weighted.map(|((route, size), weight)| {
            let kilobytes = (size.0 as f64 * weight / mean / 1e3).ceil();
            (route, Bytes(kilobytes as u64 * 1000))
        });
        Flows::List(flows.collect())
    }

    /// One of the jobs, and the flows of a run of it.
    pub(super) fn run_of_one<'a>(&mut self, jobs: &'a [Coflow]) -> (&'a Coflow, Flows) {
        let job = &jobs[self.0.random_range(0..jobs.len())];
        let factor = self.0.random_range(RUN_SIZES);
        let scaled = |(route, Bytes(size))| (route, Bytes((size as f64 * factor).round() as u64));
        (job, Flows::List(job.flows().map(scaled).collect()))
    }

    /// The time until the next arrival of a Poisson process of rate 1.
    pub(super) fn gap(&mut self) -> f64 {
        self.0.sample(Exp1)
    }

    /// Distinct hosts, in order.
    fn hosts(&mut self, count: usize, among: usize) -> Vec<HostId> {
        let mut hosts: Vec<_> = index::sample(&mut self.0, among, count)
            .iter()
            .map(|host| HostId(host as u32))
            .collect();
        hosts.sort_unstable();
        hosts
    }

    fn log_uniform(&mut self, min: f64, max: f64) -> f64 {
        min * (max / min).powf(self.0.random())
    }

    /// With a median of 1.
    fn log_normal(&mut self, sigma: f64) -> f64 {
        (sigma * self.0.sample::<f64, _>(StandardNormal)).exp()
    }
}
