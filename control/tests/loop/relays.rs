//! How long each receiver of a broadcast waits, and who feeds it.

use std::collections::BTreeMap;

use convoy_control::{CoflowId, CoflowSpec, FlowSpec, Status, Token};
use convoy_scheduler::Policy;

use crate::{
    network::Site,
    sharing::{world, world_in_racks},
    sim::ms,
    truth::{LARGE, file_of},
    world::World,
};

const HOSTS: usize = 9;
/// The seconds that the file takes over the usable part of 100 Mbit/s.
const ONE_COPY: f64 = LARGE as f64 / 11.5e6;

struct Broadcast {
    world: World,
    id: CoflowId,
    /// When each host had its copy, in units of [`ONE_COPY`].
    arrivals: BTreeMap<usize, f64>,
    elapsed: f64,
}

impl Broadcast {
    /// From host 0 to all the others.
    fn start(world: World) -> Self {
        let flow = |host: usize| FlowSpec {
            source: "0".into(),
            destination: host.to_string(),
            payload: file_of(LARGE),
        };
        let spec = CoflowSpec {
            flows: (1..HOSTS).map(flow).collect(),
            ..CoflowSpec::default()
        };
        let now = world.env.sim.now();
        let receipt = world.cluster(|cluster| cluster.submit(spec, Token([1; 16]), now));
        Self {
            id: receipt.unwrap().coflow,
            world,
            arrivals: BTreeMap::new(),
            elapsed: 0.0,
        }
    }

    fn on_equal_links() -> Self {
        Self::start(world(Policy::Ostb, &[100.0; HOSTS]))
    }

    /// Runs until so many times [`ONE_COPY`] have passed since the start.
    fn run_until(&mut self, copies: f64) {
        while self.elapsed < copies {
            self.world.run(ms(10));
            self.elapsed += 0.01 / ONE_COPY;
            for &(host, _) in self.world.env.truth.borrow().files.keys() {
                self.arrivals.entry(host).or_insert(self.elapsed);
            }
        }
    }

    fn missing(&self) -> Vec<usize> {
        (1..HOSTS)
            .filter(|host| !self.arrivals.contains_key(host))
            .collect()
    }

    fn status(&self) -> Status {
        self.world.summary(self.id).status
    }
}

#[test]
fn a_broadcast_takes_about_one_copy_under_every_policy_that_paces() {
    for &policy in Policy::ALL.iter().filter(|&&policy| policy != Policy::Tcp) {
        let mut broadcast = Broadcast::start(world(policy, &[100.0; HOSTS]));
        broadcast.run_until(1.05);
        assert_eq!(
            broadcast.status(),
            Status::Completed,
            "{policy}: {:?}",
            broadcast.arrivals
        );
    }
}

#[test]
fn a_host_with_a_slow_link_delays_only_itself() {
    let mut links = [100.0; HOSTS];
    links[2] = 25.0;
    let mut broadcast = Broadcast::start(world(Policy::Ostb, &links));
    broadcast.run_until(1.05);
    assert_eq!(broadcast.missing(), [2]);
    broadcast.run_until(4.1);
    assert_eq!(broadcast.status(), Status::Completed);
}

#[test]
fn a_host_with_a_slow_disk_is_found_and_sent_to_the_back() {
    for slow in [1, 4] {
        let mut broadcast = Broadcast::on_equal_links();
        let disk_rate = LARGE as f64 / (8.0 * ONE_COPY);
        broadcast
            .world
            .env
            .machine(slow)
            .disk_rate
            .set(Some(disk_rate));
        broadcast.run_until(2.0);
        assert_eq!(broadcast.missing(), [slow]);
        broadcast.run_until(8.5);
        assert_eq!(broadcast.status(), Status::Completed);
    }
}

#[test]
fn the_others_go_round_dead_relays_and_one_that_returns_resumes() {
    let mut broadcast = Broadcast::on_equal_links();
    broadcast.run_until(0.5);
    broadcast.world.env.restart_daemon(1, ms(2000));
    broadcast.world.env.restart_daemon(5, ms(3_600_000));
    broadcast.run_until(1.2);
    assert_eq!(broadcast.missing(), [1, 5]);
    broadcast.run_until(2.4);
    assert_eq!(broadcast.missing(), [5]);
    assert_eq!(broadcast.status(), Status::Running);

    broadcast.world.run(ms(60_000));
    let result = broadcast.world.summary(broadcast.id);
    assert_eq!((result.status, result.failed_flows), (Status::Failed, 1));
    assert!(result.reason.contains("host \"5\""), "{}", result.reason);
}

#[test]
fn a_restarted_coordinator_leaves_the_chain_running() {
    let mut broadcast = Broadcast::on_equal_links();
    broadcast.run_until(0.3);
    broadcast.world.env.crash_coordinator();
    broadcast.run_until(0.5);
    broadcast.world.env.start_coordinator();
    broadcast.run_until(1.1);
    assert_eq!(
        broadcast.status(),
        Status::Completed,
        "{:?}",
        broadcast.arrivals
    );
}

#[test]
fn a_host_that_no_relay_can_reach_gets_its_copy_from_the_source() {
    let world = world(Policy::Ostb, &[100.0; HOSTS]);
    for relay in (1..HOSTS).filter(|&relay| relay != 3) {
        let mut unroutable = world.env.network.unroutable.borrow_mut();
        unroutable.push([Site::Host(relay), Site::Host(3)]);
    }
    let mut broadcast = Broadcast::start(world);
    broadcast.run_until(1.8);
    assert_eq!(broadcast.missing(), [3]);
    broadcast.world.run(ms(60_000));
    assert_eq!(broadcast.status(), Status::Completed);
}

#[test]
fn one_copy_enters_each_rack_however_the_hosts_are_listed() {
    let links = [
        100.0, 100.0, 200.0, 100.0, 100.0, 400.0, 100.0, 200.0, 100.0,
    ];
    let world = world_in_racks(Policy::Ostb, &links, "bacbacbac");
    for rack in ["a", "b", "c"] {
        world.set_uplink(rack, Some(100.0));
    }
    let mut broadcast = Broadcast::start(world);
    broadcast.run_until(0.5);
    let entering = ["a", "b", "c"].map(|rack| broadcast.world.rack_load(rack)[1] > 0.0);
    assert_eq!(entering, [true, false, true]);
    // A second copy through any uplink would double the time.
    broadcast.run_until(1.05);
    assert_eq!(
        broadcast.status(),
        Status::Completed,
        "{:?}",
        broadcast.arrivals
    );
}

#[test]
fn a_host_that_returns_is_fed_from_within_its_rack() {
    let world = world_in_racks(Policy::Ostb, &[100.0; HOSTS], "aaabbbccc");
    let mut broadcast = Broadcast::start(world);
    broadcast.run_until(0.3);
    broadcast.world.env.restart_daemon(4, ms(2000));
    while broadcast.missing() != [4] {
        broadcast.run_until(broadcast.elapsed + 0.1);
    }
    broadcast.run_until(broadcast.elapsed + 0.1);
    let relays = broadcast
        .world
        .cluster(|cluster| cluster.relays(broadcast.id, 3..4));
    assert_eq!(relays, [(3, "5".to_owned())]);
}
