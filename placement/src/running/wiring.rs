//! How the built-in tasks must behave to have the loads and rates that a job file gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pairs::{TaskPair, tuple_bytes};
use crate::Job;

/// Tuples a second of a task that has no traffic, so that it still has its load.
const LONE_RATE: f64 = 100.0;
/// Tuples a second below which a pair carries none: less than one a decade. This keeps every share
/// finite.
const MIN_RATE: f64 = 1e-9;
/// More tuples a second than any source can emit.
const FLAT_OUT_RATE: f64 = 1e9;
/// Roughly the seconds that a word count's task spends on a tuple, by which its batches are sized.
const WORD_COUNT_CPU: f64 = 50e-6;
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// Large jobs report less often, so that reading reports stays a small part of the coordinator's
/// time.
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

/// Where a task runs.
#[derive(Clone, Copy, Default)]
pub(super) struct TaskAddress {
    pub(super) worker: usize,
    /// Its position among that worker's tasks.
    pub(super) slot: usize,
}

/// The tuples that pass through one task. Rates are tuples a second.
#[derive(Clone, Default)]
struct Traffic<'a> {
    /// From pairs that close no cycle. A task with none of this is a source.
    forward_input: f64,
    feedback_input: f64,
    outputs: Vec<&'a TaskPair>,
}

impl Traffic<'_> {
    /// The tuples a second that the task makes up itself: enough for its busiest stream.
    fn source_rate(&self) -> f64 {
        if self.forward_input > 0.0 {
            return 0.0;
        }
        let streams = self.outputs.iter().map(|pair| pair.sender_rate);
        streams.reduce(f64::max).unwrap_or(LONE_RATE)
    }
}

/// Each worker's wiring. `names` and `addresses` have an item for each task.
pub(super) fn wire(
    job: &Job,
    names: &[String],
    pairs: &[TaskPair],
    addresses: &[TaskAddress],
    flat_out: bool,
) -> Vec<Wiring> {
    let empty = Wiring {
        tuple_bytes: tuple_bytes(job),
        report_every: REPORT_INTERVAL.max(REPORT_TIME_PER_PAIR * pairs.len() as u32),
        tasks: Vec::new(),
    };
    let last_worker = addresses.iter().map(|address| address.worker).max();
    let mut wirings = vec![empty; last_worker.map_or(0, |last| last + 1)];

    // Any pair of a word count may carry words, whatever rate is declared for it.
    let counts_words = job.input.is_some();
    let carrying = pairs
        .iter()
        .filter(|pair| counts_words || pair.rate > MIN_RATE);
    let traffic_by_task = traffic_by_task(carrying, names.len());
    for (task, (_, operator)) in job.tasks().enumerate() {
        let traffic = &traffic_by_task[task];
        let mut source_rate = traffic.source_rate();
        let processed = source_rate + traffic.forward_input + traffic.feedback_input;
        if flat_out && source_rate > 0.0 && !traffic.outputs.is_empty() {
            source_rate = source_rate.max(FLAT_OUT_RATE);
        }
        let lanes = traffic.outputs.iter().map(|pair| Lane {
            to: names[pair.to].clone(),
            worker: addresses[pair.to].worker,
            slot: addresses[pair.to].slot,
            share: if counts_words {
                1.0
            } else {
                pair.rate / processed
            },
            phase: pair.phase,
            feedback: pair.feedback,
        });
        let load = operator.actual_load.unwrap_or(operator.load);
        wirings[addresses[task].worker].tasks.push(TaskPlan {
            cpu: if counts_words {
                WORD_COUNT_CPU
            } else {
                load / processed
            },
            // A reader goes by its file.
            source_rate: if counts_words { 0.0 } else { source_rate },
            lanes: lanes.collect(),
        });
    }
    wirings
}

fn traffic_by_task<'a>(
    pairs: impl Iterator<Item = &'a TaskPair>,
    task_count: usize,
) -> Vec<Traffic<'a>> {
    let mut traffic = vec![Traffic::default(); task_count];
    for pair in pairs {
        if pair.feedback {
            traffic[pair.to].feedback_input += pair.rate;
        } else {
            traffic[pair.to].forward_input += pair.rate;
        }
        traffic[pair.from].outputs.push(pair);
    }
    traffic
}
