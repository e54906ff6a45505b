//! An input for timing the scheduler.

use std::time::{Duration, Instant};

use convoy_scheduler::{
    Active, Bytes, Fabric, Flow, History, HostId, Policy, Rate, Route, Scheduler, Settings,
    Timestamp,
};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;

/// Seeded coflows in mid-transfer: shuffles of every width, from one flow to all hosts on both sides.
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
        let (mut coflows, mut left) = (Vec::new(), flows);
        while left > 0 {
            // One coflow in ten is wide, as in the Facebook trace.
            let sides = if coflows.len() % 10 == 0 {
                hosts.div_ceil(3)..=hosts
            } else {
                1..=hosts.div_ceil(10)
            };
            let [sources, destinations] = [(); 2].map(|()| {
                let count = rng.random_range(sides.clone());
                index::sample(&mut rng, hosts, count)
                    .iter()
                    .map(|host| HostId(host as u32))
                    .collect::<Vec<_>>()
            });
            let length = 10_f64.powf(rng.random_range(5.0..8.0));
            let routes = (destinations.iter()).flat_map(|&destination| {
                sources.iter().map(move |&source| Route {
                    source,
                    destination,
                })
            });
            let flow = |route| {
                let sent = Bytes((length * rng.random::<f64>()) as u64);
                Flow {
                    route,
                    sent,
                    size: Some(Bytes(length as u64)),
                }
            };
            let flows: Vec<Flow> = routes.take(left).map(flow).collect();
            let mut history = History::new(Timestamp::default());
            flows
                .iter()
                .for_each(|flow| history.flow_joined(flow.route));
            history.observe(flows.iter().map(|flow| flow.sent).sum());
            left -= flows.len();
            coflows.push((history, flows));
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
        self.coflows.iter().map(|(_, flows)| &flows[..])
    }

    /// Times `repeats` whole allocations, as a coordinator makes them, after one that sizes the scratch space.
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
            std::hint::black_box(scheduler.allocate(
                Timestamp::default(),
                &self.fabric,
                &mut active,
            ));
            start.elapsed()
        };
        time();
        (0..repeats).map(|_| time()).collect()
    }
}
