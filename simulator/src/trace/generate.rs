//! Seeded workloads shaped like the Facebook trace: most coflows are tiny, and a few wide ones hold the bytes.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, Rate, Route};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::{Bin, Coflow, Format, Trace, coflow::Flows, limits, numbered_hosts};
use crate::{Error, error::positive};

/// As many racks as the Facebook trace has. On a larger fabric a coflow grows no wider.
const WIDEST: usize = 150;
const MAX_SKEW: f64 = 3.0;

/// What to generate. The same values always give the same trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    pub hosts: usize,
    pub coflows: usize,
    /// The share of all uplinks' capacity that the coflows ask for.
    pub load: f64,
    pub link: Rate,
    /// The standard deviation of the logarithm of a sender's share of its coflow; 0 for equal senders.
    pub skew: f64,
    pub seed: u64,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            hosts: 150,
            coflows: 526,
            load: 0.5,
            link: Rate::mbit(1000.0),
            skew: 0.0,
            seed: 1,
        }
    }
}

impl Workload {
    pub fn generate(&self) -> Result<Trace, Error> {
        limits::hosts(self.hosts as u64).map_err(Error::Input)?;
        positive("the number of coflows", self.coflows as f64)?;
        positive("the load", self.load)?;
        if !(0.0..=MAX_SKEW).contains(&self.skew) {
            return Err(Error::Input(format!(
                "skew is {}; it must be from 0 to {MAX_SKEW}",
                self.skew
            )));
        }
        limits::flows(0, self.coflows as u64).map_err(Error::input)?;
        // Shapes have a stream of their own, so that the flows can be counted before any is made.
        let shapes = || {
            let mut draw = Draw::new(self.seed, 0);
            (0..self.coflows).map(move |_| draw.shape(self.hosts.min(WIDEST)))
        };
        let count = |total, shape: Shape| {
            let total = total + (shape.mappers * shape.reducers) as u64;
            limits::flows(0, total).map(|()| total)
        };
        shapes().try_fold(0, count).map_err(Error::input)?;

        let (mut draw, mut skews) = (Draw::new(self.seed, 1), Draw::new(self.seed, 2));
        let mut clock = 0.0;
        let (coflows, times): (Vec<_>, Vec<_>) = (shapes().zip(1_u64..))
            .map(|(shape, id)| {
                let flows = draw.shuffle(&shape, self.hosts);
                let mut coflow = Coflow {
                    id: id.to_string(),
                    arrival: Duration::ZERO,
                    flows,
                };
                if self.skew > 0.0 {
                    coflow.flows = skews.skewed(&coflow, shape.mappers, self.skew);
                }
                let time = clock;
                clock += draw.0.sample::<f64, _>(Exp1);
                (coflow, time)
            })
            .unzip();
        let format = if self.skew > 0.0 {
            Format::Sincronia
        } else {
            Format::CoflowBenchmark
        };
        let mut trace = Trace::new(format, numbered_hosts(self.hosts), coflows);
        let span_ms = 1e3 * trace.volume() / (self.hosts as f64 * self.link.0 * self.load);
        let last = times
            .last()
            .copied()
            .filter(|&last| last > 0.0)
            .unwrap_or(1.0);
        for (coflow, time) in trace.coflows.iter_mut().zip(times) {
            coflow.arrival = limits::arrival((time / last * span_ms).round())
                .map_err(|why| Error::Input(format!("at so low a load, an arrival {why}")))?;
        }
        Ok(Trace {
            name: "generated".to_owned(),
            seed: Some(self.seed),
            ..trace
        })
    }
}

struct Shape {
    bin: Bin,
    mappers: usize,
    reducers: usize,
}

struct Draw(ChaCha8Rng);

impl Draw {
    fn new(seed: u64, stream: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream);
        Self(rng)
    }

    fn shape(&mut self, hosts: usize) -> Shape {
        let bin = match self.0.random_range(0..100) {
            0..60 => Bin::ShortNarrow,
            60..76 => Bin::LongNarrow,
            76..88 => Bin::ShortWide,
            _ => Bin::LongWide,
        };
        let all = hosts as f64;
        let (mappers, reducers) = match bin {
            Bin::ShortNarrow | Bin::LongNarrow if self.0.random_bool(0.35) => (1.0, 1.0),
            Bin::ShortNarrow | Bin::LongNarrow if self.0.random_bool(0.2) => {
                (1.0, self.log_uniform(2.0, 50.0))
            }
            Bin::ShortNarrow | Bin::LongNarrow => (self.log_uniform(2.0, 30.0), 1.0),
            Bin::LongWide if self.0.random_bool(0.35) => (
                all * self.0.random_range(0.85..1.0),
                all * self.0.random_range(0.75..1.0),
            ),
            _ => {
                let mappers = self.log_uniform(all.min(4.0), all).round();
                (
                    mappers,
                    self.log_uniform((51.0 / mappers).ceil().min(all), all),
                )
            }
        };
        let count = |drawn: f64| (drawn.round() as usize).clamp(1, hosts);
        Shape {
            bin,
            mappers: count(mappers),
            reducers: count(reducers),
        }
    }

    fn shuffle(&mut self, shape: &Shape, hosts: usize) -> Flows {
        let (megabytes, least, most) = match shape.bin {
            Bin::ShortNarrow | Bin::ShortWide => (self.log_uniform(0.4, 3.0), 1.0, 5.0),
            Bin::LongNarrow => (self.log_uniform(8.0, 120.0), 6.0, f64::MAX),
            Bin::LongWide => (40.0 * self.log_normal(1.0), 6.0, f64::MAX),
        };
        let unevenness = self.0.random_range(0.0..0.6);
        let mappers = self.hosts(shape.mappers, hosts);
        let reducers = self
            .hosts(shape.reducers, hosts)
            .into_iter()
            .map(|reducer| {
                let length = (megabytes * self.log_normal(unevenness))
                    .round()
                    .clamp(least, most);
                (
                    reducer,
                    Bytes(length as u64 * 1_000_000 * shape.mappers as u64),
                )
            });
        Flows::Shuffle {
            mappers,
            reducers: reducers.collect(),
        }
    }

    fn skewed(&mut self, shuffle: &Coflow, mappers: usize, skew: f64) -> Flows {
        let shares: Vec<f64> = (0..mappers).map(|_| self.log_normal(skew)).collect();
        let mean = shares.iter().sum::<f64>() / mappers as f64;
        let flows = shuffle.flows().zip(shares.iter().cycle());
        let scale = |((route, size), share): ((Route, Bytes), &f64)| {
            (
                route,
                Bytes((size.0 as f64 * share / mean / 1e3).ceil() as u64 * 1000),
            )
        };
        Flows::List(flows.map(scale).collect())
    }

    fn hosts(&mut self, count: usize, among: usize) -> Vec<HostId> {
        let mut hosts: Vec<_> = index::sample(&mut self.0, among, count)
            .iter()
            .map(|host| HostId(host as u32))
            .collect();
        hosts.sort_unstable();
        hosts
    }

    fn log_uniform(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.0.random())
    }

    fn log_normal(&mut self, sigma: f64) -> f64 {
        (sigma * self.0.sample::<f64, _>(StandardNormal)).exp()
    }
}
