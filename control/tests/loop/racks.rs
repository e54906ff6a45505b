//! What racks' uplinks really carry.

use convoy_scheduler::{Policy, Rate};

use crate::{
    sharing::{ENDLESS, USABLE, assert_near, cct, world_in_racks},
    sim::ms,
    world::World,
};

/// Two racks of four at 100 Mbit/s, each with an uplink of as much.
fn two_racks(policy: Policy) -> World {
    let mut world = world_in_racks(policy, &[100.0; 8], "aaaabbbb");
    world.set_uplink("a", Some(100.0));
    world.set_uplink("b", Some(100.0));
    world.run(ms(20));
    world
}

#[test]
fn an_uplink_is_shared_and_flows_within_the_rack_go_on_beside_it() {
    let paces = |policy: &&Policy| ![Policy::Tcp, Policy::Drf].contains(policy);
    for &policy in Policy::ALL.iter().filter(paces) {
        let mut world = two_racks(policy);
        world.submit(&[(0, 4, ENDLESS), (1, 5, ENDLESS)]);
        world.submit(&[(2, 3, ENDLESS)]);
        world.run(ms(100));
        assert_near(world.rack_load("a")[0], USABLE, 0.003);
        assert_near(world.loads()[2][0], USABLE, 0.003);
    }
}

#[test]
fn a_small_shuffle_goes_before_other_hosts_bulk_and_explain_names_the_uplink() {
    let mut world = two_racks(Policy::Ostb);
    world.set_uplink("b", None);
    let bulk = world.submit(&[(2, 6, ENDLESS), (3, 7, ENDLESS)]);
    world.run(ms(1500));
    let shuffle = world.submit(&[(0, 4, 2_300_000), (1, 5, 2_300_000)]);
    world.run(ms(1000));
    assert_near(cct(&world, shuffle), 0.4, 0.02);

    let now = world.env.sim.now();
    let explanation = world.cluster(|cluster| cluster.explain(bulk, now)).unwrap();
    let worst = &explanation.bottlenecks[0];
    assert_eq!((worst.port.rack(), worst.port.uplink), (Some("a"), true));
    assert_eq!(worst.holders[0].0, shuffle);
}

#[test]
fn running_flows_follow_a_change_of_uplink() {
    let mut world = two_racks(Policy::Ostb);
    world.submit(&[(0, 4, ENDLESS), (1, 5, ENDLESS)]);
    for (of_a, of_b, links) in [
        (Some(50.0), None, 0.5),
        (None, Some(150.0), 1.5),
        (None, None, 2.0),
    ] {
        world.set_uplink("a", of_a);
        world.set_uplink("b", of_b);
        world.run(ms(20));
        assert_near(world.rack_load("b")[1], links * USABLE, 0.003);
    }
}

#[test]
fn an_uplink_is_kept_to_without_a_coordinator_and_after_its_restart() {
    let mut world = two_racks(Policy::Ostb);
    let id = world.submit(&[
        (0, 4, ENDLESS),
        (1, 5, ENDLESS),
        (1, 2, ENDLESS),
        (3, 6, ENDLESS),
    ]);
    world.run(ms(100));
    world.env.crash_coordinator();
    world.run(ms(3000));
    let rates = [(0, 0), (1, 1), (1, 2), (3, 3)].map(|(sender, index)| {
        let machine = world.env.machine(sender);
        machine.state.borrow().rate(id.flow(index)).0
    });
    for (rate, thirds) in rates.into_iter().zip([1.0, 1.0, 2.0, 1.0]) {
        assert_near(rate, thirds * USABLE / 3.0, 0.003);
    }

    world.env.start_coordinator();
    world.run(ms(500));
    let racks = world.cluster(|cluster| cluster.racks());
    assert_eq!(racks[0].uplink.unwrap().link, Rate::mbit(100.0));
    assert_near(world.rack_load("a")[0], USABLE, 0.003);
}
