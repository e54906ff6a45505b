//! Coincidences of faults that seeds hit too rarely, set up step by step.

use std::sync::Arc;

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, Config, FailureCode, FlowSpec, Payload, Status, Token,
    daemon::Role,
    data::STALL,
    jobs::{JobSpec, Phase},
};
use convoy_scheduler::{Policy, Rate, Settings};
use futures_util::FutureExt;

use crate::{
    clients::jobs::word_count,
    network::Site,
    sharing::{submit_stream, world},
    sim::ms,
    world::{Setup, World},
};

impl World {
    /// Cancels a coflow, tells the daemons that can hear, and crashes before that is on disk.
    fn lose_cancellation(&mut self, id: CoflowId) {
        let written = self.env.disk.borrow().transactions.len();
        let cancel = |cluster: &mut Cluster| cluster.cancel(id, self.env.sim.now());
        self.cluster(cancel).unwrap();
        self.step();
        self.env.crash_coordinator();
        self.env.disk.borrow_mut().transactions.truncate(written);
        self.env.results.take();
    }
}

#[test]
fn a_flow_whose_receiver_alone_heard_of_a_lost_cancellation_is_sent_again() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let id = world.submit(&[(0, 1, 2_000_000)]);
    world.run(ms(50));
    world.env.reconnection.set(1000);
    world.env.network.reset([Site::Host(0), Site::Coordinator]);
    world.lose_cancellation(id);
    world.run(ms(3000));

    world.env.start_coordinator();
    world.run(ms(3000));
    assert_eq!(world.summary(id).status, Status::Completed);
}

#[test]
fn a_word_count_whose_stop_the_store_has_lost_goes_on_to_count_it_all() {
    let mut world = world(Policy::Ostb, &[100.0]);
    let job = word_count(0.1);
    let coordinator = world.coordinator();
    let (request, answer) = coordinator.admission();
    coordinator.update(|state, now| state.run_job(request, Arc::new(JobSpec::new(job)), now));
    world.run(ms(250));
    let id = answer.now_or_never().unwrap().unwrap().unwrap();

    let written = world.env.disk.borrow().transactions.len();
    coordinator
        .update(|state, now| state.stop_job(id, now))
        .unwrap();
    let has_ended = || {
        coordinator
            .state
            .borrow()
            .job(id, None)
            .unwrap()
            .has_ended()
    };
    // The daemon keeps its workers until their exits are on disk.
    world.env.disk_latency.set(200);
    while !has_ended() {
        world.step();
    }
    world.env.crash_coordinator();
    world.env.disk.borrow_mut().transactions.truncate(written);
    world.env.results.take();

    world.env.start_coordinator();
    world.run(ms(10_000));
    let coordinator = world.coordinator();
    let state = coordinator.state.borrow();
    let job = state.job(id, None).unwrap();
    assert_eq!(job.progress.phase, Phase::Completed);
    assert!(job.output().is_some(), "{:?}", job.progress);
    let events = format!("{:?}", job.progress.events);
    assert!(events.contains("before they had counted"), "{events}");
}

#[test]
fn a_flow_that_arrived_while_the_coordinator_was_dead_needs_no_receiver_to_say_so() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let id = world.submit(&[(0, 1, 2_000_000)]);
    world.run(ms(50));
    world.env.crash_coordinator();
    world.run(ms(3000));
    world.env.restart_daemon(1, ms(3_600_000));

    world.env.start_coordinator();
    world.run(ms(3000));
    assert_eq!(world.summary(id).status, Status::Completed);
}

#[test]
fn a_path_that_opens_connections_and_carries_no_data_fails_its_flow() {
    for policy in [Policy::Ostb, Policy::Tcp] {
        let mut world = world(policy, &[100.0; 2]);
        world.env.network.drops_large_packets.set(true);
        let id = world.submit(&[(0, 1, 2_000_000)]);
        world.run(world.env.config.host_timeout + 3 * STALL);

        let summary = world.summary(id);
        assert_eq!(summary.status, Status::Failed, "{policy}");
        assert!(summary.reason.contains("carried nothing"), "{summary:?}");
    }
}

#[test]
fn a_flow_that_outruns_its_assignment_waits_only_until_that_comes() {
    const LATENCY_MS: u64 = 10;
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    world.env.network.latency.set(LATENCY_MS);
    for _ in 0..100 {
        let id = world.submit(&[(0, 1, 1)]);
        world.run(ms(300));
        let cct = world.summary(id).cct.unwrap();
        assert!(cct < ms(10 * LATENCY_MS), "{cct:?}");
    }
}

#[test]
fn a_stream_whose_reader_died_just_before_a_crash_does_not_wait_for_another() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let (id, token) = submit_stream(&mut world, vec![Payload::Stream]);
    let receiver = world.env.machine(1);
    let sink = receiver.attach(id.flow(0), token, Role::Reader);
    world.env.disk_latency.set(3_600_000);
    sink.now_or_never().unwrap().unwrap().abandon();
    world.run(ms(50));
    world.env.crash_coordinator();

    world.env.disk_latency.set(0);
    world.env.start_coordinator();
    world.run(ms(3000));
    let summary = world.summary(id);
    assert!(summary.reason.contains("client went away"), "{summary:?}");
}

#[test]
fn a_connection_that_a_restored_store_lacks_fails_while_the_others_go_on() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    let connect = |world: &mut World| {
        let spec = CoflowSpec {
            name: "proxy".into(),
            flows: vec![FlowSpec {
                source: "0".into(),
                destination: "1".into(),
                payload: Payload::Stream,
            }],
            shared: true,
            ..CoflowSpec::default()
        };
        let now = world.env.sim.now();
        let receipt = world.cluster(|cluster| cluster.submit(spec, Token::default(), now));
        world.run(ms(50));
        receipt.unwrap().coflow
    };
    let id = connect(&mut world);
    let backup = world.env.disk.borrow().transactions.len();
    assert_eq!(connect(&mut world), id);
    let receiver = world.env.machine(1);
    let [kept, lost] = [0, 1].map(|index| {
        let sink = receiver.attach(id.flow(index), Token::default(), Role::Reader);
        sink.now_or_never().unwrap().unwrap()
    });

    world.env.crash_coordinator();
    world.env.disk.borrow_mut().transactions.truncate(backup);
    world.env.start_coordinator();
    world.run(ms(1000));
    assert!(kept.take_all(b"").now_or_never().is_none());
    let failure = lost.take_all(b"").now_or_never().unwrap().unwrap_err();
    assert_eq!(failure.code, FailureCode::StateLost);
}

#[test]
fn hosts_whose_sessions_broke_just_before_the_coordinator_was_cut_off_are_not_lost() {
    let mut world = World::new(Setup {
        seed: 0,
        config: Config::default(),
        settings: Settings::default(),
        links: vec![Rate::mbit(100.0); 4],
        is_colocated: true,
        shapes: false,
        racks: "",
    });
    let id = world.submit(&[(1, 2, 20_000_000)]);
    world.run(ms(200));
    world.env.reconnection.set(3000);
    for host in [1, 2] {
        let session = [Site::Host(host), Site::Coordinator];
        world.env.network.reset(session);
    }
    world.step();
    let cut = 2 * world.env.config.host_timeout;
    world.env.network.cut(Site::Coordinator, cut);

    world.run(cut + ms(5000));
    assert_eq!(world.summary(id).status, Status::Completed);
}
