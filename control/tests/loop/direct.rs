//! Programs that send on their own sockets.

use std::{cell::Cell, rc::Rc, time::Duration};

use convoy_control::{CoflowId, Config, Refusal, Status, Summary, log::Entry};
use convoy_scheduler::{Policy, Rate, Settings};

use crate::{
    sim::ms,
    world::{Setup, World},
};

const ENDLESS: u64 = 1 << 40;
/// What is handed out of 100 Mbit/s.
const USABLE: f64 = 11.5e6;
const LINK: f64 = 12.5e6;

pub(crate) fn world(policy: Policy) -> World {
    World::new(Setup {
        seed: 0,
        config: Config::default(),
        settings: Settings {
            policy,
            ..Settings::default()
        },
        links: vec![Rate::mbit(100.0); 3],
        is_colocated: false,
        shapes: true,
        racks: "",
    })
}

impl World {
    /// Starts a connection. The cell says whether it has sent everything.
    pub(crate) fn start_direct(&self, name: &str, hosts: [usize; 2], size: u64) -> Rc<Cell<bool>> {
        let is_done = Rc::new(Cell::new(false));
        let (env, name, done) = (self.env.clone(), name.to_owned(), is_done.clone());
        self.env.sim.spawn(async move {
            env.send_direct(&name, hosts, size).await;
            done.set(true);
        });
        is_done
    }

    pub(crate) fn results_named(&self, name: &str) -> Vec<Summary> {
        let results = self.env.results.borrow();
        let named = results.values().filter(|result| result.name == name);
        named.cloned().collect()
    }

    /// What programs send from a host, over the coming time.
    pub(crate) fn sending_rate(&mut self, host: usize, time: Duration) -> f64 {
        let sent = |world: &Self| world.env.kernels[host].borrow().traffic.sent.0;
        let before = sent(self);
        self.run(time);
        (sent(self) - before) as f64 / time.as_secs_f64()
    }

    /// Has traffic of no coflow flow from now on.
    fn start_unscheduled(&self, hosts: [usize; 2], rate: f64) {
        let env = self.env.clone();
        self.env.sim.spawn(async move {
            loop {
                env.sim.sleep(ms(1)).await;
                env.count_traffic(hosts, (rate / 1e3) as u64);
            }
        });
    }
}

#[track_caller]
fn assert_near(rate: f64, expected: f64) {
    assert!(
        (rate - expected).abs() < 0.03 * USABLE,
        "{rate} is not near {expected}"
    );
}

#[test]
fn iterations_200_ms_apart_are_coflows_of_their_own_and_cost_one_write_each() {
    let mut world = world(Policy::Forecast);
    world.run(ms(100));
    let writes_before = world.env.disk.borrow().transactions.len();
    for _ in 0..5 {
        for hosts in [[0, 1], [1, 2], [2, 0]] {
            world.start_direct("job", hosts, 500_000);
        }
        world.run(ms(200));
    }
    world.run(ms(200));

    let results = world.results_named("job");
    let summary = |result: &Summary| (result.status, result.flows, result.sent.0);
    let summaries: Vec<_> = results.iter().map(summary).collect();
    assert_eq!(summaries, [(Status::Completed, 3, 1_500_000); 5]);
    for cct in results.iter().map(|result| result.cct.unwrap()) {
        assert!((ms(30)..ms(60)).contains(&cct), "{cct:?}");
    }
    let disk = world.env.disk.borrow();
    let writes = &disk.transactions[writes_before..];
    assert_eq!(writes.len(), 5);
    let is_whole = |entries: &Vec<Entry>| {
        matches!(
            entries[..],
            [Entry::Coflow(_), Entry::Flows(..), Entry::Ended(..)]
        )
    };
    assert!(writes.iter().all(is_whole));
}

#[test]
fn a_few_kilobytes_now_and_then_are_no_coflow() {
    let mut world = world(Policy::Forecast);
    for _ in 0..20 {
        world.start_direct("chatter", [0, 1], 4000);
        world.run(ms(100));
    }
    world.start_direct("chatter", [0, 1], 100_000);
    world.run(ms(300));
    let sizes: Vec<u64> = world
        .results_named("chatter")
        .iter()
        .map(|r| r.sent.0)
        .collect();
    assert_eq!(sizes, [100_000]);
}

#[test]
fn direct_flows_and_the_daemons_own_share_one_schedule_under_every_policy() {
    for &policy in Policy::ALL {
        let mut world = world(policy);
        world.start_direct("program", [0, 2], ENDLESS);
        world.submit(&[(1, 2, ENDLESS)]);
        world.run(ms(300));
        let own_before = world.env.machine(1).sent.borrow().values().sum::<u64>();
        let direct = world.sending_rate(0, ms(500));
        let own = world.env.machine(1).sent.borrow().values().sum::<u64>() - own_before;
        if policy == Policy::Tcp {
            assert_near(direct, LINK);
            assert_eq!(world.running_flows().len(), 2, "it is still watched");
        } else {
            assert_near(direct + own as f64 / 0.5, USABLE);
        }
    }
}

#[test]
fn a_flow_that_is_last_in_order_moves_just_enough_to_empty_its_queue_in_time() {
    let mut world = world(Policy::Fifo);
    world.start_direct("first", [0, 2], ENDLESS);
    world.run(ms(50));
    world.start_direct("second", [1, 2], ENDLESS);
    world.run(ms(8000));
    let held = world.sending_rate(1, ms(1000));
    assert!((75_000.0..85_000.0).contains(&held), "{held}");
    assert!(world.sending_rate(0, ms(1000)) + held <= USABLE * 1.01);
}

#[test]
fn a_held_flow_runs_free_when_its_daemon_or_the_coordinator_is_gone() {
    let faults: [fn(&World); 3] = [
        |world| world.env.machine(1).kill(),
        |world| world.env.machine(1).process.freeze(ms(60_000)),
        |world| world.env.crash_coordinator(),
    ];
    for fault in faults {
        let mut world = world(Policy::Fifo);
        world.start_direct("first", [0, 2], ENDLESS);
        world.run(ms(50));
        world.start_direct("second", [1, 2], ENDLESS);
        world.run(ms(8000));
        fault(&world);
        world.run(ms(2500));
        assert_near(world.sending_rate(1, ms(100)), LINK);
    }
}

#[test]
fn a_flow_needs_no_daemon_at_its_destination() {
    let mut world = world(Policy::Forecast);
    world.start_direct("program", [0, 1], ENDLESS);
    world.run(ms(100));
    world.env.machine(1).kill();
    world.run(ms(5000));
    assert_near(world.sending_rate(0, ms(100)), USABLE);
    // Once that host has left the cluster, traffic to it is left alone.
    world.run(ms(30_000));
    assert_near(world.sending_rate(0, ms(100)), LINK);
    assert_eq!(world.results_named("program").len(), 1);
}

#[test]
fn unscheduled_traffic_is_left_room_in_both_directions_up_to_half() {
    for (hosts, share, left) in [
        ([0, 2], 0.3, 0.67),
        ([2, 1], 0.3, 0.67),
        ([2, 1], 0.9, 0.5),
        ([1, 0], 0.9, 1.0),
    ] {
        let mut world = world(Policy::Forecast);
        world.start_unscheduled(hosts, share * USABLE);
        world.start_direct("program", [0, 1], ENDLESS);
        world.run(ms(3000));
        let [(id, flow)] = &world.running_flows()[..] else {
            panic!("there is not one flow");
        };
        assert_near(flow.rate.0, left * USABLE);

        let coordinator = world.coordinator();
        let cluster = &coordinator.state.borrow().cluster;
        let shared = cluster.shared_ports(*id, world.env.sim.now());
        let ports: Vec<_> = shared
            .iter()
            .map(|shared| (&*shared.port.host, shared.port.uplink))
            .collect();
        match hosts {
            [0, 2] => assert_eq!(ports, [("0", true)]),
            [2, 1] => assert_eq!(ports, [("1", false)]),
            _ => assert_eq!(ports, []),
        }
    }
}

#[test]
fn a_burst_cannot_be_cancelled_and_is_listed_before_it_is_stored() {
    let mut world = world(Policy::Forecast);
    world.start_direct("program", [0, 1], ENDLESS);
    world.run(ms(100));
    let coordinator = world.coordinator();
    let listed =
        coordinator.update(|state, _| state.cluster.list(CoflowId(u64::MAX), 10, true, None));
    assert!(listed.len() == 1 && listed[0].direct);
    let id = listed[0].summary.id;
    let refusal = coordinator.update(|state, now| state.cluster.cancel(id, now));
    assert!(matches!(refusal, Err(Refusal::Conflict(why)) if why.contains("stop the program")));
}
