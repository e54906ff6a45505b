//! What placement is told of the links.

use convoy_control::jobs::Exec;
use convoy_placement::Busy;
use convoy_scheduler::Policy;

use crate::{
    sharing::{ENDLESS, USABLE, assert_near, world_in_racks},
    sim::ms,
    world::World,
};

const FULL: f64 = USABLE / 1e6;

fn busy(world: &World) -> Vec<Busy> {
    let coordinator = world.coordinator();
    let nodes = coordinator
        .state
        .borrow()
        .nodes(&Exec::Nothing, world.env.sim.now());
    nodes.unwrap().iter().map(|node| node.busy).collect()
}

#[test]
fn links_and_uplinks_are_busy_with_what_they_have_lately_carried() {
    let mut world = world_in_racks(Policy::Ostb, &[100.0; 6], "aaabbb");
    world.set_uplink("a", Some(50.0));
    let bulk = world.submit(&[(0, 3, ENDLESS), (1, 2, ENDLESS)]);
    world.run(ms(7000));
    let during = busy(&world);
    assert_near(during[0].sent, FULL / 2.0, 0.05);
    assert_near(during[2].received, FULL, 0.05);
    assert_near(during[2].rack_sent, FULL / 2.0, 0.05);
    assert_eq!((during[0].received, during[0].rack_received), (0.0, 0.0));
    assert_eq!(during[4], Busy::default());

    let now = world.env.sim.now();
    world.cluster(|cluster| cluster.cancel(bulk, now)).unwrap();
    world.run(ms(5000));
    assert_eq!(busy(&world), [Busy::default(); 6]);
}

#[test]
fn what_was_sent_before_a_restart_is_not_taken_for_recent() {
    let mut world = world_in_racks(Policy::Ostb, &[100.0; 2], "aa");
    world.submit(&[(0, 1, ENDLESS)]);
    world.run(ms(5000));
    world.env.crash_coordinator();
    world.env.start_coordinator();
    world.run(ms(600));
    let sent = busy(&world)[0].sent;
    assert!(sent > 0.0 && sent < FULL / 2.0, "{sent} of {FULL}");
}
