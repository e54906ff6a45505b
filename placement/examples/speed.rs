//! Times each strategy on generated jobs, and the default stability study.
//!
//! `cargo run --release -p convoy-placement --example speed`
#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::time::Instant;

use convoy_placement::{
    Error, Grouping, Job, Node, Operator, Problem, Strategy, Stream,
    stability::{Study, Workflow, analyse},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Pipelines of ten operators, on nodes of two sizes that they fill to 85%.
fn generate(operators: usize, tasks: usize, nodes: usize) -> Result<Problem, Error> {
    let mut dice = Xoshiro256PlusPlus::seed_from_u64(1);
    let operator = |n: usize| Operator::new(n.to_string(), tasks, f64::from(dice.random_range(2..=8)) / 4.0);
    let mut job = Job::new((0..operators).map(operator).collect(), Vec::new());
    for n in (0..operators).filter(|n| n % 10 != 0) {
        let grouping = if dice.random_bool(0.6) { Grouping::Shuffle } else { Grouping::Forward };
        job.streams.push(Stream::new(
            (n - 1).to_string(),
            n.to_string(),
            grouping,
            dice.random_range(10.0..200.0),
        ));
    }
    let small = job.tasks().map(|(_, operator)| operator.load).sum::<f64>() / 0.85 / (1.5 * nodes as f64);
    let node = |n: usize| Node::new(n.to_string(), small * (1 + n % 2) as f64);
    Problem::new(&job, &(0..nodes).map(node).collect::<Vec<_>>())
}

fn main() -> Result<(), Error> {
    println!(
        "{:>7} {:>6} {:>12} {:>8} {:>10} {:>8}",
        "tasks", "nodes", "strategy", "ms", "cut MB/s", "busiest"
    );
    for (operators, tasks, nodes) in [(10, 6, 8), (250, 20, 300), (10, 10_000, 10_000)] {
        let problem = generate(operators, tasks, nodes)?;
        for &strategy in Strategy::ALL {
            let start = Instant::now();
            let assignment = problem.place(strategy)?;
            let ms = start.elapsed().as_secs_f64() * 1e3;
            let evaluation = problem.evaluate(&assignment)?;
            let (tasks, cut, busiest) = (assignment.len(), evaluation.cut, evaluation.busiest_link);
            println!("{tasks:>7} {nodes:>6} {strategy:>12} {ms:>8.1} {cut:>10.1} {busiest:>8.4}");
        }
    }
    let start = Instant::now();
    analyse(&Study::default().simulate(&Workflow::montage())?)?;
    println!("stability study: {:.2?}", start.elapsed());
    Ok(())
}
