//! What each worker is told when it starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::wiring::{Wiring, pairs, wire};
use crate::{Assignment, Error, Job, Operator, Seat, error::check_limit};

/// The most task pairs in a job that runs. Each has counters, and a line in every report.
pub const MAX_RUNNING_PAIRS: usize = 200_000;
/// The most pairs of workers that talk to each other. Each holds sockets at both ends.
pub const MAX_LINKS: usize = 20_000;
/// The most tasks in one built-in worker, where each is a thread.
pub const MAX_THREADS: usize = 1000;
/// Millions of terms, for a batch's operator that states no `work`.
const DEFAULT_WORK: f64 = 10.0;

/// Everything that one worker needs to know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The job's name.
    pub name: String,
    /// The job's number.
    pub job: u64,
    /// How many times the job has been started, this time included.
    pub generation: u32,
    /// Starts the names of the local sockets of this job and generation, and of no other.
    pub sockets: String,
    /// The worker's number among all of the job's.
    pub index: usize,
    /// Where it runs.
    pub seat: Seat,
    /// The names of its tasks.
    pub tasks: Vec<String>,
    /// The workers that it sends tuples to or gets tuples from.
    pub peers: Vec<Peer>,
    /// What it runs.
    pub program: Program,
}

/// Another worker of the job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// Its number among all of the job's workers.
    pub index: usize,
    /// Where it runs.
    pub seat: Seat,
    /// The names of its tasks.
    pub tasks: Vec<String>,
    /// How to reach it, if it is on another host.
    pub flows: Option<Flows>,
}

/// The two stream flows between a pair of workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flows {
    /// The coflow's number.
    pub coflow: u64,
    /// The coflow's secret.
    pub token: [u8; 16],
    /// The index of the flow to the peer.
    pub send: u32,
    /// The index of the flow from the peer.
    pub receive: u32,
}

/// What a worker runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// The user's program and its arguments.
    Command(Vec<String>),
    /// So many terms of a series for π.
    Pi(u64),
    /// The built-in stream tasks.
    Streams(Wiring),
}

impl Plan {
    /// The plan of one task of a batch. The job's number and the generation are left to the caller.
    pub fn of_task(job: &Job, operator: &Operator, task: String, seat: Seat) -> Self {
        let pi = || Program::Pi((operator.work.unwrap_or(DEFAULT_WORK) * 1e6) as u64);
        Self::new(
            job,
            0,
            seat,
            vec![task],
            job.command.clone().map_or_else(pi, Program::Command),
        )
    }

    fn new(job: &Job, index: usize, seat: Seat, tasks: Vec<String>, program: Program) -> Self {
        let (name, sockets) = (job.name.clone(), String::new());
        Self {
            name,
            job: 0,
            generation: 0,
            sockets,
            index,
            seat,
            tasks,
            peers: Vec::new(),
            program,
        }
    }
}

/// Refuses a job that can be placed, but is too large to run.
pub fn check_runnable(job: &Job) -> Result<(), Error> {
    let mut count = 0_usize;
    for (stream, (from, to)) in job.streams.iter().zip(job.stream_ends()?) {
        let receivers = stream.grouping.receivers(0, job.operators[to].tasks).len();
        count = count.saturating_add(job.operators[from].tasks * receivers);
    }
    check_limit(count, MAX_RUNNING_PAIRS, "task pairs in a running job")?;
    if job.command.is_none() && !job.streams.is_empty() {
        let tasks = job.operators.iter().map(|operator| operator.tasks).sum();
        check_limit(
            job.tasks_per_worker.min(tasks),
            MAX_THREADS,
            "tasks in one built-in worker",
        )?;
    }
    Ok(())
}

/// The plans of a stream job's workers, in order of seat. With `flat_out`, sources emit as fast as they can.
///
/// Numbers, socket names and flows are left to the caller.
pub fn plans(job: &Job, assignment: &Assignment, flat_out: bool) -> Result<Vec<Plan>, Error> {
    check_runnable(job)?;
    let names: Vec<String> = job.tasks().map(|(name, _)| name).collect();
    let mut members = BTreeMap::<&Seat, Vec<usize>>::new();
    for (task, name) in names.iter().enumerate() {
        let missing = || Error::Invalid(format!("the assignment lacks the task {name:?}"));
        members
            .entry(assignment.get(name).ok_or_else(missing)?)
            .or_default()
            .push(task);
    }
    let workers: Vec<(&Seat, Vec<usize>)> = members.into_iter().collect();
    let mut places = vec![(0, 0); names.len()];
    for (worker, (_, tasks)) in workers.iter().enumerate() {
        tasks
            .iter()
            .enumerate()
            .for_each(|(slot, &task)| places[task] = (worker, slot));
    }
    let pairs = pairs(job)?;
    let ends = pairs
        .iter()
        .map(|pair| (places[pair.from].0, places[pair.to].0))
        .filter(|(a, b)| a != b);
    let links: BTreeSet<(usize, usize)> = ends.flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    check_limit(
        links.len() / 2,
        MAX_LINKS,
        "pairs of workers that exchange tuples",
    )?;

    let named = |worker: usize| {
        workers[worker]
            .1
            .iter()
            .map(|&task| names[task].clone())
            .collect()
    };
    let wirings = wire(job, &names, &pairs, &places, flat_out);
    let plans = wirings.into_iter().enumerate().map(|(index, wiring)| {
        let program = job
            .command
            .clone()
            .map_or(Program::Streams(wiring), Program::Command);
        let peers = links
            .range((index, 0)..(index + 1, 0))
            .map(|&(_, index)| Peer {
                index,
                seat: workers[index].0.clone(),
                tasks: named(index),
                flows: None,
            });
        let plan = Plan::new(job, index, workers[index].0.clone(), named(index), program);
        Plan {
            peers: peers.collect(),
            ..plan
        }
    });
    Ok(plans.collect())
}
