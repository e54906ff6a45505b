//! Job files.

use convoy_placement::{Grouping, Job};

const JSON: &str = r#"{"name": "count", "tasks_per_worker": 2, "command": ["worker", "--fast"],
    "nodes": [{"name": "a", "capacity": 4, "slots": 2, "link": "1Gbit"}],
    "operators": [{"name": "read", "tasks": 2, "load": 0.5}, {"name": "sum", "tasks": 1, "load": 1}],
    "streams": [{"from": "read", "to": "sum", "grouping": "global", "rate": 8}]}"#;

#[test]
fn a_job_is_the_same_after_a_round_trip_through_json_or_toml() {
    let job = Job::from_json(JSON).unwrap();
    assert_eq!(
        Job::from_json(&JSON.replace(r#""tasks": 2"#, r#""tasks": 2.0"#)).unwrap(),
        job
    );
    assert_eq!(job.nodes[0].link, Some(125.0));
    assert_eq!(
        Job::from_json(&serde_json::to_string(&job).unwrap()).unwrap(),
        job
    );
    assert_eq!(
        Job::from_toml(&toml::to_string(&job).unwrap()).unwrap(),
        job
    );
}

#[test]
fn a_faulty_job_is_refused_with_the_cause() {
    for (good, bad, expected) in [
        (
            r#""to": "sum""#,
            r#""to": "sun""#,
            r#"unknown operator "sun""#,
        ),
        (
            r#""name": "sum""#,
            r#""name": "read""#,
            r#"duplicate operator name "read""#,
        ),
        (r#""name": "a""#, r#""name": "a\n""#, "node 1 needs a name"),
        ("0.5", "-0.5", r#"the load of operator "read" is negative"#),
        (r#""rate": 8"#, r#""rate": 1e300"#, "out of range"),
        (
            r#""tasks": 2"#,
            r#""tasks": 100000"#,
            "100001 tasks are past the limit of 100000",
        ),
        (
            r#""tasks": 2"#,
            r#""tasks": 18446744073709551615"#,
            "past the limit",
        ),
        (r#""tasks": 2"#, r#""tasks": 0"#, "at least 1 task"),
        (
            r#"worker": 2"#,
            r#"worker": 0"#,
            "tasks_per_worker must be at least 1",
        ),
        (r#""worker", "--fast""#, "", "command is empty"),
        (r#""tasks": 2"#, r#""tasks": 2.5"#, "whole number"),
        ("global", "globe", "unknown grouping"),
        ("slots", "slot", "unknown field `slot`"),
        ("1Gbit", "100M", "ambiguous"),
    ] {
        let message = Job::from_json(&JSON.replace(good, bad))
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{bad}: {message}");
    }
}

#[test]
fn flux_is_read_with_every_grouping_and_a_cycle() {
    let even = [
        "SHUFFLE",
        "FIELDS",
        "LOCAL_OR_SHUFFLE",
        "NONE",
        "DIRECT",
        "CUSTOM",
        "PARTIAL_KEY",
    ];
    let others = [("ALL", Grouping::All), ("GLOBAL", Grouping::Global)];
    for (kind, grouping) in even
        .map(|kind| (kind, Grouping::Shuffle))
        .into_iter()
        .chain(others)
    {
        let (job, notes) = Job::from_flux(&format!(
            "name: loop\nconfig:\n  topology.workers: 2\n  other: [1]\n\
             spouts:\n  - {{id: s, className: x.S}}\nbolts:\n  - {{id: b, parallelism: 4, cpuLoad: 50}}\n\
             streams:\n  - {{from: s, to: b, grouping: {{type: {kind}, args: [word]}}}}\n  \
             - {{from: b, to: b, grouping: {{type: SHUFFLE}}}}\n"
        ))
        .unwrap();
        let operators: Vec<_> = job
            .operators
            .iter()
            .map(|operator| (operator.tasks, operator.load))
            .collect();
        assert_eq!(
            (operators, job.tasks_per_worker),
            (vec![(1, 0.1), (4, 0.5)], 3)
        );
        assert_eq!(
            (job.streams[0].grouping, job.streams[0].rate),
            (grouping, job.streams[1].rate)
        );
        assert!(notes[0].contains("assumed even"));
    }
}

#[test]
fn flux_that_lists_no_topology_is_refused() {
    for (text, expected) in [
        ("topologySource: {className: x.T}", "in Java"),
        ("a: 1", "no spouts or bolts"),
    ] {
        assert!(
            Job::from_flux(text)
                .unwrap_err()
                .to_string()
                .contains(expected)
        );
    }
    assert!(Job::from_flux(&"[".repeat(100_000)).is_err());
}
