//! Completion times that can be worked out by hand, and bounds that hold for any trace.

use std::time::Duration;

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Simulation, Trace, Workload};
use proptest::{prelude::*, test_runner::RngSeed};

fn parse(text: &str) -> Trace {
    Trace::parse("t", text.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
}

fn with_sync(ms: u64) -> Simulation {
    Simulation {
        sync: Duration::from_millis(ms),
        ..Simulation::default()
    }
}

fn times(simulation: &Simulation, trace: &Trace, policy: Policy) -> Vec<f64> {
    simulation
        .completion_times(trace, policy)
        .unwrap_or_else(|error| panic!("{error}"))
}

fn simulated() -> impl Iterator<Item = Policy> {
    Policy::ALL
        .iter()
        .copied()
        .filter(|&policy| policy != Policy::Tcp)
}

fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

#[test]
fn the_papers_two_coflows_end_when_it_says() {
    let trace = parse("2 2\n1 0 2 2 1 0 0 1.25 1 0 0.625\n2 0 2 1 2 0 0 0.625 0 1 1.25\n");
    for (policy, expected) in [
        (Policy::Drf, [25.0, 25.0]),
        (Policy::Fifo, [15.0, 25.0]),
        (Policy::NcDrf, [25.0, 25.0]),
    ] {
        assert_eq!(times(&with_sync(0), &trace, policy), expected, "{policy}");
    }
}

#[test]
fn a_coflow_alone_takes_its_bottleneck_time() {
    let trace = parse(
        "3 4\nempty 0 1 0 1 1:0\nlocal 0 1 2 1 2:1\nmixed 100 1 0 2 1:0 2:10\nunix 1700000000000 2 0 1 1 2:3\n",
    );
    for policy in simulated() {
        for sync in [0, 10] {
            assert_eq!(
                times(&with_sync(sync), &trace, policy),
                [0.0, 8.0, 80.0, 24.0],
                "{policy}"
            );
        }
    }
}

#[test]
fn a_demotion_waits_for_the_next_sync() {
    // The first coflow passes 10 MB at 80 ms, and then yields to the second, which needs 8 ms.
    let trace = parse("4 2\n1 0 1 0 1 1:50\n2 0 1 0 1 1:1\n");
    for (sync, expected) in [(0, 88.0), (10, 88.0), (30, 98.0), (250, 258.0)] {
        assert_eq!(
            times(&with_sync(sync), &trace, Policy::Aalo),
            [408.0, expected],
            "sync {sync} ms"
        );
    }
}

#[test]
fn batching_moves_the_mean_by_under_two_percent() {
    let trace = Workload {
        hosts: 24,
        coflows: 60,
        ..Workload::default()
    }
    .generate()
    .unwrap();
    let [batched, exact] = [
        with_sync(0),
        Simulation {
            batch: 0.0,
            ..with_sync(0)
        },
    ]
    .map(|simulation| mean(&times(&simulation, &trace, Policy::Ostb)));
    assert!(
        batched != exact && (batched / exact - 1.0).abs() < 0.02,
        "{batched} against {exact}"
    );
}

#[test]
fn pilots_pay_on_skewed_and_heavy_traces() {
    let mut gains = Vec::new();
    for (seed, (load, skew)) in
        (1..).zip([(0.5, 0.0), (1.2, 0.0), (0.5, 1.0), (1.2, 1.0), (0.9, 2.0)])
    {
        let trace = Workload {
            hosts: 12,
            coflows: 100,
            load,
            skew,
            seed,
            ..Workload::default()
        }
        .generate()
        .unwrap();
        let summaries = with_sync(0)
            .run(&trace, &[Policy::Forecast, Policy::ForecastMean])
            .unwrap()
            .summaries();
        let [with, without] = [0, 1].map(|at| {
            (
                summaries[at].mean_ms.unwrap(),
                summaries[at].normalized.unwrap().max,
            )
        });
        assert!(
            with.0 <= 1.03 * without.0,
            "seed {seed}: {with:?} against {without:?}"
        );
        assert!(
            with.1 <= f64::max(1.5, 1.2 * without.1),
            "seed {seed}: {with:?} against {without:?}"
        );
        gains.push(with.0 / without.0);
    }
    assert!(mean(&gains) < 0.98, "{gains:?}");
}

fn traces() -> impl Strategy<Value = Trace> {
    let size = prop_oneof![Just(0.0), Just(1e-6), Just(1.0), 0.0..300.0, Just(1e9)];
    let flows = prop::collection::vec((0..4, 0..4, size), 1..6);
    prop::collection::vec(
        (prop_oneof![Just(0.0), 0.0..900.0, Just(1e12)], flows),
        1..6,
    )
    .prop_map(|coflows| {
        let rows = coflows.iter().enumerate().map(|(id, (arrival, flows))| {
            let fields: String = flows
                .iter()
                .map(|(from, to, size)| format!(" {from} {to} {size}"))
                .collect();
            format!("{id} {arrival} {} 0 0{fields}\n", flows.len())
        });
        parse(&format!(
            "4 {}\n{}",
            coflows.len(),
            rows.collect::<String>()
        ))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_coflow_takes_at_least_its_time_alone_and_at_most_everyones(
        trace in traces(),
        sync in prop::sample::select(vec![0, 1, 10_000_000, u64::MAX]),
        link in prop::sample::select(vec![1.0, 125e6, 1e15]),
    ) {
        let simulation = Simulation {
            link: Rate(link),
            sync: Duration::from_nanos(sync),
            ..Simulation::default()
        };
        let alone: Vec<f64> = trace
            .coflows()
            .iter()
            .map(|coflow| 1e3 * coflow.seconds_alone(Rate(link)))
            .collect();
        let one_by_one = 1e3 * trace.bytes().0 as f64 / link;
        for policy in simulated() {
            let ccts = times(&simulation, &trace, policy);
            prop_assert_eq!(&ccts, &times(&simulation, &trace, policy));
            for (&cct, alone) in ccts.iter().zip(&alone) {
                prop_assert!(
                    cct >= alone * 0.998 - 1e-5 && cct <= one_by_one * 1.002 + 1e-5,
                    "{policy}: {cct}, alone {alone}"
                );
            }
        }
    }
}

/// Two jobs that each send 10 MB over one link every second. The second begins 30 ms later.
fn periodic(id: impl Fn(u32, &str) -> String) -> Trace {
    let mut text = String::from("coflow,arrival_ms,source,destination,bytes\n");
    for round in 0..4 {
        for (job, offset) in [("a", 0), ("b", 30)] {
            let arrival = round * 1000 + offset;
            text += &format!("{},{arrival},w1,w2,10000000\n", id(round, job));
        }
    }
    parse(&text)
}

#[test]
fn under_forecast_bursts_that_repeat_take_turns() {
    let programs = periodic(|round, job| format!("{round}@{job}"));
    let strangers = periodic(|round, job| format!("{round}{job}"));
    let known = times(&with_sync(10), &programs, Policy::Forecast);
    let unknown = times(&with_sync(10), &strangers, Policy::Forecast);
    assert_eq!(known[..4], unknown[..4], "one burst foretells nothing");
    // 10 MB take 80 ms. For the last 50 of them, the waiting job has half of the levelled 5%.
    let first = 30.0 + 50.0 / 0.975;
    for (time, expected) in known[4..].iter().zip([first, 130.0, first, 130.0]) {
        assert!((time - expected).abs() < 1e-3, "{known:?}");
    }
    assert!(mean(&unknown[4..]) > mean(&known[4..]), "{unknown:?}");
}

#[test]
fn a_coflow_alone_takes_the_time_of_the_uplink_that_it_fills() {
    // Hosts 0 to 2 are in one rack, and 3 and 4 in another, whose uplink is half a link.
    let mut trace = parse("5 1\n1 0 3 0 1 2 1 3:15\n");
    trace.split_into_racks(2, 4.0).unwrap();
    for policy in simulated() {
        assert_eq!(times(&with_sync(0), &trace, policy), [240.0], "{policy}");
    }
}
