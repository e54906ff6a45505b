//! What tenants, limits, deadlines and waiting coflows really get.

use convoy_control::{
    CoflowId, CoflowSpec, Refusal, Status, Token,
    coordinator::{Extras, ShareChange},
    terms::{Change, Owner, Program, Terms},
};
use convoy_scheduler::{Policy, Priority, Rate};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    direct,
    sharing::{ENDLESS, USABLE, assert_near, cct, world},
    sim::ms,
    world::World,
};

impl World {
    pub(crate) fn set_tenant(&self, name: &str, weight: f64, cap: Option<Rate>) {
        let change = ShareChange {
            weight: Some(weight),
            cap: Some(cap),
        };
        let now = self.env.sim.now();
        self.cluster(|cluster| cluster.set_tenant(name, change, now))
            .unwrap();
    }

    fn restart_coordinator(&mut self) {
        self.env.crash_coordinator();
        self.run(ms(50));
        self.env.start_coordinator();
        self.run(ms(100));
    }

    fn ends_in(&self, id: CoflowId) -> f64 {
        let view = self.cluster(|cluster| cluster.view(id)).unwrap();
        view.ends_in.unwrap().as_secs_f64()
    }
}

fn of(tenant: &str) -> Terms {
    Terms {
        owner: Owner::new(tenant),
        ..Terms::default()
    }
}

fn within(millis: u64, tenant: &str) -> Terms {
    Terms {
        deadline: Some(ms(millis)),
        ..of(tenant)
    }
}

/// The milliseconds that a refusal offers.
fn earliest(answer: Result<CoflowId, Refusal>) -> u64 {
    let Err(Refusal::Conflict(why)) = answer else {
        panic!("the impossible was answered with {answer:?}");
    };
    let (_, rest) = why.split_once("could be is ").unwrap();
    let (millis, _) = rest.split_once("ms").unwrap();
    millis.parse().unwrap()
}

fn after(ids: &[CoflowId]) -> Terms {
    Terms {
        after: ids.into(),
        ..Terms::default()
    }
}

fn pacing_policies() -> impl Iterator<Item = Policy> {
    Policy::ALL
        .iter()
        .copied()
        .filter(|&policy| policy != Policy::Tcp)
}

#[test]
fn a_tenant_gets_its_weight_at_once_keeps_it_over_a_restart_and_alone_gets_all() {
    for policy in pacing_policies() {
        let mut world = world(policy, &[100.0; 3]);
        world.set_tenant("heavy", 3.0, None);
        let crowd = Vec::from_iter((0..100).map(|_| world.submit(&[(1, 2, ENDLESS)])));
        world.run(ms(50));
        world.submit_on(of("heavy"), &[(0, 2, ENDLESS)]).unwrap();
        world.run(ms(20));
        assert_near(world.loads()[0][0], 0.75 * USABLE, 0.005);
        world.restart_coordinator();
        assert_near(world.loads()[0][0], 0.75 * USABLE, 0.005);

        let now = world.env.sim.now();
        for id in crowd {
            world.cluster(|cluster| cluster.cancel(id, now)).unwrap();
        }
        world.run(ms(20));
        assert_near(world.loads()[0][0], USABLE, 0.005);
    }
}

#[test]
fn programs_have_tenants_and_limits_too() {
    let mut world = direct::world(Policy::Ostb);
    world.set_tenant("heavy", 3.0, None);
    let label = |terms| {
        Program {
            name: "job".into(),
            terms,
        }
        .label()
    };
    world.start_direct(&label(of("heavy")), [0, 2], ENDLESS);
    world.start_direct(&label(of("unmade")), [1, 2], ENDLESS);
    let limit = Some(Rate(USABLE / 5.0));
    world.start_direct(
        &label(Terms {
            limit,
            ..of("heavy")
        }),
        [2, 0],
        ENDLESS,
    );
    world.run(ms(500));
    for (host, share) in [(0, 0.75), (1, 0.25), (2, 0.2)] {
        assert_near(world.sending_rate(host, ms(500)), share * USABLE, 0.05);
    }
}

#[test]
fn limits_and_caps_hold_when_others_finish_and_without_a_coordinator() {
    let mut world = world(Policy::Fifo, &[100.0; 3]);
    world.set_tenant("capped", 1.0, Some(Rate(2e6)));
    let limited = Terms {
        limit: Some(Rate(1e6)),
        ..Terms::default()
    };
    let limited = world.submit_on(limited, &[(0, 1, ENDLESS)]).unwrap();
    let capped = world.submit_on(of("capped"), &[(0, 1, ENDLESS)]).unwrap();
    let rates = |world: &World| [limited, capped].map(|id| world.rate(0, id.flow(0)).round());
    world.env.network.latency.set(5);
    world.run(ms(100));
    for _ in 0..5 {
        world.submit(&[(0, 1, 200_000)]);
        for _ in 0..40 {
            world.step();
            let [limited, capped] = rates(&world);
            assert!(limited <= 1e6 && capped <= 2e6, "{limited} and {capped}");
        }
    }
    world.env.crash_coordinator();
    world.run(ms(3000));
    assert_eq!(rates(&world), [1e6, 2e6]);
}

#[test]
fn a_change_of_priority_or_limit_takes_effect_and_outlasts_a_restart() {
    let mut world = world(Policy::Fifo, &[100.0; 3]);
    let first = world.submit(&[(0, 2, ENDLESS)]);
    world.submit(&[(1, 2, ENDLESS)]);
    for (priority, limit, share) in [
        (Some(Priority::Background), None, 0.02),
        (Some(Priority::High), Some(Some(Rate(USABLE / 4.0))), 0.25),
        (None, Some(None), 1.0),
    ] {
        let now = world.env.sim.now();
        world
            .cluster(|cluster| cluster.change(first, Change { priority, limit }, now))
            .unwrap();
        world.run(ms(20));
        assert_near(world.loads()[0][0], share * USABLE, 0.005);
        world.restart_coordinator();
        assert_near(world.loads()[0][0], share * USABLE, 0.005);
    }
}

#[test]
fn an_unpaced_coflow_is_refused_a_limit_at_first_and_later() {
    let world = world(Policy::Fifo, &[100.0; 2]);
    let now = world.env.sim.now();
    let submit = |limit| {
        let spec = CoflowSpec {
            unpaced: true,
            lease: Some(ms(1000)),
            ..CoflowSpec::default()
        };
        let mut extras = Extras::default();
        extras.terms.limit = limit;
        world.cluster(|cluster| cluster.submit_with(spec, extras, Token([1; 16]), now))
    };
    let limit = Some(Rate(USABLE));
    let refusal = Refusal::Invalid("an unpaced coflow cannot have a limit".into());
    assert_eq!(submit(limit).err().as_ref(), Some(&refusal));

    let id = submit(None).unwrap().coflow;
    let change = Change {
        priority: None,
        limit: Some(limit),
    };
    let changed = world.cluster(|cluster| cluster.change(id, change, now));
    assert_eq!(changed, Err(refusal));
}

#[test]
fn a_deadline_is_met_whatever_comes_later() {
    for policy in pacing_policies() {
        let mut world = world(policy, &[100.0; 3]);
        // Its share is half, at which it takes 2 s.
        world.set_tenant("a", 1.0, None);
        let id = world
            .submit_on(within(2300, "a"), &[(0, 2, 11_500_000)])
            .unwrap();
        world.set_tenant("a", 0.01, Some(Rate(1e5)));
        world.set_tenant("later", 1000.0, None);
        world.submit_on(of("later"), &[(1, 2, ENDLESS)]).unwrap();
        world
            .submit_on(
                Terms {
                    priority: Priority::High,
                    ..of("a")
                },
                &[(0, 1, ENDLESS)],
            )
            .unwrap();
        world.run(ms(1000));
        // It takes no more than it needs.
        assert_near(world.loads()[1][0], 0.54 * USABLE, 0.03);
        if policy == Policy::Ostb {
            world.restart_coordinator();
        }
        world.run(ms(1400));
        assert!(
            (2.0..=2.3).contains(&cct(&world, id)),
            "{policy}: {}",
            cct(&world, id)
        );
    }
}

#[test]
fn a_coflow_that_is_too_late_for_its_promise_goes_on_at_high_priority() {
    for policy in pacing_policies() {
        let mut world = world(policy, &[100.0; 3]);
        let late = world
            .submit_on(within(1500, ""), &[(0, 2, 11_500_000)])
            .unwrap();
        let urgent = Terms {
            priority: Priority::High,
            ..Terms::default()
        };
        world.submit_on(urgent, &[(0, 1, ENDLESS)]).unwrap();
        world.run(ms(100));
        world.env.network.cut(world.env.site_of(2), ms(3000));
        world.run(ms(3000));
        assert_eq!(world.summary(late).status, Status::Running, "{policy}");
        world.run(ms(4000));
        assert_eq!(world.summary(late).status, Status::Completed, "{policy}");
    }
}

#[test]
fn a_long_queue_of_the_earliest_deadlines_on_offer_is_met() {
    for seed in 0..3 {
        let mut world = world(Policy::Informed, &[200.0; 4]);
        world.set_tenant("a", 3.0, None);
        world.set_tenant("bulk", 2.0, None);
        let urgent = Terms {
            priority: Priority::High,
            ..of("a")
        };
        for host in 0..4 {
            let flows = [(host, (host + 1) % 4, ENDLESS)];
            world.submit_on(of("bulk"), &flows).unwrap();
            world.submit_on(urgent.clone(), &flows).unwrap();
        }
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut admitted = Vec::new();
        for _ in 0..150 {
            let flows = Vec::from_iter((0..random.random_range(1..5)).map(|_| {
                let source = random.random_range(0..4);
                let destination = (source + random.random_range(1..4)) % 4;
                (source, destination, random.random_range(100_000..3_000_000))
            }));
            let millis = earliest(world.submit_on(within(1, "a"), &flows));
            let id = world.submit_on(within(millis, "a"), &flows).unwrap();
            admitted.push((id, millis));
            world.run(ms(100));
        }
        world.run(ms(15_000));
        let spare = |&(id, millis): &(CoflowId, u64)| millis as f64 - 1e3 * cct(&world, id);
        let least = admitted.iter().map(spare).fold(f64::INFINITY, f64::min);
        // Most of the allowance of 100 ms must be left for a real machine's delays.
        assert!(least > 70.0, "seed {seed}: {least} ms to spare");
    }
}

#[test]
fn a_refusal_names_a_deadline_that_is_admitted_and_no_later_than_need_be() {
    let mut world = world(Policy::Informed, &[100.0; 3]);
    let flows = [(0, 2, 11_500_000)];
    let first = world
        .submit_on(within(1500, ""), &[(1, 2, 11_500_000)])
        .unwrap();
    let earliest = earliest(world.submit_on(within(2000, ""), &flows));
    assert!(world.submit_on(within(earliest - 10, ""), &flows).is_err());
    let second = world.submit_on(within(earliest, ""), &flows).unwrap();
    world.run(ms(2500));
    assert!(cct(&world, first) <= 1.5 && cct(&world, second) <= earliest as f64 / 1e3);
}

#[test]
fn a_coflow_waits_for_all_others_through_a_restart_and_fails_with_any() {
    let mut world = world(Policy::Fair, &[100.0; 4]);
    let short = world.submit(&[(0, 1, 1_150_000)]);
    let long = world.submit(&[(1, 0, 11_500_000)]);
    let endless = world.submit(&[(3, 2, ENDLESS)]);
    let waiting = world
        .submit_on(after(&[short, long]), &[(2, 3, 1_150_000)])
        .unwrap();
    let doomed = world
        .submit_on(after(&[endless, short]), &[(2, 3, 1)])
        .unwrap();
    let last = world.submit_on(after(&[doomed]), &[(2, 3, 1)]).unwrap();
    world.run(ms(500));
    world.restart_coordinator();
    assert_eq!(world.summary(waiting).sent.0, 0);
    world.run(ms(600));
    assert_near(cct(&world, waiting), 1.1, 0.02);

    let now = world.env.sim.now();
    world
        .cluster(|cluster| cluster.cancel(endless, now))
        .unwrap();
    let late = world.submit_on(after(&[endless]), &[(2, 3, 1)]).unwrap();
    world.run(ms(20));
    for id in [doomed, last, late] {
        let result = world.summary(id);
        assert_eq!((result.status, result.sent.0), (Status::Failed, 0));
        assert!(
            result
                .reason
                .ends_with("it waited for coflow 3, which was cancelled"),
            "{}",
            result.reason
        );
    }
}

#[test]
fn an_estimate_allows_for_the_coflows_ahead_and_for_those_that_end_first() {
    for (policy, expected) in [(Policy::Fifo, [1.8, 2.8]), (Policy::Fair, [2.8, 1.8])] {
        let mut world = world(policy, &[100.0; 3]);
        let ids = [
            world.submit(&[(0, 2, 23_000_000)]),
            world.submit(&[(1, 2, 11_500_000)]),
        ];
        world.run(ms(250));
        for (id, seconds) in ids.into_iter().zip(expected) {
            assert_near(world.ends_in(id), seconds, 0.04);
        }
    }
}

#[test]
fn informed_knows_a_job_by_its_last_run_even_after_a_restart() {
    let mut world = world(Policy::Informed, &[100.0; 3]);
    let run = |world: &World, name: &str, source, size| {
        let terms = Terms {
            hides_sizes: true,
            ..Terms::default()
        };
        world
            .submit_named(name, terms, &[(source, 2, size)])
            .unwrap()
    };
    run(&world, "large", 0, 6_000_000);
    run(&world, "small", 1, 3_000_000);
    for _ in 0..2 {
        world.run(ms(1000));
        run(&world, "large", 0, 6_000_000);
        let small = run(&world, "small", 1, 3_450_000);
        world.run(ms(1000));
        assert_near(cct(&world, small), 0.3, 0.07);
        world.restart_coordinator();
    }
}
