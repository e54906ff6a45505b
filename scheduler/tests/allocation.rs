//! What every policy must do with one set of active coflows.

use convoy_scheduler::*;
use proptest::{prelude::*, test_runner::RngSeed};

const MB: u64 = 1_000_000;

fn flow(source: u32, destination: u32, size: u64) -> Flow {
    let route = Route {
        source: HostId(source),
        destination: HostId(destination),
    };
    Flow {
        route,
        sent: Bytes(0),
        size: Some(Bytes(size)),
    }
}

fn history(flows: &[Flow]) -> History {
    let mut history = History::new(Timestamp::default());
    for flow in flows {
        history.flow_joined(flow.route);
    }
    history.observe(flows.iter().map(|flow| flow.sent).sum());
    history
}

fn allocate(settings: Settings, fabric: &Fabric, coflows: &[Vec<Flow>]) -> Allocation {
    allocate_on(settings, &fabric.into(), coflows)
}

fn allocate_on(settings: Settings, links: &Links, coflows: &[Vec<Flow>]) -> Allocation {
    let mut histories: Vec<_> = coflows.iter().map(|flows| history(flows)).collect();
    let mut active: Vec<_> = histories
        .iter_mut()
        .zip(coflows)
        .map(|(history, flows)| Active { history, flows })
        .collect();
    let mut scheduler = Scheduler::new(settings);
    let allocation = scheduler.allocate_links(links, &mut active);
    assert_eq!(
        scheduler.allocate_links(links, &mut active),
        allocation,
        "asked again"
    );
    allocation
}

fn under(policy: Policy) -> Settings {
    Settings {
        policy,
        ..Settings::default()
    }
}

#[track_caller]
fn assert_mbit(allocation: &Allocation, expected: &[f64]) {
    let rates: Vec<f64> = allocation.rates.iter().map(|rate| rate.as_mbit()).collect();
    let same = rates.len() == expected.len()
        && rates
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(same, "{rates:?}, expected {expected:?}");
}

fn queue_after(history: &mut History, hosts: usize) -> u8 {
    let fabric = Fabric::uniform(hosts, Rate::mbit(100.0));
    let mut scheduler = Scheduler::new(Settings::default());
    scheduler.allocate(
        Timestamp::default(),
        &fabric,
        &mut [Active {
            history,
            flows: &[],
        }],
    );
    history.queue()
}

#[test]
fn a_coflow_moves_down_a_queue_at_each_threshold_and_never_back() {
    let mut history = history(&[flow(0, 1, 0)]);
    for (sent, queue) in [
        (0, 0),
        (10 * MB - 1, 0),
        (10 * MB, 1),
        (100 * MB, 2),
        (0, 2),
        (u64::MAX, 9),
    ] {
        history.observe(Bytes(sent));
        assert_eq!(queue_after(&mut history, 4), queue, "after {sent} bytes");
    }
}

#[test]
fn late_flows_count_toward_occupancy_and_the_fair_queue_keeps_its_members() {
    let mut history = history(&[flow(0, 1, 0), flow(1, 2, 0), flow(2, 3, 0), flow(2, 4, 0)]);
    assert_eq!(
        queue_after(&mut history, 5),
        0,
        "7 of 10 ports is not above 0.7"
    );
    history.flow_joined(flow(3, 4, 0).route);
    assert_eq!(queue_after(&mut history, 5), 9);
    assert_eq!(queue_after(&mut history, 100), 9);
}

#[test]
fn absent_hosts_do_not_dilute_occupancy() {
    let mut fabric = Fabric::uniform(2, Rate::mbit(100.0));
    fabric.uplinks.resize(50, Rate(0.0));
    let coflows = [vec![flow(0, 1, MB), flow(1, 0, MB)], vec![flow(0, 1, MB)]];
    assert_eq!(
        allocate(Settings::default(), &fabric, &coflows).order,
        [1, 0]
    );
}

#[test]
fn the_fair_queue_gets_alpha_under_pressure_and_the_whole_link_alone() {
    let fabric = Fabric::uniform(2, Rate::mbit(100.0));
    let coflows = [vec![flow(0, 1, MB), flow(1, 0, MB)], vec![flow(0, 1, MB)]];
    for fair_queue in [FairQueue::NcDrf, FairQueue::PsP, FairQueue::Fair] {
        let settings = Settings {
            fair_queue,
            ..Settings::default()
        };
        assert_mbit(
            &allocate(settings.clone(), &fabric, &coflows),
            &[30.0, 100.0, 70.0],
        );
        assert_mbit(&allocate(settings, &fabric, &coflows[..1]), &[100.0, 100.0]);
    }
}

#[test]
fn automatic_alpha_favours_whichever_side_has_sent_less() {
    let settings = Settings {
        alpha: Alpha::Auto,
        ..Settings::default()
    };
    for (wide, narrow, expected) in [
        (0, 0, 0.5),
        (0, 90 * MB, 0.75),
        (90 * MB, 0, 0.25),
        (0, 90_000 * MB, 0.9),
    ] {
        let after = |sent| Flow {
            sent: Bytes(sent),
            ..flow(0, 1, 0)
        };
        let coflows = [vec![after(wide), flow(1, 0, 0)], vec![after(narrow)]];
        let allocation = allocate(
            settings.clone(),
            &Fabric::uniform(2, Rate::mbit(1.0)),
            &coflows,
        );
        assert!((allocation.alpha - expected).abs() < 1e-9, "{allocation:?}");
        assert_mbit(&allocation, &[expected, 1.0, 1.0 - expected]);
    }
}

#[test]
fn seven_senders_share_a_slower_receiver() {
    let mut fabric = Fabric::uniform(8, Rate::mbit(1000.0));
    fabric.downlinks[7] = Rate::mbit(70.0);
    let coflows = [(0..7).map(|source| flow(source, 7, MB)).collect()];
    for &policy in Policy::ALL {
        assert_mbit(&allocate(under(policy), &fabric, &coflows), &[10.0; 7]);
    }
}

#[test]
fn an_empty_flow_and_a_full_port_do_not_stop_the_rest_of_a_coflow() {
    let fabric = Fabric::uniform(6, Rate::mbit(100.0));
    let coflows = [
        vec![flow(0, 1, MB)],
        vec![flow(0, 2, 10 * MB), flow(3, 4, 0)],
    ];
    for &policy in Policy::ALL {
        let rates = allocate(under(policy), &fabric, &coflows).rates;
        assert!(
            rates[0].as_mbit() + rates[1].as_mbit() < 100.000_001,
            "{policy}: {rates:?}"
        );
        assert!(rates[2].0 > 0.0, "{policy}: {rates:?}");
    }
}

#[test]
fn nc_drf_gives_each_flow_of_the_papers_example_a_third() {
    let coflows = [
        vec![flow(0, 0, 10), flow(1, 0, 5)],
        vec![flow(0, 0, 5), flow(0, 1, 10)],
    ];
    let allocation = allocate(
        under(Policy::NcDrf),
        &Fabric::uniform(2, Rate::mbit(3.0)),
        &coflows,
    );
    assert_mbit(&allocation, &[1.0; 4]);
}

#[test]
fn forecast_ranks_by_the_lengths_of_finished_pilots() {
    let shuffle: Vec<Flow> = (0..16).map(|nth| flow(nth % 4, 4 + nth / 4, 0)).collect();
    let (pilots, others): (Vec<Flow>, Vec<Flow>) = shuffle
        .iter()
        .partition(|flow| flow.route.source.0 + 4 == flow.route.destination.0);
    let [mut long, mut short] = [100 * MB, 10 * MB].map(|length| {
        let mut history = history(&shuffle);
        for pilot in &pilots {
            history.flow_finished(pilot.route, Bytes(length));
        }
        history
    });
    let mut active = [&mut long, &mut short].map(|history| Active {
        history,
        flows: &others,
    });
    let fabric = Fabric::uniform(8, Rate::mbit(100.0));
    let allocation = Scheduler::new(under(Policy::Forecast)).allocate(
        Timestamp::default(),
        &fabric,
        &mut active,
    );
    assert_eq!(allocation.order, [1, 0]);
}

#[test]
fn forecast_follows_a_coflow_that_grows_after_its_first_flow_ended() {
    let mut growing = history(&[flow(0, 1, 0)]);
    growing.flow_finished(flow(0, 1, 0).route, Bytes(1000));
    let late: Vec<Flow> = (0..3)
        .map(|source| Flow {
            sent: Bytes(200 * MB),
            ..flow(source, 1, 0)
        })
        .collect();
    for flow in &late {
        growing.flow_joined(flow.route);
    }
    growing.observe(Bytes(600 * MB));
    let fresh = [flow(0, 1, 0)];
    let mut active = [
        Active {
            history: &mut growing,
            flows: &late,
        },
        Active {
            history: &mut history(&fresh),
            flows: &fresh,
        },
    ];
    let fabric = Fabric::uniform(3, Rate::mbit(100.0));
    let allocation = Scheduler::new(under(Policy::Forecast)).allocate(
        Timestamp::default(),
        &fabric,
        &mut active,
    );
    assert_eq!(allocation.order, [1, 0]);
    assert_mbit(&allocation, &[2.5 / 3.0, 2.5 / 3.0, 2.5 / 3.0, 97.5]);
}

#[test]
fn settings_out_of_range_are_named() {
    let base = Settings::default;
    for (settings, named) in [
        (
            Settings {
                alpha: Alpha::Fixed(f64::NAN),
                ..base()
            },
            "alpha",
        ),
        (
            Settings {
                beta: 1.5,
                ..base()
            },
            "beta",
        ),
        (
            Settings {
                queues: 0,
                ..base()
            },
            "queues",
        ),
        (
            Settings {
                first_threshold: Bytes(0),
                ..base()
            },
            "first threshold",
        ),
        (
            Settings {
                threshold_factor: 1.0,
                ..base()
            },
            "factor",
        ),
    ] {
        assert!(
            settings.validate().unwrap_err().to_string().contains(named),
            "{named}"
        );
    }
    assert_eq!(base().validate(), Ok(()));
    assert_eq!("NC-DRF".parse(), Ok(Policy::NcDrf));
    assert!(
        "best"
            .parse::<Policy>()
            .unwrap_err()
            .to_string()
            .contains("ostb, forecast")
    );
}

const HOSTS: usize = 6;

fn fabrics() -> impl Strategy<Value = Fabric> {
    let link = prop_oneof![1 => Just(0.0), 6 => Just(125e6), 4 => 1e3..1e10].prop_map(Rate);
    let links = prop::collection::vec(link, HOSTS);
    (links.clone(), links).prop_map(|(uplinks, downlinks)| Fabric { uplinks, downlinks })
}

/// A fabric, perhaps with racks.
#[derive(Debug, Clone)]
struct Network {
    fabric: Fabric,
    rack_of: Vec<Option<usize>>,
    uplinks: Vec<Rate>,
}

impl Network {
    fn links(&self) -> Links {
        let flat = Links::from(&self.fabric);
        let rack_of = |host| self.rack_of(host);
        let topology = Topology::new(HOSTS, self.uplinks.len(), rack_of);
        Links::new(topology, |owner, port| match owner {
            Owner::Host(_) => flat[port],
            Owner::Rack(rack) => self.uplinks[rack],
        })
    }

    fn rack_of(&self, host: HostId) -> Option<usize> {
        let rack = *self.rack_of.get(host.0 as usize)?;
        rack.filter(|&rack| rack < self.uplinks.len())
    }
}

fn networks() -> impl Strategy<Value = Network> {
    let racks = prop::collection::vec(prop::option::weighted(0.9, 0..3_usize), HOSTS);
    let uplink = prop_oneof![Just(125e6), 1e3..1e9].prop_map(Rate);
    let uplinks = prop::collection::vec(uplink, 0..4);
    (fabrics(), racks, uplinks).prop_map(|(fabric, rack_of, uplinks)| Network {
        fabric,
        rack_of,
        uplinks,
    })
}

/// Some flows name a host beyond the fabric.
fn coflows() -> impl Strategy<Value = Vec<Vec<Flow>>> {
    let bytes = || {
        prop_oneof![4 => Just(0), 4 => Just(MB), 8 => 0..500 * MB, 1 => any::<u64>()]
            .prop_map(Bytes)
    };
    let flows = (
        0..=HOSTS as u32,
        0..HOSTS as u32,
        bytes(),
        prop::option::of(bytes()),
    )
        .prop_map(|(source, destination, sent, size)| Flow {
            sent,
            size,
            ..flow(source, destination, 0)
        });
    prop::collection::vec(prop::collection::vec(flows, 0..14), 0..7)
}

fn settings() -> impl Strategy<Value = Settings> {
    let alpha = prop_oneof![
        Just(Alpha::Auto),
        Just(Alpha::Fixed(0.0)),
        (0.0..=1.0).prop_map(Alpha::Fixed)
    ];
    let rules = prop::sample::select(&[FairQueue::NcDrf, FairQueue::PsP, FairQueue::Fair][..]);
    (alpha, 0.0..=1.0, rules, 1..12_u8).prop_map(|(alpha, beta, fair_queue, queues)| Settings {
        alpha,
        beta,
        fair_queue,
        queues,
        ..Settings::default()
    })
}

/// For each of a route's ports: the capacity, and the rates of all flows there.
fn ports_of(
    network: &Network,
    flows: &[Flow],
    rates: &[Rate],
    route: Route,
) -> Vec<(f64, Vec<f64>)> {
    let rates_where = |crosses: &dyn Fn(Route) -> bool| {
        let sharing = flows
            .iter()
            .zip(rates)
            .filter(|(flow, _)| crosses(flow.route));
        sharing.map(|(_, rate)| rate.0).collect()
    };
    let is_between_racks =
        |route: Route| network.rack_of(route.source) != network.rack_of(route.destination);
    let source: fn(Route) -> HostId = |route| route.source;
    let destination: fn(Route) -> HostId = |route| route.destination;

    let mut ports = Vec::new();
    for (links, end) in [
        (&network.fabric.uplinks, source),
        (&network.fabric.downlinks, destination),
    ] {
        let capacity = links.get(end(route).0 as usize).map_or(0.0, |link| link.0);
        ports.push((capacity, rates_where(&|other| end(other) == end(route))));
        if let Some(rack) = network
            .rack_of(end(route))
            .filter(|_| is_between_racks(route))
        {
            let crosses =
                |other| is_between_racks(other) && network.rack_of(end(other)) == Some(rack);
            ports.push((network.uplinks[rack].0, rates_where(&crosses)));
        }
    }
    ports
}

fn is_full((capacity, rates): &(f64, Vec<f64>)) -> bool {
    rates.iter().sum::<f64>() >= capacity * (1.0 - 1e-6)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_port_is_over_capacity_and_no_flow_has_room(
        network in networks(),
        coflows in coflows(),
        settings in settings(),
    ) {
        let flows = coflows.concat();
        for &policy in Policy::ALL {
            let Allocation {
                rates, mut order, ..
            } = allocate_on(
                Settings {
                    policy,
                    ..settings.clone()
                },
                &network.links(),
                &coflows,
            );
            order.sort_unstable();
            prop_assert_eq!(order, Vec::from_iter(0..coflows.len()));
            prop_assert_eq!(rates.len(), flows.len());
            for (flow, rate) in flows.iter().zip(&rates) {
                let ports = ports_of(&network, &flows, &rates, flow.route);
                prop_assert!(rate.0 >= 0.0, "{policy}: {rate:?}");
                for (capacity, rates) in &ports {
                    prop_assert!(
                        rates.iter().sum::<f64>() <= capacity * (1.0 + 1e-9),
                        "{policy} overfills"
                    );
                }
                prop_assert!(
                    policy == Policy::Drf || ports.iter().any(is_full),
                    "{policy} leaves room"
                );
                let never_starves =
                    [Policy::Forecast, Policy::Drf, Policy::NcDrf].contains(&policy);
                if never_starves && ports.iter().all(|(capacity, _)| *capacity > 0.0) {
                    prop_assert!(rate.0 > 0.0, "{policy} starves a flow");
                }
            }
        }
    }

    #[test]
    fn under_fair_each_flow_is_the_fastest_on_some_full_port(
        network in networks(),
        coflows in coflows(),
    ) {
        let flows = coflows.concat();
        let rates = allocate_on(under(Policy::Fair), &network.links(), &coflows).rates;
        for (flow, rate) in flows.iter().zip(&rates) {
            let ports = ports_of(&network, &flows, &rates, flow.route);
            prop_assert!(
                ports.iter().any(|port| is_full(port)
                    && port.1.iter().all(|&other| other <= rate.0 * (1.0 + 1e-6)))
            );
        }
    }

    #[test]
    fn sizes_change_nothing_for_a_size_blind_policy(fabric in fabrics(), coflows in coflows()) {
        let hidden: Vec<Vec<Flow>> = coflows
            .iter()
            .map(|flows| {
                flows
                    .iter()
                    .map(|&flow| Flow { size: None, ..flow })
                    .collect()
            })
            .collect();
        for &policy in Policy::ALL.iter().filter(|policy| !policy.sees_sizes()) {
            prop_assert_eq!(
                allocate(under(policy), &fabric, &coflows),
                allocate(under(policy), &fabric, &hidden)
            );
        }
    }
}
