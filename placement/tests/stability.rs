//! Damage spreading, and the simulation that feeds it.

use convoy_placement::stability::{Run, State, Study, Workflow, analyse, read_runs};

/// Table II of the entropy paper: the fall in mean runtime from one more host, for 5 to 14 hosts.
const TABLE_II: [[i32; 5]; 10] = [
    [456, 489, 481, 514, 469],
    [320, 322, 344, 363, 377],
    [258, 271, 237, 282, 248],
    [193, 174, 196, 178, 231],
    [148, 168, 180, 169, 171],
    [124, 117, 122, 149, 94],
    [198, 101, 108, 64, 135],
    [-1, 96, 98, 104, 86],
    [80, 81, 65, 83, 86],
    [69, 68, 67, 83, 71],
];

/// Two runs of each host count and level, `spread` either side of `mean`.
fn grid(mean: impl Fn(usize, usize) -> f64, spread: impl Fn(usize, usize) -> f64) -> Vec<Run> {
    let cells = (5..=15).flat_map(|hosts| (0..5).map(move |level| (hosts, level)));
    let runs = cells.flat_map(|(hosts, level)| {
        let runtimes = [-1.0, 1.0].map(|side| mean(hosts, level) + side * spread(hosts, level));
        runtimes.map(|runtime| Run {
            hosts,
            complexity: 0.1 * (level + 1) as f64,
            runtime,
        })
    });
    runs.collect()
}

#[test]
fn table_two_gives_its_sigmas_and_chaos_at_6_11_and_12() {
    let mean = |hosts, level: usize| {
        TABLE_II[hosts - 5..]
            .iter()
            .map(|row| f64::from(row[level]))
            .sum::<f64>()
            + 999.1
    };
    let report = analyse(&grid(mean, |_, level| 0.7 * level as f64)).unwrap();
    let expected = [
        21.902, 25.014, 17.880, 22.523, 11.735, 19.614, 49.857, 43.861, 8.155, 6.542,
    ];
    for (count, sigma) in report.counts.iter().zip(expected) {
        assert!((count.sigma_avg.unwrap() - sigma).abs() < 1e-3, "{count:?}");
    }
    assert!((report.mean_sigma_avg.unwrap() - 22.708).abs() < 1e-3);
    let chaos = report
        .counts
        .iter()
        .filter(|count| count.state == State::Chaos);
    assert_eq!(
        chaos.map(|count| count.hosts).collect::<Vec<_>>(),
        [6, 11, 12]
    );
    assert_eq!(
        (report.counts[10].sigma_avg, report.recommended),
        (None, vec![5, 7, 8, 9, 10, 13, 14])
    );
}

#[test]
fn a_spread_that_jumps_is_chaos_by_itself() {
    let report = analyse(&grid(
        |_, _| 100.0,
        |hosts, level| f64::from(hosts == 7 && level == 4),
    ))
    .unwrap();
    // The deviations grow by 0, 0, 0 and √2.
    assert!((report.counts[2].sigma_std.unwrap() - 0.5_f64.sqrt()).abs() < 1e-9);
    assert!(
        report
            .counts
            .iter()
            .all(|count| (count.state == State::Chaos) == (count.hosts == 7))
    );
}

#[test]
fn faulty_runs_are_refused_with_the_cause() {
    for (rows, expected) in [
        ("0,0.1,5", "line 2: hosts \"0\" must be"),
        ("5,10,5", "line 2: complexity \"10\" must be"),
        ("5,0.1,5\n5,0.1,-5", "line 3: runtime \"-5\" must be"),
        ("5,0.1,5\n5,0.2,5", "at least 2 host counts"),
        (
            "5,0.1,5\n5,0.2,5\n6,0.1,4",
            "no run on 6 hosts at complexity 0.2",
        ),
    ] {
        let runs = read_runs(format!("hosts,complexity,runtime\n{rows}").as_bytes());
        let message = runs
            .and_then(|runs| analyse(&runs))
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn with_no_complexity_minmin_takes_the_shortest_job_first_and_honours_waits() {
    let workflow =
        Workflow::read_csv(&b"job,runtime,after\nd,1,a b c\na,4,\nb,2,\nc,3,"[..]).unwrap();
    let mut study = Study::default();
    (study.hosts, study.complexities, study.runs) = (1..=3, vec![0.0], 1);
    let runs = study.simulate(&workflow).unwrap();
    assert_eq!(
        runs.iter().map(|run| run.runtime).collect::<Vec<_>>(),
        [10.0, 7.0, 5.0]
    );
}

#[test]
fn montage_runs_follow_the_seed_and_spread_with_complexity() {
    let (workflow, mut study) = (Workflow::montage(), Study::default());
    (study.hosts, study.complexities, study.runs) = (5..=5, vec![0.1, 0.5], 20);
    let runs = study.simulate(&workflow).unwrap();
    let range = |runs: &[Run]| {
        let runtimes = || runs.iter().map(|run| run.runtime);
        runtimes().fold(0.0, f64::max) - runtimes().fold(f64::INFINITY, f64::min)
    };
    assert_eq!(workflow.jobs(), 1000);
    assert!(range(&runs[20..]) > 2.0 * range(&runs[..20]));
    assert_eq!(study.simulate(&workflow).unwrap(), runs);
    study.seed += 1;
    assert_ne!(study.simulate(&workflow).unwrap(), runs);
}

#[test]
fn a_run_meets_the_same_draws_at_every_host_count_and_complexity() {
    let (workflow, mut study) = (
        Workflow::read_csv(&b"job,runtime,after\na,100,"[..]).unwrap(),
        Study::default(),
    );
    (study.hosts, study.complexities, study.runs) = (1..=2, vec![0.3, 0.3001], 100);
    let runs = study.simulate(&workflow).unwrap();
    let alike = |cell: usize| {
        (0..100)
            .filter(|&run| (runs[run].runtime - runs[100 * cell + run].runtime).abs() < 0.1)
            .count()
    };
    assert_eq!(alike(1), 100);
    // A second host changes only the runs in which it is the faster one.
    assert!((35..=65).contains(&alike(2)), "{}", alike(2));
}

#[test]
fn a_faulty_workflow_is_refused_with_its_line() {
    for (rows, expected) in [
        ("a,1,b\nb,1,a", "line 2: this job waits on a cycle"),
        ("a,1,\nb,1,c", "line 3: after names the unknown job \"c\""),
        ("a,1,\na,1,", "line 3: job \"a\" must be unique"),
        (
            "a,1,\nb,2,\nTotal,3,",
            "line 4: job \"Total\" looks like the sum",
        ),
        ("a,-1,", "line 2: runtime"),
    ] {
        let message = Workflow::read_csv(format!("job,runtime,after\n{rows}").as_bytes())
            .unwrap_err()
            .to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}
