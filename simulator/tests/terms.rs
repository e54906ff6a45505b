//! Tenants, deadlines, dependencies and declared sizes in traces, and the lower bound.
#![allow(clippy::unwrap_used)]

use std::fmt::Write;

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Format, Results, Simulation, Status, Trace, Workload};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HEADER: &str =
    "coflow,arrival_ms,source,destination,bytes,tenant,deadline_ms,after,priority,limit";
/// A megabyte takes 10 ms.
const LINK: Rate = Rate(1e8);

fn parse(rows: &str) -> Result<Trace, String> {
    let text = format!(
        "{HEADER}\n{}",
        rows.replace("MB,", "000000,").replace(" / ", "\n")
    );
    Trace::parse("t", text.as_bytes()).map_err(|error| error.to_string())
}

fn run(trace: &Trace, policy: Policy) -> Results {
    let simulation = Simulation {
        link: LINK,
        ..Simulation::default()
    };
    simulation.run(trace, &[policy]).unwrap()
}

/// In whole ms, and nothing for one that did not complete.
fn times(trace: &Trace, policy: Policy) -> Vec<Option<u64>> {
    let rows = run(trace, policy).rows.into_iter();
    rows.map(|row| Some(row.cct_ms?.round() as u64)).collect()
}

fn pacing_policies() -> impl Iterator<Item = Policy> {
    Policy::ALL
        .iter()
        .copied()
        .filter(|&policy| policy != Policy::Tcp)
}

fn mean(trace: &Trace, policy: Policy) -> f64 {
    let times = Simulation::default()
        .completion_times(trace, policy)
        .unwrap();
    times.iter().sum::<f64>() / times.len() as f64
}

#[test]
fn tenants_share_by_weight_and_keep_to_caps_and_limits() {
    let mut trace = parse("1,0,a,c,30MB,x / 2,0,b,c,30MB,y / 3,0,d,e,10MB,y,,,,10MB/s").unwrap();
    trace.set_share("x", |share| share.weight = 3.0).unwrap();
    for policy in pacing_policies() {
        assert_eq!(
            times(&trace, policy),
            [400, 600, 1000].map(Some),
            "{policy}"
        );
    }
    trace
        .set_share("x", |share| share.cap = Some(Rate(2.5e7)))
        .unwrap();
    assert_eq!(times(&trace, Policy::Ostb), [1200, 400, 1000].map(Some));
}

#[test]
fn a_coflow_starts_after_others_even_if_they_arrive_later_and_fails_with_them() {
    let rows = "1,0,a,b,10MB,,,2;3 / 2,0,c,d,10MB, / 3,500,c,d,0, / 4,600,a,b,10MB,,1 / \
                5,600,a,b,1,,,4 / 6,700,a,b,1,,,5";
    let results = run(&parse(rows).unwrap(), Policy::Ostb);
    let endings = results.rows.iter().map(|row| (row.status, row.cct_ms));
    let completed = |ms| (Status::Completed, Some(ms));
    let failed = (Status::Failed, None);
    let expected = [
        completed(600.0),
        completed(100.0),
        completed(0.0),
        (Status::Refused, None),
        failed,
        failed,
    ];
    assert_eq!(Vec::from_iter(endings), expected);
    assert_eq!(results.run.lower_bound_ms, None);
}

#[test]
fn a_deadline_is_admitted_only_from_its_tenants_share_and_may_use_anothers_slack() {
    for (rows, expected) in [
        // With the default tenant, x is sure of half.
        ("1,0,a,b,10MB,x,199", &[None][..]),
        ("1,0,a,b,10MB,x,200", &[Some(100)]),
        // Neither a small coflow nor a high one comes before it.
        (
            "1,0,a,b,10MB,,100 / 2,10,a,b,1MB,,,,high",
            &[Some(100), Some(100)],
        ),
        (
            "1,0,a,b,10MB,,110 / 2,10,a,b,1MB,,10 / 3,30,a,b,1MB,,80",
            &[Some(110), Some(10), None],
        ),
        // It can start only when the first is due, and the third waits for no promise.
        (
            "1,0,a,b,1MB,,50 / 2,0,c,d,1MB,,59,1 / 3,0,c,d,1MB,,60,1",
            &[Some(10), None, Some(20)],
        ),
        ("1,0,a,b,1MB, / 2,0,c,d,1MB,,9000,1", &[Some(10), None]),
    ] {
        assert_eq!(
            times(&parse(rows).unwrap(), Policy::Sebf),
            expected,
            "{rows}"
        );
    }
}

/// A busy trace in which most coflows have a deadline, and some each of the other terms.
fn random_trace(seed: u64) -> Trace {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut rows = String::new();
    for id in 0..30 {
        let tenant = ["", "", "x"][id % 3];
        let arrival = id * 20 + random.random_range(0..20);
        let mut sometimes = |chance, text: String| {
            if random.random_bool(chance) {
                text
            } else {
                String::new()
            }
        };
        let after = sometimes(
            if id >= 3 { 0.1 } else { 0.0 },
            id.saturating_sub(3).to_string(),
        );
        let priority = sometimes(0.2, "high".into());
        let limit = sometimes(0.1, "300Mbit".into());
        let has_deadline = !sometimes(0.7, "yes".into()).is_empty();
        let deadline = if has_deadline {
            random.random_range(20..900).to_string()
        } else {
            String::new()
        };
        for _ in 0..random.random_range(1..5) {
            let [source, destination] = [(); 2].map(|()| random.random_range(0..4));
            let bytes = random.random_range(0..5_000_000);
            writeln!(rows, "{id},{arrival},{source},{destination},{bytes},{tenant},{deadline},{after},{priority},{limit}").unwrap();
        }
    }
    let mut trace = parse(&rows).unwrap();
    trace
        .set_share("default", |share| share.weight = 3.0)
        .unwrap();
    if seed.is_multiple_of(2) {
        trace.split_into_racks(2, 1.5).unwrap();
    }
    trace
}

#[test]
fn every_admitted_deadline_is_met_under_every_policy() {
    let [mut met, mut refused] = [0; 2];
    for (seed, policy) in (0..240).zip(Vec::from_iter(pacing_policies()).into_iter().cycle()) {
        for row in run(&random_trace(seed), policy).rows {
            refused += usize::from(row.status == Status::Refused);
            if let Some((cct, deadline)) = row.cct_ms.zip(row.deadline_ms) {
                assert!(cct <= deadline + 1e-3, "seed {seed}: {row:?}");
                met += 1;
            }
        }
    }
    assert!(met > 1000 && refused > 500, "{met} met, {refused} refused");
}

#[test]
fn no_policy_beats_the_lower_bound_and_on_one_link_sebf_meets_it() {
    for (seed, policy) in (0..120).zip(Vec::from_iter(pacing_policies()).into_iter().cycle()) {
        let mut trace = random_trace(seed);
        trace.skip_admission();
        let results = run(&trace, policy);
        let mean = results.summaries()[0].mean_ms.unwrap();
        assert!(results.run.lower_bound_ms.unwrap() <= mean, "seed {seed}");
    }
    let one_link = parse("1,0,a,z,10MB, / 2,20,b,z,3MB, / 3,30,c,z,5MB, / 4,900,d,z,2MB,").unwrap();
    assert_eq!(times(&one_link, Policy::Sebf), [180, 30, 70, 20].map(Some));
    assert!((one_link.lower_bound_ms(LINK) - 75.0).abs() < 1e-9);
}

#[test]
fn informed_is_sebf_with_every_size_and_forecast_with_none() {
    let workload = Workload {
        hosts: 8,
        coflows: 80,
        ..Workload::default()
    };
    let mut trace = workload.generate().unwrap();
    assert_eq!(mean(&trace, Policy::Informed), mean(&trace, Policy::Sebf));
    let forecast = mean(&trace, Policy::Forecast);
    trace.declare_sizes(0.0, 1).unwrap();
    assert!((mean(&trace, Policy::Informed) / forecast - 1.0).abs() < 1e-9);
    trace.declare_sizes(0.5, 1).unwrap();
    assert!(mean(&trace, Policy::Informed) < forecast);
}

#[test]
fn informed_learns_the_sizes_of_jobs_that_recur() {
    let workload = Workload {
        hosts: 8,
        coflows: 300,
        ..Workload::default()
    };
    let mut trace = workload.generate_recurring(15).unwrap();
    let sebf = mean(&trace, Policy::Sebf);
    trace.declare_sizes(0.0, 1).unwrap();
    let [informed, forecast] =
        [Policy::Informed, Policy::Forecast].map(|policy| mean(&trace, policy) / sebf);
    assert!(
        informed < 1.02 && forecast > 1.05,
        "{informed} and {forecast}"
    );
}

#[test]
fn terms_come_back_from_a_written_trace_and_from_written_results() {
    let trace = random_trace(1);
    let mut text = Vec::new();
    trace.write(Format::Csv, &mut text).unwrap();
    assert_eq!(Trace::parse("t", &text[..]).unwrap().hash(), trace.hash());
    assert_ne!(
        parse("1,0,a,b,1,x").unwrap().hash(),
        parse("1,0,a,b,1,y").unwrap().hash()
    );
    assert!(trace.check_format(Format::Sincronia).is_err());

    let folder = tempfile::tempdir().unwrap();
    let results = run(&trace, Policy::Informed);
    results.write(folder.path()).unwrap();
    assert_eq!(Results::read(folder.path()).unwrap(), results);
}

#[test]
fn bad_terms_are_refused_with_their_line_and_cause() {
    for (rows, cause) in [
        (
            "1,0,a,b,1,,,9",
            "line 2: it waits for \"9\", but the trace has no such coflow",
        ),
        ("1,0,a,b,1,,,1", "cycle: \"1\" after \"1\""),
        (
            "1,0,a,b,1,,,2 / 2,0,a,b,1,,,3 / 3,0,a,b,1,,,2",
            "line 3: coflows wait for each other in a cycle: \"2\" after \"3\" after \"2\"",
        ),
        ("1,0,a,b,1,x / 2,0,a,b,1,y,,1", "is another tenant's"),
        (
            "1,0,a,b,1,x / 1,0,a,c,1,y",
            "differs from this coflow's on line 2",
        ),
        ("1,0,a,b,1,x / 2,0,a,c,1,X", "differs only in letter case"),
        ("1,0,a,b,1,,-5", "is negative"),
        ("1,0,a,b,1,,,,urgent", "is not a priority"),
        ("1,0,a,b,1,,,,,10M", "ambiguous"),
    ] {
        let error = parse(rows).unwrap_err();
        assert!(error.contains(cause), "{rows}: {error}");
    }
    let mut trace = parse("1,0,a,b,1,x").unwrap();
    for (tenant, weight, cause) in [
        ("x", 0.0, "must be positive"),
        ("x", -1.0, "must be positive"),
        ("y", 1.0, "its tenants are default, x"),
    ] {
        let error = trace
            .set_share(tenant, |share| share.weight = weight)
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
