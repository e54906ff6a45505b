//! Lost, late and repeated messages, partitions, freezes and restarts. `CONVOY_SEED=N` replays one seed.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use convoy_control::{CoflowId, Status, Token};
use convoy_scheduler::{Policy, Rate, Settings};
use rand::RngExt;

use crate::world::{STEP, World, ms};

const HOSTS: usize = 4;

/// A client that repeats its submission until it is told that it is on disk.
struct Client {
    key: String,
    flows: Vec<(usize, usize, u64)>,
    /// Its coflow, and the count of records that makes that safe.
    waiting: Option<(CoflowId, u64)>,
    accepted: Option<CoflowId>,
    cancelled: bool,
}

struct Run {
    world: World,
    clients: Vec<Client>,
    /// The token that the coordinator took for each coflow.
    tokens: BTreeMap<CoflowId, Token>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let policy = Policy::ALL[seed as usize % Policy::ALL.len()];
        let settings = Settings {
            policy: if policy == Policy::Tcp {
                Policy::Ostb
            } else {
                policy
            },
            ..Settings::default()
        };
        let links = [100.0, 100.0, 50.0, 200.0].map(Rate::mbit);
        Self {
            world: World::new(seed, settings, &links),
            clients: Vec::new(),
            tokens: BTreeMap::new(),
        }
    }

    fn add_client(&mut self, largest: u64) {
        let rng = &mut self.world.rng;
        let flows = (0..rng.random_range(1..6))
            .map(|_| {
                (
                    rng.random_range(0..HOSTS),
                    rng.random_range(0..HOSTS),
                    rng.random_range(0..largest) / 1000 * 1000,
                )
            })
            .collect();
        let key = self.clients.len().to_string();
        self.clients.push(Client {
            key,
            flows,
            waiting: None,
            accepted: None,
            cancelled: false,
        });
    }

    fn fault(&mut self) {
        let world = &mut self.world;
        let (host, length) = (
            world.rng.random_range(0..HOSTS),
            ms(world.rng.random_range(0..1500)),
        );
        match world.rng.random_range(0..7) {
            0 => {
                world.crash_coordinator();
                self.clients
                    .iter_mut()
                    .for_each(|client| client.waiting = None);
            }
            1 => world.restart_daemon(host, length, true),
            2 => world.restart_daemon(host, length, false),
            3 => world.machines[host].stalled = world.now + length,
            4 => world.machines[host].cut = world.now + length,
            5 => world.disconnect(host),
            _ => {
                let client = self
                    .clients
                    .iter_mut()
                    .rfind(|client| client.accepted.is_some());
                if let Some((client, cluster)) = client.zip(world.coordinator.as_mut()) {
                    cluster.cancel(client.accepted.unwrap(), world.now).unwrap();
                    client.cancelled = true;
                }
            }
        }
    }

    fn step(&mut self) {
        if self.world.coordinator.is_none() && self.world.rng.random_bool(0.004) {
            self.world.start_coordinator();
            for (&id, result) in &self.world.results {
                assert_eq!(
                    self.world.cluster().summary(id).as_ref(),
                    Ok(result),
                    "a result changed"
                );
            }
            self.tokens
                .retain(|&id, _| self.world.cluster().summary(id).is_ok());
        }
        self.world.step();
        if self.world.coordinator.is_none() {
            return;
        }
        for client in self
            .clients
            .iter_mut()
            .filter(|client| client.accepted.is_none())
        {
            match client.waiting {
                Some((id, needed)) => {
                    client.accepted = (self.world.disk.synced >= needed).then_some(id)
                }
                None => {
                    if let Ok((id, token)) = self.world.try_submit(&client.flows, &client.key) {
                        self.tokens.entry(id).or_insert(token);
                        client.waiting = Some((id, self.world.cluster().recorded()));
                    }
                }
            }
        }
    }

    fn check_counts(&self) {
        let Some(cluster) = &self.world.coordinator else {
            return;
        };
        for coflow in cluster.running(CoflowId(u64::MAX)) {
            let truth = |index| {
                self.world
                    .truth
                    .get(&(self.tokens[&coflow.id].0, index))
                    .map_or(0, |truth| truth.0)
            };
            assert!(
                coflow.sent.0 <= (0..coflow.flows).map(truth).sum(),
                "bytes counted twice in {coflow:?}"
            );
        }
        for host in cluster.hosts() {
            assert!(
                host.sending.0.max(host.receiving.0) <= host.usable.0 * 1.000_001 + 1.0,
                "over capacity: {host:?}"
            );
        }
    }

    fn run_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let deadline = self.world.now + Duration::from_secs(25);
        while !done(self) {
            assert!(self.world.now < deadline, "never: {what}");
            (0..10).for_each(|_| self.step());
            self.check_counts();
        }
    }
}

fn simulate(seed: u64) -> Run {
    let mut run = Run::new(seed);
    (run.world.mishap, run.world.disk_speed) = (0.02, 0.05);
    for step in 0..ms(2500).as_micros() / STEP.as_micros() {
        if run.world.rng.random_bool(0.008) {
            run.add_client(2_000_000);
        }
        if run.world.rng.random_bool(0.006) {
            run.fault();
        }
        run.step();
        if step % 10 == 0 {
            run.check_counts();
        }
    }

    // Things heal. Endless flows keep every port busy, so that there is something to be within capacity.
    run.world.mishap = 0.0;
    run.run_until("all are accepted", |run| {
        run.world.coordinator.is_some()
            && run.clients.iter().all(|client| client.accepted.is_some())
    });
    run.run_until("all end", |run| {
        run.world.results.len() >= run.clients.len()
    });
    run.run_until("all rejoin", |run| {
        let world = &run.world;
        world.machines.iter().all(|machine| {
            machine.session.is_some() && machine.stalled.max(machine.cut) < world.now
        })
    });
    let endless: Vec<_> = (0..HOSTS)
        .flat_map(|host| [(host, (host + 1) % HOSTS, 1 << 40), (host, 2, 1 << 40)])
        .collect();
    run.add_client(1);
    run.clients.last_mut().unwrap().flows = endless;
    run.run_until("the last is accepted", |run| {
        run.clients.iter().all(|client| client.accepted.is_some())
    });
    run.world.run(ms(3500));
    for (machine, load) in run.world.machines.iter().zip(run.world.loads()) {
        assert!(load[0] > 0.0, "host {} sends nothing", machine.hello.name);
        assert!(
            load[0].max(load[1]) <= 0.92 * machine.hello.link.0 * 1.000_001,
            "over capacity: {load:?}"
        );
        assert!(
            machine.sending.len() <= 2 && machine.receiving.len() <= 5,
            "a daemon holds flows that are over"
        );
    }

    run.clients.pop();
    assert_eq!(
        run.world.results.len(),
        run.clients.len(),
        "a retry made a second coflow"
    );
    for client in &run.clients {
        let result = &run.world.results[&client.accepted.unwrap()];
        assert!(
            result.status == Status::Completed
                || (client.cancelled && result.status == Status::Cancelled),
            "{result:?}"
        );
        if result.status == Status::Completed {
            assert_eq!(
                result.sent.0,
                client.flows.iter().map(|flow| flow.2).sum::<u64>()
            );
            let arrived = |index| run.world.truth[&(run.tokens[&result.id].0, index)].1;
            assert!(
                (0..result.flows).all(arrived),
                "a false success: {result:?}"
            );
        }
    }
    run
}

fn survive(seeds: Range<u64>) {
    let chosen = std::env::var("CONVOY_SEED")
        .ok()
        .map(|seed| seed.parse::<u64>().unwrap());
    for seed in chosen.map_or(seeds, |seed| seed..seed + 1) {
        let outcome = std::panic::catch_unwind(|| drop(simulate(seed)));
        assert!(
            outcome.is_ok(),
            "seed {seed} failed; replay it with CONVOY_SEED={seed}"
        );
    }
}

#[test]
fn the_cluster_survives_faults() {
    survive(0..48);
}

#[test]
#[ignore = "needs a release build to be quick"]
fn the_cluster_survives_faults_on_three_thousand_seeds() {
    survive(0..3000);
}

#[test]
fn a_seed_replays_exactly() {
    let [first, second] = [7, 7].map(simulate);
    assert!(!first.world.results.is_empty());
    assert_eq!(first.world.results, second.world.results);
}
