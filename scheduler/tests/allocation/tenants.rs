//! Tenants, priorities, limits and reservations, under every policy.

use convoy_scheduler::*;
use proptest::prelude::*;

use crate::{generate::*, support::*};

const TENANTS: usize = 3;
const ROUNDING: f64 = 1e-6;

fn weighing(weights: &[f64], coflows: Vec<Standing>) -> Division {
    let share = |&weight| Share { weight, cap: None };
    Division {
        tenants: weights.iter().map(share).collect(),
        coflows,
        held: Vec::new(),
    }
}

fn of(tenant: usize) -> Standing {
    Standing {
        tenant,
        ..Standing::default()
    }
}

/// Checks the rates that every policy gives to flows that are a coflow each, on 100 Mbit/s links.
#[track_caller]
fn assert_under_every_policy(division: &Division, routes: &[(u32, u32)], expected: &[f64]) {
    let links = Links::from(&Fabric::uniform(6, Rate::mbit(100.0)));
    let coflow = |&(source, destination): &(u32, u32)| vec![flow(source, destination, MB)];
    let coflows: Vec<_> = routes.iter().map(coflow).collect();
    for &policy in Policy::ALL {
        assert_mbit(
            &allocate_on(under(policy), &links, division, &coflows),
            expected,
        );
    }
}

#[test]
fn a_tenant_gets_its_weight_against_one_with_a_hundred_times_the_coflows() {
    let links = Links::from(&Fabric::uniform(3, Rate::mbit(100.0)));
    let mut coflows = vec![vec![flow(1, 2, MB)]; 100];
    coflows.push(vec![flow(0, 2, 1000 * MB)]);
    let division = weighing(&[1.0, 3.0, 50.0], [vec![of(0); 100], vec![of(1)]].concat());
    for &policy in Policy::ALL {
        let rates = allocate_on(under(policy), &links, &division, &coflows).rates;
        let others: f64 = rates[..100].iter().map(|rate| rate.as_mbit()).sum();
        let shares = [rates[100].as_mbit(), others].map(|mbit| (mbit * 1e3).round() / 1e3);
        assert_eq!(shares, [75.0, 25.0], "{policy}");
    }
}

#[test]
fn what_one_tenant_cannot_use_is_lent_by_weight() {
    let mut division = weighing(&[6.0, 3.0, 1.0], vec![of(0), of(1), of(2)]);
    division.tenants[0].cap = Some(Rate::mbit(20.0));
    assert_under_every_policy(&division, &[(0, 3), (1, 3), (2, 3)], &[20.0, 60.0, 20.0]);
    assert_under_every_policy(&division, &[(0, 3), (1, 4), (2, 5)], &[20.0, 100.0, 100.0]);
}

#[test]
fn a_limit_leaves_the_rest_to_its_own_tenant() {
    let limited = Standing {
        limit: Some(Rate::mbit(10.0)),
        priority: Priority::High,
        ..of(0)
    };
    let division = weighing(&[1.0, 1.0], vec![limited, of(0), of(1)]);
    assert_under_every_policy(&division, &[(0, 3), (1, 3), (2, 3)], &[10.0, 40.0, 50.0]);
}

#[test]
fn priorities_rank_coflows_within_a_tenant_and_background_keeps_moving() {
    let ranked = [Priority::Background, Priority::Normal, Priority::High]
        .map(|priority| Standing { priority, ..of(0) });
    let division = weighing(&[1.0, 1.0], [&ranked[..], &[of(1)]].concat());
    assert_under_every_policy(
        &division,
        &[(0, 4), (1, 4), (2, 4), (3, 4)],
        &[1.0, 0.0, 49.0, 50.0],
    );
    assert_under_every_policy(
        &division,
        &[(0, 1), (2, 3), (2, 4), (3, 5)],
        &[100.0, 0.0, 100.0, 100.0],
    );
}

#[test]
fn what_the_caller_has_granted_counts_toward_a_tenants_share() {
    let mut division = weighing(&[1.0, 1.0], vec![of(0), of(1)]);
    let route = flow(0, 2, 0).route;
    // The links are what is left, so the downlink has 140 Mbit/s in all.
    division.held.push(Held {
        coflow: 0,
        route,
        rate: Rate::mbit(40.0),
    });
    assert_under_every_policy(&division, &[(0, 2), (1, 2)], &[30.0, 70.0]);
}

#[test]
fn a_reservation_goes_before_later_weights_but_not_beyond_its_guarantee() {
    for (pace, expected) in [(7.5, [60.0, 40.0]), (f64::INFINITY, [80.0, 20.0])] {
        let guarantee = Guarantee {
            part: 0.8,
            cap: None,
        };
        let reservation = Some(Reservation {
            deadline: 1.0,
            guarantee,
            pace,
            planned_left: MB as f64,
        });
        let division = weighing(
            &[1.0, 99.0],
            vec![
                Standing {
                    reservation,
                    ..of(0)
                },
                of(1),
            ],
        );
        assert_under_every_policy(&division, &[(0, 2), (1, 2)], &expected);
    }
}

fn ceilings() -> impl Strategy<Value = Option<Rate>> {
    prop::option::weighted(0.25, (1e3..2e8).prop_map(Rate))
}

/// With a standing for as many coflows as there can be.
fn divisions() -> impl Strategy<Value = Division> {
    let weight = prop_oneof![Just(1.0), 0.001..1000.0];
    let share = (weight, ceilings()).prop_map(|(weight, cap)| Share { weight, cap });
    let priority =
        prop::sample::select(&[Priority::High, Priority::Normal, Priority::Background][..]);
    let standing =
        (0..TENANTS, priority, ceilings()).prop_map(|(tenant, priority, limit)| Standing {
            tenant,
            priority,
            limit,
            reservation: None,
        });
    let parts = (
        prop::collection::vec(share, TENANTS),
        prop::collection::vec(standing, 7),
    );
    parts.prop_map(|(tenants, coflows)| Division {
        tenants,
        coflows,
        held: Vec::new(),
    })
}

/// One port of a flow, and what is granted there.
struct Usage {
    capacity: f64,
    by_all: f64,
    by_tenant: f64,
    by_coflow: f64,
    /// Of the tenants that have a flow there.
    weights: f64,
}

/// For each flow, its coflow and each of its ports.
fn usages(
    network: &Network,
    division: &Division,
    coflows: &[Vec<Flow>],
    rates: &[Rate],
) -> Vec<(usize, Vec<Usage>)> {
    let flows = coflows.concat();
    let owners = Vec::from_iter(
        (0..)
            .zip(coflows)
            .flat_map(|(index, flows)| vec![index; flows.len()]),
    );
    let tenant_of = |coflow: usize| division.coflows[coflow].tenant;
    // `ports_of` lists what it is given for each flow on a port, so it is given their indexes.
    let indexes = Vec::from_iter((0..flows.len()).map(|index| Rate(index as f64)));
    let usage = |coflow: usize, (capacity, sharing): (f64, Vec<f64>)| {
        let sharing = || {
            sharing
                .iter()
                .map(|&index| (owners[index as usize], rates[index as usize].0))
        };
        let sum = |counts: &dyn Fn(usize) -> bool| {
            sharing()
                .filter(|&(other, _)| counts(other))
                .map(|(_, rate)| rate)
                .sum()
        };
        let present =
            (0..TENANTS).filter(|&tenant| sharing().any(|(other, _)| tenant_of(other) == tenant));
        Usage {
            capacity,
            by_all: sum(&|_| true),
            by_tenant: sum(&|other| tenant_of(other) == tenant_of(coflow)),
            by_coflow: sum(&|other| other == coflow),
            weights: present.map(|tenant| division.tenants[tenant].weight).sum(),
        }
    };
    let of_flow = |(flow, &coflow): (&Flow, &usize)| {
        let ports = ports_of(network, &flows, &indexes, flow.route).into_iter();
        (coflow, ports.map(|port| usage(coflow, port)).collect())
    };
    flows.iter().zip(&owners).map(of_flow).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_flow_is_held_by_a_ceiling_or_by_a_full_port_and_its_tenant_has_its_share(
        network in networks(),
        coflows in coflows(),
        settings in settings(),
        mut division in divisions(),
    ) {
        division.coflows.truncate(coflows.len());
        for &policy in Policy::ALL {
            let settings = Settings { policy, ..settings.clone() };
            let mut allocation = allocate_on(settings, &network.links(), &division, &coflows);
            allocation.order.sort_unstable();
            prop_assert_eq!(allocation.order, Vec::from_iter(0..coflows.len()));
            prop_assert!(allocation.rates.iter().all(|rate| rate.0 >= 0.0), "{policy}");

            for (coflow, ports) in usages(&network, &division, &coflows, &allocation.rates) {
                let standing = division.coflows[coflow];
                let share = division.tenants[standing.tenant];
                let [cap, limit] = [share.cap, standing.limit]
                    .map(|ceiling| ceiling.map_or(f64::INFINITY, |rate| rate.0));
                let mut is_held = false;
                let mut has_share = false;
                for port in ports {
                    let slack = ROUNDING * port.capacity;
                    prop_assert!(port.by_all <= port.capacity + slack, "{policy} overfills");
                    prop_assert!(port.by_tenant <= cap + slack, "{policy} passes a cap");
                    prop_assert!(port.by_coflow <= limit + slack, "{policy} passes a limit");
                    let is_capped = port.by_tenant >= cap - slack || port.by_coflow >= limit - slack;
                    let owed = port.capacity * share.weight / port.weights;
                    is_held |= is_capped || port.by_all >= port.capacity - slack;
                    has_share |= is_capped || port.by_tenant >= owed - slack;
                }
                prop_assert!(policy == Policy::Drf || is_held, "{policy} leaves room");
                prop_assert!(policy == Policy::Drf || has_share, "{policy} shorts a tenant");
            }
        }
    }
}
