//! Placing beside other traffic, and in racks.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};

use convoy_placement::{Assignment, Job, Node, Problem, Reason, Strategy};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const LINK: f64 = 2.0;

/// Any four of them hold a built-in job.
fn nodes(count: usize) -> Vec<Node> {
    let node = |index| {
        let mut node = Node::new(format!("n{index}"), 0.1);
        node.link = Some(LINK);
        node
    };
    (0..count).map(node).collect()
}

fn fill(nodes: &mut [Node], share: f64) {
    for node in nodes {
        node.busy.sent = share * node.link.unwrap();
        node.busy.received = node.busy.sent;
    }
}

/// Nodes next to each other are in different racks.
fn put_in_racks(nodes: &mut [Node], racks: usize, uplink: f64) {
    for (index, node) in nodes.iter_mut().enumerate() {
        node.rack = Some(format!("r{}", index % racks));
        node.rack_uplink = Some(uplink);
    }
}

fn used(assignment: &Assignment) -> BTreeSet<&str> {
    assignment.values().map(|seat| seat.node.as_str()).collect()
}

fn built_in_jobs() -> impl Iterator<Item = Job> {
    Job::BUILT_IN.iter().filter_map(|name| Job::built_in(name))
}

#[test]
fn full_links_are_kept_clear_of() {
    let mut nodes = nodes(8);
    fill(&mut nodes[..4], 1.0);
    for job in built_in_jobs() {
        for strategy in [Strategy::Balanced, Strategy::Refine] {
            let assignment = Problem::new(&job, &nodes).unwrap().place(strategy).unwrap();
            assert_eq!(
                used(&assignment),
                ["n4", "n5", "n6", "n7"].into(),
                "{}",
                job.name
            );
        }
    }
}

#[test]
fn a_job_that_fits_a_rack_stays_behind_its_thin_uplink() {
    let mut nodes = nodes(12);
    put_in_racks(&mut nodes, 3, LINK / 100.0);
    fill(&mut nodes[..2], 1.0);
    for job in built_in_jobs() {
        let problem = Problem::new(&job, &nodes).unwrap();
        let assignment = problem.place(Strategy::Balanced).unwrap();
        assert_eq!(
            used(&assignment),
            ["n2", "n5", "n8", "n11"].into(),
            "{}",
            job.name
        );

        let dealt = problem.place(Strategy::RoundRobin).unwrap();
        let bottleneck = problem.evaluate(&dealt).unwrap().bottleneck.unwrap();
        assert!(bottleneck.rack.is_some() && bottleneck.node.is_none());
    }
}

/// The use of the busiest link, from every pair of tasks of a job whose streams are shuffles.
fn busiest_link(job: &Job, nodes: &[Node], assignment: &Assignment) -> f64 {
    let homes = |operator: &str| -> Vec<&Node> {
        let tasks = job.tasks().filter(|(_, own)| own.name == operator);
        let node_of = |task: &String| nodes.iter().find(|node| node.name == assignment[task].node);
        tasks.map(|(task, _)| node_of(&task).unwrap()).collect()
    };
    let mut uses = BTreeMap::<(String, &str), f64>::new();
    for stream in &job.streams {
        let (senders, receivers) = (homes(&stream.from), homes(&stream.to));
        let rate = stream.rate / (senders.len() * receivers.len()) as f64;
        let mut add = |name: &String, way, link: Option<f64>, busy: f64| {
            let free = (link.unwrap() - busy).max(0.05 * link.unwrap());
            *uses.entry((name.clone(), way)).or_default() += rate / free;
        };
        for (from, to) in senders
            .iter()
            .flat_map(|from| receivers.iter().map(move |to| (from, to)))
        {
            if from.name != to.name {
                add(&from.name, "out", from.link, from.busy.sent);
                add(&to.name, "in", to.link, to.busy.received);
            }
            if let Some(rack) = from.rack.as_ref().filter(|_| from.rack != to.rack) {
                add(rack, "out", from.rack_uplink, 0.0);
            }
            if let Some(rack) = to.rack.as_ref().filter(|_| from.rack != to.rack) {
                add(rack, "in", to.rack_uplink, 0.0);
            }
        }
    }
    uses.into_values().fold(0.0, f64::max)
}

#[test]
fn the_busiest_link_is_counted_right_and_balanced_is_never_behind_a_greedy_strategy() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for job in built_in_jobs().chain(built_in_jobs()) {
        let mut nodes = nodes(rng.random_range(5..10));
        put_in_racks(
            &mut nodes[1..],
            rng.random_range(1..4),
            rng.random_range(0.5..4.0),
        );
        for node in &mut nodes {
            node.busy.sent = rng.random_range(-LINK..LINK).max(0.0);
            node.busy.received = rng.random_range(-LINK..LINK).max(0.0);
        }
        let problem = Problem::new(&job, &nodes).unwrap();
        let link_use = |strategy| {
            let assignment = problem.place(strategy).unwrap();
            let counted = problem.evaluate(&assignment).unwrap().busiest_link;
            assert!((counted - busiest_link(&job, &nodes, &assignment)).abs() < 1e-9);
            counted
        };
        let balanced = link_use(Strategy::Balanced);
        for other in [Strategy::T3, Strategy::Online, Strategy::RoundRobin] {
            assert!(balanced <= link_use(other) + 1e-6, "{other} on {nodes:?}");
        }
    }
}

#[test]
fn a_review_moves_a_job_for_others_traffic_only_when_that_crowds_it() {
    let job = Job::built_in("linear").unwrap();
    let mut nodes = nodes(8);
    for node in &mut nodes {
        node.link = Some(100.0);
    }
    for strategy in [Strategy::Balanced, Strategy::Refine] {
        fill(&mut nodes, 0.0);
        let current = Problem::new(&job, &nodes).unwrap().place(strategy).unwrap();
        let crowded = used(&current).first().unwrap()[1..]
            .parse::<usize>()
            .unwrap();
        for (share, moves) in [(0.0, false), (0.6, false), (1.0, true)] {
            fill(&mut nodes[crowded..=crowded], share);
            let problem = Problem::new(&job, &nodes).unwrap();
            let advice = problem.review(&current, strategy, 0.1).unwrap();
            assert_eq!(advice.is_some(), moves, "{strategy} beside {share}");
            if let Some(advice) = advice {
                assert!(matches!(advice.reason, Reason::Gain(gain) if gain > 0.9));
                assert!(!used(&advice.assignment).contains(&*nodes[crowded].name));
            }
        }
    }
}
