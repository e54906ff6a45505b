//! Memory, named resources, pins, and tasks that are kept apart.
#![cfg(test)]

use std::collections::BTreeMap;

use convoy_placement::{
    Apart, Assignment, Error, Grouping, Job, Measurements, Node, Operator, Problem, Strategy,
    Stream,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Each task's operator and node.
fn seats<'a>(job: &'a Job, assignment: &Assignment) -> Vec<(&'a Operator, &'a Node)> {
    let node = |task: &String| {
        job.nodes
            .iter()
            .find(|node| node.name == assignment[task].node)
    };
    job.tasks()
        .map(|(task, operator)| (operator, node(&task).unwrap()))
        .collect()
}

fn assert_keeps_rules(job: &Job, assignment: &Assignment) {
    let seats = seats(job, assignment);
    for (index, &(operator, node)) in seats.iter().enumerate() {
        assert!(operator.host.as_ref().is_none_or(|host| *host == node.name));
        assert!(operator.rack.is_none() || operator.rack == node.rack);
        let others = seats
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != index);
        for (_, &(other, there)) in others {
            let shares_host = there.name == node.name;
            let is_too_near = match operator.apart {
                Some(Apart::Racks) => there.rack == node.rack,
                Some(_) => shares_host,
                None => false,
            };
            assert!(!(is_too_near && other.name == operator.name));
            assert!(!(shares_host && operator.apart_from.contains(&other.name)));
        }
        let here = || seats.iter().filter(|(_, there)| there.name == node.name);
        let total =
            |of: fn(&Operator) -> f64| here().map(|(operator, _)| of(operator)).sum::<f64>();
        assert!(total(|operator| operator.load) <= node.capacity + 1e-9);
        assert!(total(|operator| operator.memory.unwrap()) <= node.memory.unwrap());
        assert!(total(|operator| operator.resources["gpu"]) <= node.resources["gpu"]);
    }
}

/// Tasks are dealt out first, and given only rules that they then keep, on nodes with little more
/// than they then need. So the job does fit.
fn job_that_fits(rng: &mut Xoshiro256PlusPlus) -> Job {
    let mut nodes: Vec<Node> = (0..6)
        .map(|index| Node::new(format!("n{index}"), 0.0))
        .collect();
    for (index, node) in nodes.iter_mut().enumerate() {
        node.rack = Some(format!("r{}", index % 3));
        node.capacity = rng.random_range(0.0..1.0);
        node.memory = Some(rng.random_range(0.0..200.0));
        node.resources.insert("gpu".into(), 0.0);
    }
    let mut operators: Vec<Operator> = Vec::new();
    let mut homes: Vec<Vec<usize>> = Vec::new();
    for index in 0..4 {
        let mut operator = Operator::new(format!("o{index}"), rng.random_range(1..4), 0.5);
        let memory = f64::from(rng.random_range(0..4) * 100);
        let gpus = f64::from(rng.random_bool(0.3));
        operator.memory = Some(memory);
        operator.resources.insert("gpu".into(), gpus);
        let own: Vec<usize> = (0..operator.tasks)
            .map(|_| rng.random_range(0..6))
            .collect();
        for &home in &own {
            nodes[home].capacity += operator.load;
            *nodes[home].memory.as_mut().unwrap() += memory;
            *nodes[home].resources.get_mut("gpu").unwrap() += gpus;
        }
        let distinct = |modulus: usize| {
            let kinds: BTreeMap<usize, ()> = own.iter().map(|home| (home % modulus, ())).collect();
            kinds.len()
        };
        let first = &nodes[own[0]];
        operator.host = Some(first.name.clone()).filter(|_| distinct(6) == 1 && rng.random());
        operator.rack = first.rack.clone().filter(|_| distinct(3) == 1);
        if distinct(3) == own.len() {
            operator.apart = Some(Apart::Racks);
        } else if distinct(6) == own.len() {
            operator.apart = Some(Apart::Hosts);
        }
        for (other, theirs) in operators.iter().zip(&homes) {
            if rng.random() && !theirs.iter().any(|home| own.contains(home)) {
                operator.apart_from.push(other.name.clone());
            }
        }
        operators.push(operator);
        homes.push(own);
    }
    let stream = |to: usize| {
        Stream::new(
            format!("o{}", to - 1),
            format!("o{to}"),
            Grouping::Shuffle,
            9.0,
        )
    };
    let mut job = Job::new(operators, (1..4).map(stream).collect());
    job.nodes = nodes;
    job
}

#[test]
fn every_strategy_finds_a_fit_that_exists_and_keeps_the_rules() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for case in 0..300 {
        let mut job = job_that_fits(&mut rng);
        for (rank, node) in job.nodes.iter_mut().enumerate().filter(|_| case % 2 == 0) {
            node.rank = Some(rank as f64);
            node.rack_uplink = Some(10.0);
        }
        let problem = Problem::new(&job, &job.nodes).unwrap();
        for &strategy in Strategy::ALL {
            let searches = [Strategy::Refine, Strategy::Balanced].contains(&strategy);
            if searches && case >= 12 {
                continue;
            }
            let placed = problem.place(strategy);
            let assignment = placed.unwrap_or_else(|error| panic!("case {case}: {error}"));
            assert_keeps_rules(&job, &assignment);
        }
    }
}

fn place(operators: &str) -> Result<Assignment, Error> {
    let job = Job::from_toml(&format!(
        r#"
        nodes = [
            {{ name = "a", capacity = 4, memory = "2GB", rack = "r1", resources = {{ gpu = 2 }} }},
            {{ name = "b", capacity = 2, memory = 4000, rack = "r1" }},
            {{ name = "c", capacity = 4, memory = "1000", rack = "r2", resources = {{ gpu = 1 }} }},
        ]
        operators = [{operators}]"#
    ))?;
    Problem::new(&job, &job.nodes)?.place(Strategy::Refine)
}

#[test]
fn a_job_that_cannot_fit_is_refused_with_the_reason() {
    for (tasks, keys, reason) in [
        (
            1,
            r#"memory = "8GB""#,
            "needs 8000 MB of memory, but the most that is free is 4000",
        ),
        (
            8,
            "memory = 900",
            "needs 7200 MB of memory, but only 7000 are free",
        ),
        (
            4,
            "resources = { gpu = 1 }",
            "needs 4 gpu, but only 3 are free",
        ),
        (
            1,
            "resources = { fpga = 1 }",
            "needs 1 fpga, but the most that is free is 0",
        ),
        (
            1,
            "memory = 3000, resources = { gpu = 1 }",
            "no host has the cores, memory and resources",
        ),
        (
            1,
            r#"host = "z""#,
            r#"must run on host "z", but no such host"#,
        ),
        (
            1,
            r#"host = "c", rack = "r1""#,
            r#"on host "c" in rack "r1", but no such host"#,
        ),
        (
            3,
            r#"host = "b""#,
            r#"needs 3 cores on host "b", but only 2 are free"#,
        ),
        (
            1,
            r#"rack = "r2", memory = 1500"#,
            r#"the most that is free in rack "r2" is 1000"#,
        ),
        (
            4,
            r#"apart = "hosts""#,
            "need as many hosts, but only 3 can take one",
        ),
        (
            3,
            r#"apart = "Racks""#,
            "need as many racks, but only 2 can take one",
        ),
        (
            3,
            r#"apart = "hosts" }, { name = "y", tasks = 1, load = 1, apart_from = ["x"]"#,
            "found no way to give all tasks",
        ),
    ] {
        let placed = place(&format!(
            r#"{{ name = "x", load = 1, tasks = {tasks}, {keys} }}"#
        ));
        assert!(
            matches!(&placed, Err(Error::NoRoom(said)) if said.contains(reason)),
            "{keys}: {placed:?}"
        );
    }
}

#[test]
fn a_pinned_job_is_judged_by_its_measured_loads() {
    let mut job = Job::new(vec![Operator::new("work", 2, 3.0)], Vec::new());
    job.operators[0].host = Some("a".into());
    let nodes = [Node::new("a", 2.0), Node::new("b", 8.0)];
    for (loads, fits) in [([0.5, 1.5], true), ([1.5, 1.5], false), ([0.5, 2.5], false)] {
        let mut measured = Measurements::default();
        measured.loads.insert("work:0".into(), loads[0]);
        measured.loads.insert("work:1".into(), loads[1]);
        let problem = Problem::measured(&job, &nodes, &measured).unwrap();
        assert_eq!(problem.place(Strategy::Balanced).is_ok(), fits, "{loads:?}");
    }
}

#[test]
fn a_faulty_rule_is_named() {
    for (keys, cause) in [
        ("memory = -1", "negative"),
        (r#"memory = "lots""#, "is not a size"),
        ("resources = { Memory = 1 }", "give it on its own"),
        ("resources = { gpu = nan }", "out of range"),
        (r#"host = """#, "needs a name"),
        (r#"apart = "zones""#, "expected one of hosts, racks"),
        (r#"apart_from = ["z"]"#, r#"unknown operator "z""#),
        (r#"apart_from = ["x"]"#, "apart from itself"),
    ] {
        let placed = place(&format!(r#"{{ name = "x", load = 1, tasks = 1, {keys} }}"#));
        assert!(
            matches!(&placed, Err(Error::Invalid(said)) if said.contains(cause)),
            "{keys}: {placed:?}"
        );
    }
}

#[test]
fn flux_gives_memory_as_storm_reads_it() {
    for (keys, mebibytes) in [
        ("", None),
        ("onHeapMemoryLoad: 100", Some(100.0)),
        ("onHeapMemoryLoad: 100, offHeapMemoryLoad: 28", Some(128.0)),
        ("onHeapMemoryLoad: -1, offHeapMemoryLoad: 28", None),
        (
            "config: { topology.component.resources.offheap.memory.mb: 64 }",
            Some(64.0),
        ),
    ] {
        let (job, _) = Job::from_flux(&format!("spouts: [{{ id: a, {keys} }}]")).unwrap();
        assert_eq!(
            job.operators[0].memory,
            mebibytes.map(|size| size * 1.048576),
            "{keys}"
        );
    }
}
