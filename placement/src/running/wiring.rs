//! How the built-in tasks must behave to have the loads and rates that a job file gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Grouping, Job};

const DEFAULT_TUPLE_BYTES: usize = 1000;
/// Tuples a second of a task that has no traffic, so that it still has its load.
const LONE_RATE: f64 = 100.0;
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// Large jobs report less often, so that reading reports stays a small part of the coordinator's time.
const REPORT_TIME_PER_PAIR: Duration = Duration::from_micros(50);

/// The built-in tasks of one worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wiring {
    /// The size of a tuple between workers.
    pub tuple_bytes: usize,
    /// How often the worker reports.
    pub report_every: Duration,
    /// In the order of the plan's task names.
    pub tasks: Vec<TaskPlan>,
}

/// One built-in task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskPlan {
    /// Seconds of CPU for each tuple.
    pub cpu: f64,
    /// Tuples a second that it makes up itself: 0 unless it is a source.
    pub source_rate: f64,
    /// Where its tuples go.
    pub lanes: Vec<Lane>,
}

/// Tuples from one task to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    /// The receiving task's name.
    pub to: String,
    /// Its worker's index.
    pub worker: usize,
    /// Its position among that worker's tasks.
    pub slot: usize,
    /// Tuples sent for each one processed.
    pub share: f64,
    /// From 0 to 1. It staggers the lanes of a shuffle, so that they take turns.
    pub phase: f64,
    /// It closes a cycle.
    pub feedback: bool,
}

pub(super) struct Pair {
    pub(super) from: usize,
    pub(super) to: usize,
    /// Tuples a second that it carries.
    rate: f64,
    /// Tuples a second that its sender emits on the whole stream.
    emitted: f64,
    phase: f64,
    feedback: bool,
}

/// Every pair of tasks that a stream joins, by number.
pub(super) fn pairs(job: &Job) -> Result<Vec<Pair>, Error> {
    let ends = job.stream_ends()?;
    let mut firsts = vec![0];
    job.operators
        .iter()
        .for_each(|operator| firsts.push(firsts[firsts.len() - 1] + operator.tasks));
    let feedback = back_edges(job.operators.len(), &ends);
    let mut pairs = Vec::new();
    for ((stream, &(from, to)), feedback) in job.streams.iter().zip(&ends).zip(feedback) {
        let senders = job.operators[from].tasks;
        let emitted =
            stream.actual_rate.unwrap_or(stream.rate) * 1e6 / (tuple_bytes(job) * senders) as f64;
        for sender in 0..senders {
            let receivers = stream.grouping.receivers(sender, job.operators[to].tasks);
            let ways = if stream.grouping == Grouping::Shuffle {
                receivers.len()
            } else {
                1
            };
            pairs.extend(receivers.map(|receiver| Pair {
                from: firsts[from] + sender,
                to: firsts[to] + receiver,
                rate: emitted / ways as f64,
                emitted,
                phase: ((receiver + sender) % ways) as f64 / ways as f64,
                feedback,
            }));
        }
    }
    Ok(pairs)
}

fn tuple_bytes(job: &Job) -> usize {
    job.tuple_bytes.unwrap_or(DEFAULT_TUPLE_BYTES)
}

/// Which edges a depth-first search from the sources finds to close a cycle. The rest form none.
fn back_edges(vertices: usize, edges: &[(usize, usize)]) -> Vec<bool> {
    let (mut leaving, mut fed) = (vec![Vec::new(); vertices], vec![false; vertices]);
    for (edge, &(from, to)) in edges.iter().enumerate() {
        leaving[from].push(edge);
        fed[to] = true;
    }
    let mut roots: Vec<usize> = (0..vertices).collect();
    roots.sort_by_key(|&vertex| fed[vertex]);
    let (mut back, mut on_path) = (vec![false; edges.len()], vec![false; vertices]);
    for root in roots {
        let mut path = vec![root];
        while let Some(&vertex) = path.last() {
            on_path[vertex] = true;
            match leaving[vertex].pop() {
                Some(edge) if on_path[edges[edge].1] => back[edge] = true,
                Some(edge) => path.push(edges[edge].1),
                None => {
                    on_path[vertex] = false;
                    path.pop();
                }
            }
        }
    }
    back
}

/// Each worker's wiring. `places` gives each task's worker and its position there.
pub(super) fn wire(
    job: &Job,
    names: &[String],
    pairs: &[Pair],
    places: &[(usize, usize)],
    flat_out: bool,
) -> Vec<Wiring> {
    let (mut forward, mut fed_back) = (vec![0.0; names.len()], vec![0.0; names.len()]);
    let mut outputs = vec![Vec::new(); names.len()];
    // Less than a tuple a decade is none, which keeps every share finite.
    for pair in pairs.iter().filter(|pair| pair.rate > 1e-9) {
        (if pair.feedback {
            &mut fed_back
        } else {
            &mut forward
        })[pair.to] += pair.rate;
        outputs[pair.from].push(pair);
    }
    let empty = Wiring {
        tuple_bytes: tuple_bytes(job),
        report_every: REPORT_INTERVAL.max(REPORT_TIME_PER_PAIR * pairs.len() as u32),
        tasks: Vec::new(),
    };
    let mut wirings = vec![
        empty;
        places
            .iter()
            .map(|&(worker, _)| worker + 1)
            .max()
            .unwrap_or(0)
    ];
    for (task, (_, operator)) in job.tasks().enumerate() {
        let most = outputs[task]
            .iter()
            .map(|pair| pair.emitted)
            .reduce(f64::max);
        let own = if forward[task] > 0.0 {
            0.0
        } else {
            most.unwrap_or(LONE_RATE)
        };
        let processed = own + forward[task] + fed_back[task];
        let lanes = outputs[task].iter().map(|pair| Lane {
            to: names[pair.to].clone(),
            worker: places[pair.to].0,
            slot: places[pair.to].1,
            share: pair.rate / processed,
            phase: pair.phase,
            feedback: pair.feedback,
        });
        wirings[places[task].0].tasks.push(TaskPlan {
            cpu: operator.actual_load.unwrap_or(operator.load) / processed,
            source_rate: if flat_out && own > 0.0 && most.is_some() {
                own.max(1e9)
            } else {
                own
            },
            lanes: lanes.collect(),
        });
    }
    wirings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_edges_that_close_a_cycle_are_feedback() {
        // The source is 3. 0 and 1 form a cycle, 2 feeds itself, and 3 to 2 is a shortcut.
        let edges = [(1, 0), (0, 1), (1, 2), (2, 2), (3, 0), (3, 2)];
        assert_eq!(
            back_edges(4, &edges),
            [true, false, false, true, false, false]
        );
    }
}
