//! Results on disk, their summaries and the report.
#![allow(clippy::unwrap_used)]

use std::fs;

use convoy_scheduler::Policy;
use convoy_simulator::{Outcome, Report, Results, Run, Simulation, Source, Status, Trace};

const NAME: &str = "<script>alert(1)</script>";

/// Two coflows that take 8 and 80 ms under any policy.
fn trace() -> Trace {
    Trace::parse(NAME, &b"4 2\n=1+1 0 1 0 1 1:1\nlong 0 1 2 1 3:10\n"[..]).unwrap()
}

fn live() -> Results {
    let trace = trace();
    let [short, long] = trace.coflows() else {
        unreachable!()
    };
    let mut results = Results::new(Run::new(Source::Live, &trace, &Simulation::default()));
    results.run.notes.push(NAME.to_owned());
    results.rows = vec![
        Outcome::completed(Policy::Ostb, 1, short, 8.0),
        Outcome::completed(Policy::Ostb, 1, long, 160.0),
        Outcome::completed(Policy::Ostb, 2, short, 12.0),
        Outcome::unfinished(Policy::Ostb, 2, long, Status::Failed),
        Outcome::unfinished(Policy::Tcp, 1, long, Status::Cancelled),
    ];
    results.normalize(&trace).unwrap();
    results
}

#[test]
fn a_summary_counts_failures_and_times_the_rest() {
    let [ostb, tcp] = &live().summaries()[..] else {
        panic!("expected two policies")
    };
    assert_eq!(
        (ostb.completed, ostb.failed, tcp.failed, tcp.mean_ms),
        (3, 1, 1, None)
    );
    assert_eq!(
        [ostb.mean_ms, ostb.p50_ms, ostb.p99_ms],
        [60.0, 12.0, 160.0].map(Some)
    );
    let ratios = ostb.normalized.unwrap();
    assert_eq!(
        [ratios.min, ratios.mean, ratios.max, ratios.late],
        [1.0, 1.5, 2.0, 2.0 / 3.0]
    );
    let spread = ostb.spread.unwrap();
    assert_eq!(
        (
            spread.repeats,
            spread.min_ms,
            spread.max_ms,
            spread.sd_ms.round()
        ),
        (2, 12.0, 84.0, 51.0)
    );
    assert_eq!(
        Vec::from_iter(ostb.bins.iter().map(|bin| bin.mean_ms)),
        [Some(10.0), Some(160.0), None, None]
    );
}

#[test]
fn results_come_back_from_their_folder_and_hold_no_formula() {
    let folder = tempfile::tempdir().unwrap();
    live().write(folder.path()).unwrap();
    assert_eq!(Results::read(folder.path()).unwrap(), live());
    let csv = fs::read_to_string(folder.path().join("cct.csv")).unwrap();
    assert!(
        csv.contains("ostb,'=1+1,0.0,8.0,") && csv.contains("ostb,long,0.0,,10000000,1,failed"),
        "{csv}"
    );
    fs::write(folder.path().join("cct.csv"), csv.replace("160.0", "-3")).unwrap();
    assert!(
        Results::read(folder.path())
            .unwrap_err()
            .to_string()
            .contains("cct.csv line 3")
    );
}

#[test]
fn a_report_sets_live_beside_simulated_and_keeps_names_as_text() {
    let simulated = Simulation::default()
        .run(&trace(), &[Policy::Ostb, Policy::Fair])
        .unwrap();
    let report = Report::new([(NAME.to_owned(), live()), ("ideal".to_owned(), simulated)]);
    let pairs = serde_json::to_value(&report).unwrap()["live_and_simulated"].take();
    assert_eq!(
        (pairs.as_array().unwrap().len(), &pairs[0]["ratio"]),
        (1, &(60.0 / 44.0).into())
    );
    let html = report.html().unwrap();
    assert_eq!(html.matches("<svg").count(), 3);
    assert!(
        html.contains("alert(1)") && !html.contains("<script") && html.contains(&trace().hash())
    );
}

#[test]
fn a_report_warns_only_of_tcp_on_loopback() {
    for (detail, value, has_tcp, warns) in [
        ("net", "loopback", true, true),
        ("addresses", "loopback", true, true),
        ("net", "netns", true, false),
        ("net", "loopback", false, false),
    ] {
        let mut results = live();
        results.run.details.insert(detail.into(), value.into());
        results
            .rows
            .retain(|row| has_tcp || row.policy != Policy::Tcp);
        let report = Report::new([(NAME.to_owned(), results)]);
        let json = serde_json::to_string(&report).unwrap();
        for form in [report.text(), report.html().unwrap(), json] {
            assert_eq!(form.contains("tcp ran on loopback"), warns, "{form}");
        }
    }
}

#[test]
fn a_simulated_line_is_dashed_and_has_the_colour_of_the_live_one() {
    let simulated = Simulation::default().run(&trace(), &[Policy::Fair, Policy::Ostb]);
    let report = Report::new([("a".into(), live()), ("b".into(), simulated.unwrap())]);
    let html = report.html().unwrap();
    for legend in [
        r#"solid #0072b2"></i>ostb, live (a)"#,
        r#"dashed #0072b2"></i>ostb, simulated (b)"#,
        r#"dashed #009e73"></i>fair, simulated (b)"#,
    ] {
        assert!(html.contains(legend), "{legend}");
    }
}
