//! The seeded fault test. `CONVOY_SEED=N` replays one seed, and `CONVOY_SEED=A..B` runs a range.
//!
//! Each seed picks some kinds of fault and some kinds of work. With few kinds at once, most
//! failures have no excuse, so a false one is seen for what it is.

use std::{cell::Cell, ops::Range, rc::Rc, time::Duration};

use convoy_control::{CoflowId, CoflowSpec, Config, FlowSpec, Payload, Token, jobs::JobId};
use convoy_scheduler::{Bytes, Policy, Rate, Settings, Timestamp};

use crate::{
    clients::{Clients, TENANTS, Work},
    faults::{Fault, Faults, Harm},
    sim::{Sim, ms},
    world::{Setup, World},
};

const LINKS: [f64; 4] = [100.0, 100.0, 50.0, 200.0];
/// In a third of the seeds, the first two hosts are in one rack and the third is in another.
const RACKS: &str = "aab";
const UPLINK: f64 = 80.0;
/// Longer than short faults can add up to, and shorter than a long one.
const HOST_TIMEOUT: Duration = ms(10_000);
/// So short that results drop out in most runs.
const HISTORY: usize = 8;
/// Faults and clients start within this long.
const STORM: Duration = ms(3000);
/// A lease, a host timeout and a writer's wait may have to run out one after another.
const RECOVERY: Duration = ms(90_000);
/// A stream waits this long for a reader that has gone with its daemon, or whose death the
/// store has forgotten.
const READER_WAIT: Duration = ms(600_000);
/// In a calm cluster, a piece of work takes well under twice this, and an open coflow, whose client
/// pauses, under four times. A wake-up that is lost, and made good only by a timeout, takes longer.
const PROMPT: Duration = ms(1500);

struct Run {
    world: World,
    faults: Rc<Faults>,
    clients: Rc<Clients>,
    /// Whether each connection of a program has sent everything.
    connections: Vec<Rc<Cell<bool>>>,
    /// Known once the faults are over.
    lost_state: bool,
}

fn some_of<T: Copy>(all: &[T], share: f64, sim: &Sim) -> Vec<T> {
    all.iter().copied().filter(|_| sim.chance(share)).collect()
}

fn make_tenants(world: &World) {
    for (name, weight, cap) in TENANTS {
        world.set_tenant(name, weight, cap);
    }
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut world = World::new(Setup {
            seed,
            config: Config {
                host_timeout: HOST_TIMEOUT,
                history: HISTORY,
                ..Config::default()
            },
            settings: Settings {
                policy: Policy::ALL[seed as usize % Policy::ALL.len()],
                ..Settings::default()
            },
            links: LINKS.map(Rate::mbit).into(),
            is_colocated: seed.is_multiple_of(4),
            shapes: seed % 5 < 2,
            racks: if seed % 3 == 1 { RACKS } else { "" },
        });
        if !world.env.racks.is_empty() {
            world.set_uplink("a", Some(UPLINK));
            world.set_uplink("b", Some(UPLINK));
        }
        make_tenants(&world);
        // A client would hear only once they are on disk.
        world.step();
        let faults = Faults::new(&world.env);
        let clients = Clients::new(&world.env, &faults);
        Self {
            world,
            faults,
            clients,
            connections: Vec::new(),
            lost_state: false,
        }
    }

    /// Has a new program send among some hosts on its own sockets, and returns its name and bytes.
    fn start_program(&mut self) -> (String, u64) {
        let sim = self.world.env.sim.clone();
        let name = format!("program {}", self.connections.len());
        let mut bytes = 0;
        let shift = sim.pick(1..LINKS.len() as u64) as usize;
        for from in 0..=sim.pick(0..LINKS.len() as u64) as usize {
            let size = sim.choose(&[20_000, 300_000, 3_000_000]);
            let hosts = [from, (from + shift) % LINKS.len()];
            self.connections
                .push(self.world.start_direct(&name, hosts, size));
            bytes += size;
        }
        (name, bytes)
    }

    fn programs_are_done(&self) -> bool {
        self.connections.iter().all(|is_done| is_done.get())
    }

    fn storm(&mut self) {
        let env = self.world.env.clone();
        let sim = &env.sim;
        env.network.latency.set(sim.choose(&[0, 1, 5, 20]));
        env.network.mishap.set(sim.choose(&[0.0, 0.0, 0.02]));
        env.disk_latency.set(sim.choose(&[1, 20, 200]));
        env.reconnection.set(sim.choose(&[10, 150]));
        env.hesitation.set(sim.choose(&[0.02, 0.3]));
        self.clients.fickleness.set(sim.choose(&[0.0, 0.15, 0.4]));

        let mut kinds = some_of(Fault::OF_COORDINATOR, 0.4, sim);
        kinds.extend(some_of(Fault::OF_HOSTS, sim.choose(&[0.0, 0.4]), sim));
        let has_standbys = kinds.contains(&Fault::DeposeLeader);
        env.elections.has_standbys.set(has_standbys);
        let long_kinds = some_of(&kinds, 0.4, sim);
        let mut work = some_of(Work::ALL, 0.5, sim);
        work.push(sim.choose(Work::ALL));

        sim.note(format_args!(
            "policy {}, faults {kinds:?}",
            env.settings.policy
        ));

        let end = sim.now() + STORM;
        while sim.now() < end {
            self.world.run(Duration::from_micros(sim.pick(1..200_000)));
            if env.shapes && sim.chance(0.3) {
                self.start_program();
            }
            if sim.chance(0.6) {
                self.clients.start(sim.choose(&work));
            } else if !kinds.is_empty() {
                let fault = sim.choose(&kinds);
                self.faults
                    .inject(fault, long_kinds.contains(&fault) && sim.chance(0.3));
            }
        }
    }

    fn run_until(&mut self, what: &str, patience: Duration, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.world.env.sim.now() + patience;
        while !is_done(self) {
            assert!(
                self.world.env.sim.now() < deadline,
                "never: {what}; clients: {:?}; flows: {:?}",
                self.clients.busy.borrow(),
                self.world.running_flows()
            );
            self.world.run(ms(100));
        }
    }

    fn is_quiet(&self) -> bool {
        let coordinator = self.world.coordinator();
        let state = coordinator.state.borrow();
        state.cluster.running(CoflowId(u64::MAX)).next().is_none()
            && state.jobs(JobId::MAX).all(|job| job.has_ended())
            && self
                .world
                .env
                .machines()
                .iter()
                .all(|machine| machine.holds_nothing())
    }

    /// Lets the faults end, and checks that all work does.
    fn settle(&mut self) {
        self.world
            .run(self.faults.over_at() - self.world.env.sim.now());
        let patience = if self.state_was_lost() {
            RECOVERY + READER_WAIT
        } else {
            RECOVERY
        };
        self.run_until("all clients finish", patience, |run| {
            run.stop_forgotten_jobs();
            run.clients.busy.borrow().is_empty() && run.programs_are_done()
        });
        self.run_until("all work ends", RECOVERY + READER_WAIT, Self::is_quiet);
        self.clients.check_afterwards(&self.world.coordinator());
        self.check_copies();
        self.check_tasks();

        let env = &self.world.env;
        env.network.latency.set(0);
        env.network.mishap.set(0.0);
        env.disk_latency.set(0);
        env.hesitation.set(0.0);
        self.clients.fickleness.set(0.0);
        // A message that was lost just now is missed only when the next one comes.
        self.world.run(ms(4000));
        self.lost_state = self.state_was_lost();
        if self.lost_state {
            make_tenants(&self.world);
        }
        self.faults.forget();
    }

    /// A second copy of a tree would land inside the first.
    fn check_copies(&self) {
        let truth = self.world.env.truth.borrow();
        let is_doubled = truth.files.values().any(|copies| copies.len() > 1);
        assert!(
            !is_doubled || self.state_was_lost(),
            "a file was copied twice"
        );
    }

    /// No fault of a coordinator, short of losing its store, makes a batch's task run twice, or
    /// gives a GPU to two tasks.
    fn check_tasks(&self) {
        let did = |harm| self.faults.did(harm, Timestamp::default());
        let was_lost = |host| did(Harm::Restarted(host)) || did(Harm::LongAway(host));
        let is_excused = self.state_was_lost() || (0..LINKS.len()).any(was_lost);
        for (task, &starts) in &self.world.env.truth.borrow().starts {
            assert!(starts == 1 || is_excused, "{task:?} ran {starts} times");
        }
        let overbooked = &self.world.env.truth.borrow().overbooked;
        assert!(
            overbooked.is_empty() || is_excused,
            "{overbooked:?} lent a GPU twice"
        );
    }

    fn state_was_lost(&self) -> bool {
        self.faults.did(Harm::StateLost, Timestamp::default())
    }

    /// A restored store brings back stream jobs whose clients have gone.
    fn stop_forgotten_jobs(&self) {
        let coordinator = self.world.coordinator();
        let busy = self.clients.busy.borrow();
        let forgotten: Vec<JobId> = coordinator
            .state
            .borrow()
            .jobs(JobId::MAX)
            .filter(|job| !job.spec.is_batch() && !job.has_ended() && !job.progress.stopping)
            .filter(|job| !busy.contains(&job.spec.job.name))
            .map(|job| job.id)
            .collect();
        for id in forgotten {
            coordinator
                .update(|state, now| state.stop_job(id, now))
                .unwrap();
        }
    }

    fn check_calm(&mut self) {
        let sessions = |run: &Self| {
            run.world
                .env
                .machines()
                .iter()
                .map(|machine| machine.sessions.get())
                .collect::<Vec<_>>()
        };
        let sessions_before = sessions(self);
        let work = self.world.env.sim.choose(Work::ALL);
        self.clients.start(work);
        let patience = if matches!(work, Work::OpenCoflow | Work::Sequence) {
            PROMPT * 4
        } else {
            PROMPT * 2
        };
        self.run_until("work in a calm cluster is prompt", patience, |run| {
            run.clients.busy.borrow().is_empty()
        });
        self.run_until("a calm cluster forgets promptly", PROMPT, Self::is_quiet);
        if self.world.env.shapes {
            self.check_program();
        }
        if self.world.env.settings.policy != Policy::Tcp {
            self.check_rates();
        }
        assert_eq!(
            sessions(self),
            sessions_before,
            "a session broke in a calm cluster"
        );
    }

    /// A program's burst is one coflow, which counts every byte.
    fn check_program(&mut self) {
        let (name, bytes) = self.start_program();
        self.run_until("a program is prompt", PROMPT, Self::programs_are_done);
        self.run_until("its burst ends promptly", PROMPT, |run| {
            !run.world.results_named(&name).is_empty()
        });
        let results = self.world.results_named(&name);
        let sizes: Vec<Bytes> = results.iter().map(|result| result.sent).collect();
        assert_eq!(sizes, [Bytes(bytes)]);
    }

    /// Endless flows keep every port busy, so that there is something to be within capacity.
    fn check_rates(&mut self) {
        let endless = |source: usize, destination: usize| FlowSpec {
            source: source.to_string(),
            destination: destination.to_string(),
            payload: Payload::Generated(Bytes(1 << 40)),
        };
        let ring = (0..LINKS.len()).map(|host| endless(host, (host + 1) % LINKS.len()));
        let incast = [0, 3].map(|host| endless(host, 2));
        let spec = CoflowSpec {
            flows: ring.chain(incast).collect(),
            ..CoflowSpec::default()
        };
        self.world
            .coordinator()
            .update(|state, now| state.cluster.submit(spec, Token::default(), now))
            .unwrap();
        self.world.run(ms(100));
        for (host, [up, down]) in self.world.loads().into_iter().enumerate() {
            assert!(up > 0.0, "host {host} sends nothing");
            assert!(
                up.max(down) <= 0.92 * Rate::mbit(LINKS[host]).0 * 1.000_001,
                "over capacity: {up} and {down}"
            );
        }
        // A store that has gone back may be from before the uplinks were set.
        for rack in self.world.cluster(|cluster| cluster.racks()) {
            let Some(uplink) = rack.uplink else {
                assert!(self.lost_state, "an uplink was forgotten");
                continue;
            };
            let [up, down] = self.world.rack_load(&rack.name);
            assert!(
                up.max(down) <= uplink.usable.0 * 1.000_001,
                "{rack:?} is over capacity: {up} and {down}"
            );
        }
    }
}

fn simulate(seed: u64) -> Run {
    let mut run = Run::new(seed);
    run.storm();
    run.settle();
    run.check_calm();
    run
}

fn chosen_seeds() -> Option<Range<u64>> {
    let chosen = std::env::var("CONVOY_SEED").ok()?;
    Some(match chosen.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => {
            let seed = chosen.parse().unwrap();
            seed..seed + 1
        }
    })
}

fn survive(seeds: Range<u64>) {
    /// Enough to see a pattern in.
    const FAILURES_SHOWN: usize = 10;
    let fails = |&seed: &u64| std::panic::catch_unwind(|| drop(simulate(seed))).is_err();
    let failed: Vec<u64> = chosen_seeds()
        .unwrap_or(seeds)
        .filter(fails)
        .take(FAILURES_SHOWN)
        .collect();
    assert!(
        failed.is_empty(),
        "seeds {failed:?} failed; replay one with CONVOY_SEED=N"
    );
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
    let [first, second] = [7, 7].map(|seed| simulate(seed).world.env.results.take());
    assert!(!first.is_empty());
    assert_eq!(first, second);
}
