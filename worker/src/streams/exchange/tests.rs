//! Whole jobs on exchanges that are stepped by hand.

use convoy_placement::{
    Assignment, Grouping, Job, Operator, Seat, Stream,
    running::{Program, is_drained, plans},
};

use super::*;
use crate::streams::{program::Program as _, synthetic::Synthetic};

struct Workers {
    all: Vec<(Plan, Exchange)>,
    now: Duration,
}

impl Workers {
    /// Deals the tasks to `count` workers.
    fn new(job: &Job, count: usize, flat_out: bool) -> Self {
        let seat = |task: usize| Seat {
            node: "a".into(),
            worker: task % count,
        };
        let assignment: Assignment = job
            .tasks()
            .enumerate()
            .map(|(task, (name, _))| (name, seat(task)))
            .collect();
        let all = plans(job, &assignment, flat_out)
            .unwrap()
            .into_iter()
            .map(|plan| {
                let Program::Streams(wiring) = &plan.program else {
                    panic!("not built in")
                };
                let exchange = Exchange::new(&plan, wiring);
                (plan, exchange)
            });
        Self {
            all: all.collect(),
            now: Duration::ZERO,
        }
    }

    /// One tick, in which each task but those of the operator `stuck` does one batch.
    fn step(&mut self, stuck: &str) {
        self.now += TICK;
        for worker in 0..self.all.len() {
            let (plan, exchange) = &mut self.all[worker];
            exchange.tick();
            for (task, _) in plan
                .tasks
                .iter()
                .enumerate()
                .filter(|(_, name)| !name.starts_with(stuck))
            {
                if let Ok(batch) = exchange.begin(task, self.now) {
                    let emitted = Synthetic::new(0.0, 20).process(&batch).unwrap();
                    exchange.finish(task, &batch, &emitted, 0.0);
                }
            }
            let outgoing: Vec<_> = plan
                .peers
                .iter()
                .zip(0..)
                .map(|(to, at)| (to.index, exchange.collect(at)))
                .collect();
            for (to, messages) in outgoing {
                let (plan, exchange) = &mut self.all[to];
                let from = plan
                    .peers
                    .iter()
                    .position(|peer| peer.index == worker)
                    .unwrap();
                for message in messages {
                    exchange.deliver(from, message).unwrap();
                }
            }
        }
    }

    fn run(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.step("nobody");
        }
    }

    fn drain(&mut self) {
        for (_, exchange) in &mut self.all {
            exchange.drain();
        }
        for _ in 0..2000 {
            self.run(1);
            let counts = self
                .all
                .iter_mut()
                .filter_map(|(_, exchange)| exchange.report(self.now).counts);
            if is_drained(&counts.collect::<Vec<_>>().iter().collect::<Vec<_>>()) {
                return;
            }
        }
        panic!("it never drained");
    }

    fn processed(&self, operator: &str) -> u64 {
        let tasks = self.all.iter().flat_map(|(_, exchange)| &exchange.tasks);
        tasks
            .filter(|task| task.name.starts_with(operator))
            .map(|task| task.processed)
            .sum()
    }
}

fn job(streams: &[(&str, &str, Grouping, f64)]) -> Job {
    let operators = ["a", "b", "c"].map(|name| Operator::new(name, 3, 0.01));
    let streams = streams
        .iter()
        .map(|&(from, to, grouping, rate)| Stream::new(from, to, grouping, rate));
    Job::new(operators.into(), streams.collect())
}

#[test]
fn each_grouping_carries_its_declared_rate() {
    for (grouping, copies) in [
        (Grouping::Shuffle, 1),
        (Grouping::Forward, 1),
        (Grouping::All, 3),
    ] {
        let mut workers = Workers::new(
            &job(&[
                ("a", "b", grouping, 0.3),
                ("b", "c", Grouping::Shuffle, 0.6),
            ]),
            2,
            false,
        );
        workers.run(200);
        workers.drain();
        let made = workers.processed("a");
        assert!(
            (2990..=3000).contains(&made),
            "{grouping:?} made {made} in 10 s"
        );
        assert_eq!(workers.processed("b"), made * copies, "{grouping:?}");
        assert_eq!(workers.processed("c"), made * 2, "{grouping:?}");
    }
}

#[test]
fn a_stuck_task_holds_back_the_sources() {
    let chain = job(&[
        ("a", "b", Grouping::Shuffle, 1.0),
        ("b", "c", Grouping::Shuffle, 1.0),
    ]);
    let mut workers = Workers::new(&chain, 4, true);
    for _ in 0..100 {
        workers.step("c");
    }
    let held = workers.processed("a");
    assert!(held < 200, "{held} tuples were made for a stuck sink");
    workers.run(100);
    assert!(workers.processed("c") > 10 * held);
}

#[test]
fn cycles_keep_moving_under_pressure_and_drain() {
    let cyclic = job(&[
        ("a", "b", Grouping::Shuffle, 1.0),
        ("b", "c", Grouping::Shuffle, 9.0),
        ("c", "b", Grouping::Shuffle, 4.0),
        ("c", "c", Grouping::Forward, 3.0),
    ]);
    for count in [1, 2, 4, 9] {
        let mut workers = Workers::new(&cyclic, count, true);
        workers.run(200);
        let before = workers.processed("a");
        workers.run(200);
        assert!(workers.processed("a") > before + 1000, "on {count} workers");
        workers.drain();
        let turns = workers.processed("c") as f64 / workers.processed("a") as f64;
        assert!((turns - 12.0).abs() < 0.1, "{turns} on {count} workers");
    }
}
