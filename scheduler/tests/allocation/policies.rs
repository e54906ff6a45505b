//! What each policy does in particular.

use convoy_scheduler::*;

use crate::support::*;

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
