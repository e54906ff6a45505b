//! The strategies, checked against an evaluator that lists every task pair.
#![cfg(test)]

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use convoy_placement::{
    Assignment, Error, Grouping, Job, Measurements, Node, Operator, PairRate, Problem, Reason,
    Strategy, Stream,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const GROUPINGS: [Grouping; 4] = [
    Grouping::Shuffle,
    Grouping::Forward,
    Grouping::All,
    Grouping::Global,
];

fn nodes(capacities: &[f64]) -> Vec<Node> {
    capacities
        .iter()
        .zip(0..)
        .map(|(&capacity, n)| Node::new(format!("n{n}"), capacity))
        .collect()
}

/// A line of operators of `tasks` tasks of load 1.
fn line(tasks: usize, grouping: Grouping, rates: &[f64]) -> Job {
    let operators = (0..=rates.len()).map(|n| Operator::new(format!("o{n}"), tasks, 1.0));
    let stream = |(&rate, n): (&f64, usize)| {
        Stream::new(format!("o{n}"), format!("o{}", n + 1), grouping, rate)
    };
    Job::new(
        operators.collect(),
        rates.iter().zip(0..).map(stream).collect(),
    )
}

/// Cycles and streams from an operator to itself included.
fn random_job(rng: &mut Xoshiro256PlusPlus, operators: usize, most_tasks: usize) -> Job {
    let operator = |n| {
        Operator::new(
            format!("o{n}"),
            rng.random_range(1..=most_tasks),
            f64::from(rng.random_range(1..7)) / 4.0,
        )
    };
    let all = (0..operators).map(operator).collect();
    let stream = |_| {
        let [from, to] = [0; 2].map(|_| format!("o{}", rng.random_range(0..operators)));
        Stream::new(
            from,
            to,
            GROUPINGS[rng.random_range(0..4)],
            rng.random_range(1.0..100.0),
        )
    };
    Job::new(all, (0..=operators).map(stream).collect())
}

fn pairs(job: &Job) -> Vec<PairRate> {
    let size = |name: &str| {
        job.operators
            .iter()
            .find(|op| op.name == name)
            .map_or(0, |op| op.tasks)
    };
    let mut pairs = Vec::new();
    for stream in &job.streams {
        let (senders, receivers) = (size(&stream.from), size(&stream.to));
        for (i, j) in (0..senders).flat_map(|i| (0..receivers).map(move |j| (i, j))) {
            let share = match stream.grouping {
                Grouping::Shuffle => 1.0 / receivers as f64,
                Grouping::Forward if j != i % receivers => continue,
                Grouping::Global if j != 0 => continue,
                _ => 1.0,
            };
            let (from, to) = (format!("{}:{i}", stream.from), format!("{}:{j}", stream.to));
            pairs.push(PairRate {
                from,
                to,
                rate: share * stream.rate / senders as f64,
            });
        }
    }
    pairs
}

/// The least cut over every way to put the tasks in `bins` bins that `allowed` accepts.
fn exhaustive(job: &Job, bins: usize, allowed: impl Fn(&[usize]) -> bool) -> f64 {
    let numbers: BTreeMap<String, usize> = job.tasks().map(|task| task.0).zip(0..).collect();
    let pairs: Vec<_> = pairs(job)
        .iter()
        .map(|p| (numbers[&p.from], numbers[&p.to], p.rate))
        .collect();
    let ways = (0..bins.pow(numbers.len() as u32)).map(|way| {
        (0..numbers.len())
            .map(|task| way / bins.pow(task as u32) % bins)
            .collect::<Vec<_>>()
    });
    let cut = |bin: Vec<usize>| {
        pairs
            .iter()
            .filter(|p| bin[p.0] != bin[p.1])
            .map(|p| p.2)
            .sum::<f64>()
    };
    ways.filter(|way| allowed(way))
        .map(cut)
        .fold(f64::INFINITY, f64::min)
}

/// Asserts that the assignment keeps every limit and is evaluated rightly; gives its cut and
/// busiest link.
fn checked(job: &Job, nodes: &[Node], assignment: &Assignment) -> (f64, f64) {
    let evaluation = Problem::new(job, nodes)
        .unwrap()
        .evaluate(assignment)
        .unwrap();
    let mut crossing = pairs(job);
    crossing.retain(|pair| assignment[&pair.from].node != assignment[&pair.to].node);
    for (node, used) in nodes.iter().zip(&evaluation.nodes) {
        let here = |task: &String| assignment[task].node == node.name;
        let tasks: Vec<_> = job.tasks().filter(|task| here(&task.0)).collect();
        assert!(tasks.iter().map(|task| task.1.load).sum::<f64>() <= node.capacity + 1e-9);
        assert_eq!(used.workers, tasks.len().div_ceil(job.tasks_per_worker));
        assert!(node.slots.is_none_or(|slots| used.workers <= slots));
        for worker in 0..used.workers {
            let size = tasks
                .iter()
                .filter(|task| assignment[&task.0].worker == worker)
                .count();
            assert!((1..=job.tasks_per_worker).contains(&size));
        }
        assert_near(
            used.sent,
            crossing
                .iter()
                .filter(|pair| here(&pair.from))
                .map(|pair| pair.rate)
                .sum(),
        );
        assert_near(
            used.received,
            crossing
                .iter()
                .filter(|pair| here(&pair.to))
                .map(|pair| pair.rate)
                .sum(),
        );
    }
    assert_near(evaluation.cut, crossing.iter().map(|pair| pair.rate).sum());
    (evaluation.cut, evaluation.busiest_link)
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!(
        (found - expected).abs() < 1e-5,
        "found {found}, expected {expected}"
    );
}

fn place(job: &Job, nodes: &[Node], strategy: Strategy) -> Assignment {
    Problem::new(job, nodes).unwrap().place(strategy).unwrap()
}

fn used_nodes(assignment: &Assignment) -> Vec<&str> {
    let names: std::collections::BTreeSet<&str> =
        assignment.values().map(|seat| seat.node.as_str()).collect();
    names.into_iter().collect()
}

#[test]
fn every_strategy_keeps_the_limits_and_the_searches_lead_on_their_own_measure() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..12 {
        let mut job = random_job(&mut rng, 4, 4);
        job.tasks_per_worker = rng.random_range(2..5);
        let mut nodes = nodes(&[4.0, 8.0, 3.0, 6.0, 5.0]);
        (nodes[1].slots, nodes[3].link) = (Some(2), Some(30.0));
        let cost = |&strategy| checked(&job, &nodes, &place(&job, &nodes, strategy));
        let costs: Vec<_> = Strategy::ALL.iter().map(cost).collect();
        assert!(
            costs
                .iter()
                .all(|cost| costs[0].0 <= cost.0 + 1e-6 && costs[1].1 <= cost.1 + 1e-6),
            "{costs:?}"
        );
    }
}

#[test]
fn refine_finds_the_least_cut_of_small_jobs() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..12 {
        let (job, nodes) = (random_job(&mut rng, 4, 2), nodes(&[2.5, 3.0, 4.5]));
        let loads: Vec<f64> = job.tasks().map(|task| task.1.load).collect();
        let load = |way: &[usize], n| {
            way.iter()
                .zip(&loads)
                .filter(|on| *on.0 == n)
                .map(|on| on.1)
                .sum::<f64>()
        };
        let least = exhaustive(&job, 3, |way| {
            (0..3).all(|n| load(way, n) <= nodes[n].capacity)
        });
        match Problem::new(&job, &nodes).unwrap().place(Strategy::Refine) {
            Ok(assignment) => assert_near(checked(&job, &nodes, &assignment).0, least),
            Err(_) => assert_eq!(least, f64::INFINITY),
        }
    }
}

#[test]
fn level_two_matches_exhaustive_search() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for round in 0..24 {
        // The last jobs have 14 tasks, which is past the size that is solved exactly.
        let mut job = random_job(&mut rng, if round < 20 { 3 } else { 7 }, 3);
        job.tasks_per_worker = if round < 20 {
            rng.random_range(3..5)
        } else {
            8
        };
        for operator in job.operators.iter_mut().filter(|_| round >= 20) {
            operator.tasks = 2;
        }
        let (size, workers) = (
            job.tasks_per_worker,
            job.tasks().count().div_ceil(job.tasks_per_worker),
        );
        let fits =
            |way: &[usize]| (0..workers).all(|w| way.iter().filter(|&&on| on == w).count() <= size);
        let problem = Problem::new(&job, &nodes(&[100.0])).unwrap();
        let found = problem
            .evaluate(&problem.place(Strategy::T3).unwrap())
            .unwrap()
            .worker_cut;
        assert_near(found, exhaustive(&job, workers, fits));
    }
}

#[test]
fn t3_splits_the_heaviest_pair_evenly_on_the_largest_node() {
    let assignment = place(
        &line(4, Grouping::Shuffle, &[10.0, 90.0]),
        &nodes(&[2.0, 4.0, 3.0, 3.0]),
        Strategy::T3,
    );
    let on_largest = assignment
        .iter()
        .filter(|(_, seat)| seat.node == "n1")
        .map(|(task, _)| &task[..2]);
    assert_eq!(on_largest.collect::<Vec<_>>(), ["o1", "o1", "o2", "o2"]);
}

#[test]
fn round_robin_goes_on_after_the_last_node_and_skips_full_ones() {
    let assignment = place(
        &line(5, Grouping::Shuffle, &[]),
        &nodes(&[1.0, 3.0, 2.0]),
        Strategy::RoundRobin,
    );
    assert_eq!(
        assignment
            .values()
            .map(|seat| &seat.node)
            .collect::<Vec<_>>(),
        ["n0", "n1", "n2", "n1", "n2"]
    );
}

#[test]
fn a_job_that_fills_the_nodes_exactly_is_placed() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    for _ in 0..8 {
        let mut job = random_job(&mut rng, 8, 3);
        for operator in &mut job.operators {
            operator.load = operator.load * 0.4 + 0.2;
        }
        let mut capacities = [0.0; 4];
        for task in job.tasks() {
            capacities[rng.random_range(0..4)] += task.1.load;
        }
        checked(
            &job,
            &nodes(&capacities),
            &place(&job, &nodes(&capacities), Strategy::T3),
        );
    }
}

#[test]
fn a_job_without_room_is_refused_with_its_need_and_what_is_free() {
    let mut one_slot = nodes(&[9.0]);
    one_slot[0].slots = Some(1);
    for (tasks, load, nodes, expected) in [
        (
            1,
            8.0,
            nodes(&[4.0, 3.0, 3.0]),
            "task \"big:0\" needs 8 cores, but the most that is free is 4",
        ),
        (
            3,
            3.0,
            nodes(&[4.0, 4.0]),
            "needs 9 cores, but only 8 are free",
        ),
        (3, 2.0, nodes(&[3.0, 3.0]), "found no way to fit"),
        (6, 1.0, one_slot, "6 tasks, but the nodes' slots hold 5"),
        (1, 1.0, Vec::new(), "no node"),
    ] {
        let problem = Problem::new(
            &Job::new(vec![Operator::new("big", tasks, load)], vec![]),
            &nodes,
        )
        .unwrap();
        for &strategy in Strategy::ALL {
            let refusal = problem.place(strategy).unwrap_err();
            assert!(
                matches!(&refusal, Error::NoRoom(cause) if cause.contains(expected)),
                "{refusal}"
            );
        }
    }
}

#[test]
fn nodes_are_taken_in_rank_order_and_erratic_ones_last() {
    let mut nodes = nodes(&[4.0, 4.0, 4.0, 12.0]);
    for (node, rank) in nodes.iter_mut().zip([1.0, 3.0, 2.0, 9.0]) {
        node.rank = Some(rank);
    }
    nodes[3].erratic = true;
    for strategy in [Strategy::T3, Strategy::Refine] {
        let used = |tasks| {
            used_nodes(&place(
                &line(tasks, Grouping::Shuffle, &[9.0]),
                &nodes,
                strategy,
            ))
            .join(" ")
        };
        assert_eq!(
            [used(2), used(4), used(6)],
            ["n1", "n1 n2", "n0 n1 n2"],
            "{strategy}"
        );
        assert!(used(7).contains("n3"));
    }
}

#[test]
fn a_hundred_thousand_shuffled_tasks_are_placed_without_listing_their_pairs() {
    let mut job = line(50_000, Grouping::Shuffle, &[1000.0]);
    job.tasks_per_worker = 100;
    let problem = Problem::new(&job, &nodes(&[100.0; 1000])).unwrap();
    assert_near(
        problem
            .evaluate(&problem.place(Strategy::T3).unwrap())
            .unwrap()
            .cut,
        999.0,
    );
}

#[test]
fn wrong_declared_rates_cause_one_move_and_noise_causes_none() {
    let (declared, truth) = (
        line(3, Grouping::Forward, &[90.0, 1.0, 90.0]),
        [9.0, 90.0, 9.0],
    );
    for (strategy, capacity) in [
        (Strategy::Refine, 2.0),
        (Strategy::Refine, 3.0),
        (Strategy::Balanced, 2.5),
    ] {
        let nodes = nodes(&[capacity; 9]);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(5);
        let mut current = place(&declared, &nodes, strategy);
        for round in 0..8 {
            let mut rates = pairs(&line(3, Grouping::Forward, &truth));
            for pair in &mut rates {
                pair.rate *= rng.random_range(0.95..1.05);
            }
            let loads = declared
                .tasks()
                .map(|task| (task.0, rng.random_range(0.99..1.01)))
                .collect();
            let problem =
                Problem::measured(&declared, &nodes, &Measurements { loads, rates }).unwrap();
            let decision = problem.review(&current, strategy, 0.1).unwrap();
            assert_eq!(
                decision.is_some(),
                round == 0,
                "{strategy} on {capacity} cores, round {round}"
            );
            if let Some(next) = decision {
                assert!(
                    matches!(next.reason, Reason::Gain(gain) if gain > 0.5),
                    "{:?}",
                    next.reason
                );
                current = next.assignment;
            }
        }
    }
}

#[test]
fn a_lost_or_overloaded_node_forces_a_move() {
    let (job, nodes) = (line(2, Grouping::Forward, &[5.0]), nodes(&[4.0, 2.0, 2.0]));
    let current = place(&job, &nodes, Strategy::T3);
    let review = |problem: Problem| {
        problem
            .review(&current, Strategy::Refine, 0.1)
            .unwrap()
            .unwrap()
    };
    let lost = review(Problem::new(&job, &nodes[1..]).unwrap());
    assert_eq!(
        (used_nodes(&lost.assignment), &lost.reason),
        (vec!["n1", "n2"], &Reason::Lost("n0".into()))
    );
    let heavy = Measurements {
        loads: [("o0:0".into(), 2.0)].into(),
        rates: Vec::new(),
    };
    assert_eq!(
        review(Problem::measured(&job, &nodes, &heavy).unwrap()).reason,
        Reason::Overloaded("n0".into())
    );
}

#[test]
#[ignore = "needs CONVOY_REFERENCE_DATA"]
#[expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "the reference problems are files"
)]
fn the_reference_problems_are_placed_near_their_best_known_costs() {
    let folder = PathBuf::from(env::var_os("CONVOY_REFERENCE_DATA").unwrap()).join("placement");
    let file = fs::File::open(folder.join("reference.csv")).unwrap();
    let mut table = convoy_table::Table::open(file, &["name", "round_robin", "best"]).unwrap();
    let mut ratios = Vec::new();
    while let Some(row) = table.next_row().unwrap() {
        let name = row.text(0).unwrap();
        let job = Job::from_json(&fs::read_to_string(folder.join(format!("{name}.json"))).unwrap())
            .unwrap();
        let cut = |strategy| checked(&job, &job.nodes, &place(&job, &job.nodes, strategy)).0;
        assert_near(cut(Strategy::RoundRobin), row.number(1).unwrap());
        let (refined, best) = (cut(Strategy::Refine), row.number(2).unwrap());
        assert!(
            refined <= cut(Strategy::T3) + 1e-6 && refined <= best * 1.07,
            "{name}: {refined} for {best}"
        );
        ratios.push(refined / best);
    }
    assert!(
        ratios.iter().sum::<f64>() / ratios.len() as f64 <= 1.01,
        "{ratios:?}"
    );
}
