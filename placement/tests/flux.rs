//! Storm Flux files, as projects write them.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use convoy_placement::{Error, Job};

const STREAM: &str = "streams: [{from: read, to: store, grouping: {type: SHUFFLE}}]";

/// `others` are the files that can be included. A resource that is not among them is left out.
fn read(
    text: &str,
    properties: &[(&str, &str)],
    others: &[(&str, &str)],
) -> Result<(Job, Vec<String>), Error> {
    let owned = |&(key, value): &(&str, &str)| (key.to_owned(), value.to_owned());
    let properties = properties.iter().map(owned).collect();
    let others: BTreeMap<String, String> = others.iter().map(owned).collect();
    let include = |name: &str, is_resource: bool| match others.get(name) {
        None if !is_resource => Err(Error::Invalid(format!("no {name}"))),
        text => Ok(text.cloned()),
    };
    Job::from_flux_with(text, &properties, &include)
}

/// A spout and a bolt, with more keys for the bolt, under a topology's `config`.
fn topology(config: &str, bolt: &str) -> String {
    format!(
        "config: {{{config}}}\nspouts: [{{id: read}}]\nbolts: [{{id: store, {bolt}}}]\n{STREAM}"
    )
}

#[test]
fn a_components_tasks_and_load_are_those_that_storm_gives_it() {
    let cpu = "topology.component.cpu.pcore.percent";
    let most = "topology.max.task.parallelism";
    let cases: [(&str, &str, usize, f64); 12] = [
        ("", "parallelism: \"2\"", 2, 0.1),
        ("", "parallelism: 2, parallelism: 3", 3, 0.1),
        ("", "parallelism: 8, numTasks: 3", 3, 0.1),
        ("", "parallelism: 2, numTasks: 8", 2, 0.1),
        ("", "parallelism: 2, numTasks: -1, cpuLoad: -1", 2, 0.1),
        (&format!("{most}: 2"), "parallelism: 8", 2, 0.1),
        (&format!("{most}: null"), "parallelism: 8", 8, 0.1),
        (
            &format!("{most}: 2"),
            &format!("parallelism: 8, config: {{{most}: 4}}"),
            4,
            0.1,
        ),
        (&format!("{cpu}: 20"), "cpuLoad: -1", 1, 0.2),
        (&format!("{cpu}: 20"), "cpuLoad: 50", 1, 0.5),
        ("", &format!("cpuLoad: 50, config: {{{cpu}: 150}}"), 1, 1.5),
        (
            "a: 1, a: 2",
            "constructorArgs: [${unset}, \"${also}\", x${more}]",
            1,
            0.1,
        ),
    ];
    for (config, bolt, tasks, load) in cases {
        let (job, _) = read(&topology(config, bolt), &[], &[]).unwrap();
        let store = &job.operators[1];
        assert_eq!((store.tasks, store.load), (tasks, load), "{config}; {bolt}");
    }
}

#[test]
fn properties_are_filled_in_and_only_those_that_matter_must_be_set() {
    let bolt = "parallelism: ${counts[1]}${zero}, cpuLoad: ${ENV-CPU}";
    let text = topology("topology.workers: ${workers}, other: ${unset}", bolt);
    let text = format!("name: ${{name}}-${{stage}}\n{text}");
    let all = [
        ("counts", r#"["1", "2"]"#),
        ("zero", "0"),
        ("ENV-CPU", "25"),
        ("workers", "3"),
        ("name", "orders"),
    ];
    let (job, _) = read(&text, &all, &[]).unwrap();
    assert_eq!(job.name, "orders-${stage}");
    assert_eq!((job.operators[1].tasks, job.operators[1].load), (20, 0.25));
    assert_eq!(job.tasks_per_worker, 7);

    for (nth, name) in ["counts[1]", "zero", "ENV-CPU", "workers"]
        .into_iter()
        .enumerate()
    {
        let mut others = all.to_vec();
        others.remove(nth);
        let error = read(&text, &others, &[]).unwrap_err().to_string();
        assert!(
            error.contains(&format!("${{{name}}}, which is not set")),
            "{error}"
        );
    }
}

#[test]
fn an_include_adds_what_is_missing_and_replaces_only_if_it_may() {
    let part = "name: part\nconfig: {topology.workers: 1}\nincludes: [{file: deeper}]\n\
                bolts: [{id: store, parallelism: 7}, {id: log, parallelism: '${logs}'}]\n\
                streams: [{from: store, to: log, grouping: {type: ALL}}]";
    for (overrides, name, stores, per_worker) in [(false, "main", 1, 2), (true, "part", 7, 10)] {
        let includes = format!(
            "includes: [{{file: part, override: {overrides}}}, {{file: /in.jar, resource: true}}]"
        );
        let text = format!(
            "name: main\n{includes}\n{}",
            topology("topology.workers: 2", "")
        );
        let (job, notes) = read(&text, &[("logs", "2")], &[("part", part)]).unwrap();
        let tasks: Vec<usize> = job.operators.iter().map(|one| one.tasks).collect();
        assert_eq!((&*job.name, tasks), (name, vec![1, stores, 2]));
        assert_eq!((job.streams.len(), job.tasks_per_worker), (2, per_worker));
        let notes = notes.join("\n");
        assert!(
            notes.contains("that \"part\" includes are not read"),
            "{notes}"
        );
        assert!(
            notes.contains("\"/in.jar\" under includes is not read"),
            "{notes}"
        );
    }
}

#[test]
fn ticks_and_a_forks_own_keys_are_left_out() {
    let text = "type: heron\nspouts: [{id: read}]\nbolts: [{id: store, owner: ops}]\n\
                streams: [{from: __system, to: store, grouping: {type: ALL, streamId: __tick}}]";
    let (job, notes) = read(text, &[], &[]).unwrap();
    assert_eq!((job.operators.len(), job.streams.len()), (2, 0));
    assert!(
        notes[1].ends_with(r#"ignored: "type", "owner" in bolt 1"#),
        "{notes:?}"
    );
}

#[test]
fn mistakes_are_named_in_the_files_own_words() {
    let misspelt = topology("", "paralellism: 6").replace("streams:", "Stream:");
    let many = format!("includes: [{}]", "{file: x},".repeat(101));
    let cases = [
        (
            &*misspelt,
            r#""paralellism" in bolt 1 (write parallelism), "Stream" (write streams)"#,
        ),
        (
            &topology("", "parallelism: many"),
            r#"parallelism of "store" is "many", which is not a number"#,
        ),
        (
            &topology("", "parallelism: 1.5"),
            "must be a whole number above 0, not 1.5",
        ),
        (&topology("", "parallelism: .nan"), "is not a number"),
        (&topology("", "parallelism: 1e30"), "past the limit"),
        (&topology("", "cpuLoad: -2"), "is negative"),
        (
            &topology("", "").replace("SHUFFLE", "${kind}"),
            "${kind}, which is not set",
        ),
        ("includes: [{file: '${dir}/x'}]", "${dir}, which is not set"),
        (
            &topology("", "parallelism: ${empty}"),
            "${empty}, which is not set",
        ),
        ("includes: [{file: broken}]", "in broken: "),
        (&many, "past the limit of 100"),
        (&"${huge}".repeat(100), "past the limit of 32000000 bytes"),
    ];
    let huge = "x".repeat(1_000_000);
    for (text, expected) in cases {
        let error = read(text, &[("huge", &huge), ("empty", "")], &[("broken", "[")]).unwrap_err();
        assert!(error.to_string().contains(expected), "{expected}: {error}");
    }
}
