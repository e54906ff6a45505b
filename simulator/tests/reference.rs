//! The public traces, against an independent simulator and the OSTB paper.
#![allow(clippy::unwrap_used)]

use std::{env, fs::File, path::PathBuf, time::Duration};

use convoy_scheduler::Policy;
use convoy_simulator::{Simulation, Summary, Trace};
use convoy_table::Table;

const FACEBOOK: &str = "FB2010-1Hr-150-0";

fn data(folder: &str, file: String) -> PathBuf {
    PathBuf::from(env::var_os("CONVOY_REFERENCE_DATA").expect("CONVOY_REFERENCE_DATA is not set"))
        .join(folder)
        .join(file)
}

fn trace(name: &str) -> Trace {
    Trace::read(&data("traces", format!("{name}.txt"))).unwrap()
}

fn reference_mean(name: &str, column: &str) -> f64 {
    let mut table = Table::open(
        File::open(data("reference", format!("{name}.csv"))).unwrap(),
        &[column],
    )
    .unwrap();
    let times: Vec<f64> =
        std::iter::from_fn(|| Some(table.next_row().unwrap()?.number(0).unwrap())).collect();
    times.iter().sum::<f64>() / times.len() as f64
}

/// Checks every policy's mean, and returns the summaries of `ostb` and `forecast`.
fn compare(name: &str) -> [Summary; 2] {
    let policies: Vec<_> = Policy::ALL
        .iter()
        .copied()
        .filter(|&policy| policy != Policy::Tcp)
        .collect();
    let simulation = Simulation {
        sync: Duration::ZERO,
        ..Simulation::default()
    };
    let summaries = simulation.run(&trace(name), &policies).unwrap().summaries();
    let of = |policy| {
        summaries
            .iter()
            .find(|summary| summary.policy == policy)
            .unwrap()
    };
    for policy in policies {
        let (column, allowed) = match policy {
            Policy::Forecast => ("forecast", 0.0..1.0),
            Policy::ForecastMean => ("forecast", 0.97..1.03),
            Policy::Informed => ("sebf", 0.97..1.03),
            Policy::Sincronia => ("sincronia", 0.94..1.06),
            _ => (policy.name(), 0.97..1.03),
        };
        let ratio = of(policy).mean_ms.unwrap() / reference_mean(name, column);
        assert!(
            allowed.contains(&ratio),
            "{policy} on {name} is {ratio} of the reference"
        );
    }
    let [with, without] =
        [Policy::Forecast, Policy::ForecastMean].map(|policy| of(policy).normalized.unwrap().max);
    assert!(
        with <= f64::max(1.5, 1.2 * without),
        "{name}: worst normalized CCT {with} against {without}"
    );
    [of(Policy::Ostb).clone(), of(Policy::Forecast).clone()]
}

#[test]
#[ignore = "needs the traces and results in CONVOY_REFERENCE_DATA"]
fn the_sincronia_traces_match_the_reference() {
    for name in [
        "50-0.9-FB-UPWS",
        "200-0.9-FB-UPWS",
        "526-0.3-FB-UPWS-CHUNKS",
    ] {
        compare(name);
    }
}

#[test]
#[ignore = "needs the traces and results in CONVOY_REFERENCE_DATA, and a release build"]
fn the_facebook_trace_matches_the_reference_and_betters_the_paper() {
    let [ostb, forecast] = compare(FACEBOOK);
    let ratios = ostb.normalized.unwrap();
    assert!(
        ratios.mean <= 0.68 && ratios.p95 <= 1.31 && ratios.max <= 9.54 && ratios.late <= 0.112,
        "{ratios:?}"
    );
    let ratios = forecast.normalized.unwrap();
    assert!(
        forecast.mean_ms.unwrap() <= 24_500.0 && ratios.max <= 1.5 && ratios.late <= 0.02,
        "{forecast:?}"
    );
}

#[test]
#[ignore = "needs the traces in CONVOY_REFERENCE_DATA"]
fn the_facebook_trace_has_the_papers_bins() {
    let info = trace(FACEBOOK).info(Simulation::default().link, 0.7);
    let bins = info.bins.map(|bin| {
        (
            bin.coflows,
            (1e4 * bin.bytes.0 as f64 / info.bytes.0 as f64).round() / 100.0,
        )
    });
    assert_eq!(bins, [(315, 0.01), (84, 0.11), (63, 0.88), (64, 99.0)]);
    assert_eq!(
        (info.flows, info.bytes.0, info.over_half, info.over_beta),
        (706_397, 35_533_534_000_000, 44, 30)
    );
}

#[test]
#[ignore = "needs the traces in CONVOY_REFERENCE_DATA, and a release build"]
fn on_the_facebook_trace_admission_meets_more_deadlines_than_sebf_over_eight_draws() {
    let simulation = Simulation::default();
    let deadlines = |trace: &Trace, policy| {
        let summaries = simulation.run(trace, &[policy]).unwrap().summaries();
        summaries[0].deadlines.unwrap()
    };
    let [mut with, mut without] = [0; 2];
    for seed in 1..=8 {
        let mut trace = trace(FACEBOOK);
        trace
            .draw_deadlines(1.0..=5.0, simulation.link, seed)
            .unwrap();
        let admitted = deadlines(&trace, Policy::Informed);
        assert_eq!(admitted.met + admitted.refused, admitted.asked);
        with += admitted.met;
        trace.skip_admission();
        without += deadlines(&trace, Policy::Sebf).met;
    }
    assert!(with > without, "{with} against {without}");
}
