//! An input for timing the scheduler.

use std::{
    hint::black_box,
    ops::{Range, RangeInclusive},
    time::{Duration, Instant},
};

use convoy_scheduler::{
    Active, Bytes, Fabric, Flow, History, HostId, Policy, Rate, Route, Scheduler, Settings,
    Timestamp,
};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;

/// One coflow in this many is wide, as in the Facebook trace.
const WIDE_EVERY: usize = 10;
/// The base-10 logarithm of a flow's bytes: from 100 kB to 100 MB.
const LOG_LENGTHS: Range<f64> = 5.0..8.0;

/// Seeded coflows in mid-transfer: shuffles of every width, from one flow to all hosts on both
/// sides.
#[derive(Debug, Clone)]
pub struct SchedulingLoad {
    fabric: Fabric,
    coflows: Vec<(History, Vec<Flow>)>,
}

impl SchedulingLoad {
    /// Exactly `flows` active flows, on at least one host.
    pub fn new(hosts: usize, flows: usize) -> Self {
        let hosts = hosts.max(1);
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut coflows = Vec::new();
        let mut flows_left = flows;
        while flows_left > 0 {
            let hosts_a_side = if coflows.len() % WIDE_EVERY == 0 {
                hosts.div_ceil(3)..=hosts
            } else {
                1..=hosts.div_ceil(10)
            };
            let sources = draw_hosts(&mut rng, hosts, hosts_a_side.clone());
            let destinations = draw_hosts(&mut rng, hosts, hosts_a_side);
            let flows = draw_shuffle(&mut rng, &sources, &destinations, flows_left);
            flows_left -= flows.len();
            coflows.push((history_of(&flows), flows));
        }
        Self {
            fabric: Fabric::uniform(hosts, Rate::mbit(1000.0)),
            coflows,
        }
    }

    pub fn coflows(&self) -> usize {
        self.coflows.len()
    }

    /// The flows of each coflow, in order of arrival.
    pub fn flows(&self) -> impl Iterator<Item = &[Flow]> {
        self.coflows.iter().map(|(_, flows)| flows.as_slice())
    }

    /// Times `repeats` whole allocations, as a coordinator makes them, after one that sizes the
    /// scratch space.
    pub fn time(&mut self, policy: Policy, repeats: usize) -> Vec<Duration> {
        let mut scheduler = Scheduler::new(Settings {
            policy,
            ..Settings::default()
        });
        let mut active: Vec<_> = self
            .coflows
            .iter_mut()
            .map(|(history, flows)| Active { history, flows })
            .collect();
        let mut time = || {
            let start = Instant::now();
            black_box(scheduler.allocate(Timestamp::default(), &self.fabric, &mut active));
            start.elapsed()
        };
        time();
        (0..repeats).map(|_| time()).collect()
    }
}

fn draw_hosts(rng: &mut ChaCha8Rng, among: usize, counts: RangeInclusive<usize>) -> Vec<HostId> {
    let count = rng.random_range(counts);
    let hosts = index::sample(rng, among, count);
    hosts.iter().map(|host| HostId(host as u32)).collect()
}

/// Up to `max_flows` flows of one length, each at a random point of it.
fn draw_shuffle(
    rng: &mut ChaCha8Rng,
    sources: &[HostId],
    destinations: &[HostId],
    max_flows: usize,
) -> Vec<Flow> {
    let length = 10_f64.powf(rng.random_range(LOG_LENGTHS));
    let mut flows = Vec::new();
    for &destination in destinations {
        for &source in sources.iter().take(max_flows - flows.len()) {
            flows.push(Flow {
                route: Route {
                    source,
                    destination,
                },
                sent: Bytes((length * rng.random::<f64>()) as u64),
                size: Some(Bytes(length as u64)),
            });
        }
    }
    flows
}

fn history_of(flows: &[Flow]) -> History {
    let mut history = History::new(Timestamp::default());
    for flow in flows {
        history.flow_joined(flow.route);
    }
    history.observe(flows.iter().map(|flow| flow.sent).sum());
    history
}
