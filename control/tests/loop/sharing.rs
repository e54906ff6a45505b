//! What rates flows really get, between syncs and without a coordinator too.

use std::{collections::BTreeMap, time::Duration};

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, Config, FlowId, FlowSpec, HostState, Payload, Refusal, Status,
    Summary, Token, coordinator::Extras, daemon::Role, terms::Terms,
};
use convoy_scheduler::{Bytes, Policy, Rate, Settings};
use futures_util::FutureExt;

use crate::{
    sim::ms,
    truth::content,
    world::{Setup, World},
};

pub(crate) const ENDLESS: u64 = 1 << 40;
/// What is handed out of 100 Mbit/s.
pub(crate) const USABLE: f64 = 11.5e6;
const STEP: Duration = ms(2);

pub(crate) fn world(policy: Policy, megabits: &[f64]) -> World {
    world_in_racks(policy, megabits, "")
}

pub(crate) fn world_in_racks(policy: Policy, megabits: &[f64], racks: &'static str) -> World {
    World::new(Setup {
        seed: 0,
        config: Config::default(),
        settings: Settings {
            policy,
            ..Settings::default()
        },
        links: megabits.iter().copied().map(Rate::mbit).collect(),
        is_colocated: false,
        shapes: false,
        racks,
    })
}

impl World {
    /// Submits generated flows, each as its source, its destination and its size.
    pub(crate) fn submit(&self, flows: &[(usize, usize, u64)]) -> CoflowId {
        self.submit_on(Terms::default(), flows).unwrap()
    }

    pub(crate) fn submit_on(
        &self,
        terms: Terms,
        flows: &[(usize, usize, u64)],
    ) -> Result<CoflowId, Refusal> {
        self.submit_named("", terms, flows)
    }

    pub(crate) fn submit_named(
        &self,
        name: &str,
        terms: Terms,
        flows: &[(usize, usize, u64)],
    ) -> Result<CoflowId, Refusal> {
        let flow = |&(source, destination, size): &(usize, usize, u64)| FlowSpec {
            source: source.to_string(),
            destination: destination.to_string(),
            payload: Payload::Generated(Bytes(size)),
        };
        let spec = CoflowSpec {
            name: name.into(),
            flows: flows.iter().map(flow).collect(),
            ..CoflowSpec::default()
        };
        let token = Token(self.env.sim.bytes());
        let extras = Extras {
            terms,
            ..Extras::default()
        };
        let receipt = self
            .coordinator()
            .update(|state, now| state.cluster.submit_with(spec, extras, token, now));
        Ok(receipt?.coflow)
    }

    pub(crate) fn step(&mut self) {
        self.run(STEP);
    }

    pub(crate) fn cluster<R>(&self, call: impl FnOnce(&mut Cluster) -> R) -> R {
        self.coordinator()
            .update(|state, _| call(&mut state.cluster))
    }

    pub(crate) fn summary(&self, id: CoflowId) -> Summary {
        self.cluster(|cluster| cluster.summary(id)).unwrap()
    }

    fn results(&self) -> BTreeMap<CoflowId, Summary> {
        self.env.results.borrow().clone()
    }

    /// The rate at which a flow's sender is really sending.
    pub(crate) fn rate(&self, sender: usize, flow: FlowId) -> f64 {
        self.env.machine(sender).state.borrow().rate(flow).0
    }
}

#[track_caller]
pub(crate) fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!(
        (actual - expected).abs() <= share * expected,
        "{actual} is not within {share} of {expected}"
    );
}

pub(crate) fn cct(world: &World, id: CoflowId) -> f64 {
    world.results()[&id].cct.unwrap().as_secs_f64()
}

#[test]
fn flows_take_as_long_as_their_share_of_the_link_allows() {
    for (flows, seconds) in [
        (&[(0, 2, 23_000_000)][..], 2.0),
        (&[(0, 2, 23_000_000), (1, 2, 23_000_000)], 4.0),
    ] {
        let mut world = world(Policy::Ostb, &[100.0; 3]);
        let id = world.submit(flows);
        world.run(ms(4200));
        assert_near(cct(&world, id), seconds, 0.005);
    }
}

#[test]
fn an_empty_flow_and_a_full_port_hold_nothing_up() {
    for policy in Policy::ALL
        .iter()
        .copied()
        .filter(|&policy| policy != Policy::Tcp)
    {
        let mut world = world(policy, &[100.0; 3]);
        world.submit(&[(0, 1, 8_000_000)]);
        world.run(ms(20));
        let id = world.submit(&[(0, 1, 0), (0, 2, 10_000_000)]);
        for _ in 0..1000 {
            world.step();
            assert!(
                world
                    .loads()
                    .concat()
                    .iter()
                    .all(|&load| load <= USABLE * 1.000_001),
                "{policy}"
            );
        }
        assert_eq!(
            (world.results().len(), world.results()[&id].status),
            (2, Status::Completed),
            "{policy}"
        );
    }
}

#[test]
fn a_hundred_flows_on_a_slow_link_each_advance_every_second() {
    let mut world = world(Policy::Ostb, &[10.0; 2]);
    let id = world.submit(&[(0, 1, ENDLESS); 100]);
    let sent = |world: &World| {
        world
            .env
            .machine(0)
            .sent
            .borrow()
            .values()
            .copied()
            .collect::<Vec<_>>()
    };
    world.run(ms(1000));
    let start: u64 = sent(&world).iter().sum();
    for _ in 0..4 {
        let before = sent(&world);
        world.run(ms(1000));
        assert!(
            sent(&world)
                .iter()
                .zip(before)
                .all(|(&now, before)| now > before)
        );
    }
    assert_near(
        (sent(&world).iter().sum::<u64>() - start) as f64 / 4.0,
        USABLE / 10.0,
        0.05,
    );
    assert_eq!(world.summary(id).shortfall.0, 0);
}

#[test]
fn a_wide_coflow_alone_gets_the_whole_link() {
    let mut world = world(Policy::Ostb, &[100.0; 3]);
    let id = world.submit(&[(0, 1, ENDLESS), (1, 2, ENDLESS), (2, 0, ENDLESS)]);
    world.run(ms(50));
    assert_eq!(world.summary(id).queue, 9);
    world
        .loads()
        .concat()
        .into_iter()
        .for_each(|load| assert_near(load, USABLE, 1e-6));
}

#[test]
fn seven_senders_do_not_exceed_a_slower_receiver() {
    let mut world = world(
        Policy::Ostb,
        &[
            100.0, 1000.0, 1000.0, 1000.0, 1000.0, 1000.0, 1000.0, 1000.0,
        ],
    );
    let id = world.submit(
        &(1..8)
            .map(|sender| (sender, 0, sender as u64 * 500_000))
            .collect::<Vec<_>>(),
    );
    for _ in 0..700 {
        world.step();
        assert!(world.loads()[0][1] <= USABLE * 1.000_001);
    }
    assert_near(cct(&world, id), 14e6 / USABLE, 0.02);
}

#[test]
fn a_small_coflow_preempts_one_that_has_been_demoted() {
    let mut world = world(Policy::Ostb, &[100.0; 4]);
    let bulk = world.submit(&[(0, 1, ENDLESS)]);
    world.run(ms(1000));
    let small = world.submit(&[(2, 1, 1_150_000)]);
    world.step();
    assert_eq!(world.rate(0, bulk.flow(0)), 0.0);
    world.run(ms(120));
    assert_near(cct(&world, small), 0.1, 0.05);
    assert_near(world.rate(0, bulk.flow(0)), USABLE, 1e-6);
}

#[test]
fn a_finished_flow_hands_its_rate_to_the_next_without_the_coordinator() {
    let mut world = world(Policy::Fifo, &[100.0; 3]);
    world.submit(&[(0, 1, 1_150_000)]);
    let (elsewhere, next) = (
        world.submit(&[(0, 2, ENDLESS)]),
        world.submit(&[(0, 1, ENDLESS)]),
    );
    let last = world.submit(&[(0, 1, ENDLESS)]);
    world.run(ms(20));
    world.env.crash_coordinator();
    world.run(ms(100));
    assert_eq!(
        [elsewhere, next, last].map(|id| world.rate(0, id.flow(0))),
        [0.0, USABLE, 0.0]
    );
}

#[test]
fn a_new_flow_starts_in_the_top_queue_before_it_is_scheduled() {
    let mut world = world(Policy::Ostb, &[100.0; 4]);
    let bulk = world.submit(&[(0, 1, ENDLESS)]);
    world.run(ms(1000));
    // An expensive round puts the next one off.
    world.cluster(|cluster| cluster.round_took(ms(100)));
    world.run(ms(20));
    world.cluster(|cluster| cluster.round_took(ms(100)));
    let new = world.submit(&[(0, 2, ENDLESS)]);
    world.step();
    assert_eq!(world.summary(new).rate.0, 0.0);
    assert_eq!(
        [bulk, new].map(|id| world.rate(0, id.flow(0))),
        [0.0, USABLE]
    );
}

#[test]
fn without_a_coordinator_the_link_is_shared_evenly_and_its_return_restores_the_schedule() {
    let mut world = world(Policy::Ostb, &[100.0; 4]);
    let bulk = world.submit(&[(0, 1, ENDLESS)]);
    world.run(ms(10_000));
    let later = world.submit(&[(0, 2, ENDLESS)]);
    world.run(ms(50));
    let rates = |world: &World| [bulk, later].map(|id| world.rate(0, id.flow(0)));
    let before = world.summary(bulk);

    world.env.crash_coordinator();
    world.run(ms(1200));
    assert_eq!(rates(&world), [USABLE / 2.0; 2]);

    world.env.start_coordinator();
    world.run(ms(10));
    assert_eq!(rates(&world), [0.0, USABLE]);
    let after = world.summary(bulk);
    assert_eq!((after.submitted, after.queue), (before.submitted, 2));
    assert!(after.sent > before.sent);
}

#[test]
fn a_frozen_host_holds_no_bandwidth() {
    for frozen in [0, 1] {
        let mut world = world(Policy::Fifo, &[100.0; 4]);
        world.submit(&[(0, 1, ENDLESS)]);
        let flows = [(2, 1, ENDLESS), (0, 3, ENDLESS)];
        let (behind, sender) = (world.submit(&flows[frozen..=frozen]), flows[frozen].0);
        world.run(ms(50));
        assert_eq!(world.rate(sender, behind.flow(0)), 0.0);
        world.env.machine(frozen).process.freeze(ms(60_000));
        world.run(ms(700));
        assert_near(world.rate(sender, behind.flow(0)), USABLE, 0.005);
    }
}

#[test]
fn a_host_that_stays_away_fails_its_coflows_with_the_reason() {
    let mut world = world(Policy::Ostb, &[100.0; 3]);
    let (doomed, other) = (
        world.submit(&[(0, 1, ENDLESS)]),
        world.submit(&[(0, 2, ENDLESS)]),
    );
    world.run(ms(50));
    world.env.restart_daemon(1, ms(60_000));
    world.run(ms(29_000));
    assert_eq!(
        (
            world.results().len(),
            world.cluster(|cluster| cluster.host_state("1"))
        ),
        (0, HostState::Down)
    );
    world.run(ms(1200));
    assert_eq!(
        world.results()[&doomed].reason,
        "flow 0 from 0 to 1: host \"1\" has not been heard from for 30s"
    );
    assert!(world.cluster(|cluster| cluster.is_running(other)));
}

/// Submits a connection from host 0 to a target on host 1, or a stream between them.
pub(crate) fn submit_stream(world: &mut World, payloads: Vec<Payload>) -> (CoflowId, Token) {
    let flow = |(index, payload): (usize, Payload)| FlowSpec {
        source: index.to_string(),
        destination: (1 - index).to_string(),
        payload,
    };
    let spec = CoflowSpec {
        flows: payloads.into_iter().enumerate().map(flow).collect(),
        shared: true,
        ..CoflowSpec::default()
    };
    let token = Token(world.env.sim.bytes());
    let coordinator = world.coordinator();
    let receipt = coordinator.update(|state, now| state.cluster.submit(spec, token, now));
    world.step();
    (receipt.unwrap().coflow, token)
}

#[test]
fn a_burst_on_an_idle_stream_does_not_wait_for_a_sync() {
    const BURST: u64 = 20_000;
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let (id, token) = submit_stream(&mut world, vec![Payload::Stream]);
    let sender = world.env.machine(0);
    let source = sender.attach(id.flow(0), token, Role::Writer);
    let source = source.now_or_never().unwrap().unwrap();
    for (bursts, idle) in (1..).zip([30, 50, 200, 700, 5000]) {
        world.run(ms(idle));
        source.supply(content(BURST));
        world.run(ms(1));
        assert_eq!(
            sender.sent.borrow()[&id.flow(0)],
            bursts * BURST,
            "{idle} ms"
        );
    }
}

#[test]
fn a_connection_whose_client_never_comes_ends_within_ten_seconds() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let request = Payload::Request { target: "0".into() };
    let (id, _) = submit_stream(&mut world, vec![request, Payload::Reply]);
    world.run(ms(10_000));
    assert_eq!(world.summary(id).status, Status::Failed);
}
