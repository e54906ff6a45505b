//! What each worker is told when it starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    pairs::{TaskPair, task_pairs},
    wiring::{TaskAddress, Wiring, wire},
};
use crate::{Assignment, Error, Job, Operator, Seat, check::check_limit, problem::seat_of};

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
        let terms = operator.work.unwrap_or(DEFAULT_WORK) * 1e6;
        Self::new(job, 0, seat, vec![task], Program::Pi(terms as u64))
    }

    /// The worker runs the job's command if it has one, and otherwise `built_in`.
    fn new(job: &Job, index: usize, seat: Seat, tasks: Vec<String>, built_in: Program) -> Self {
        Self {
            name: job.name.clone(),
            job: 0,
            generation: 0,
            sockets: String::new(),
            index,
            seat,
            tasks,
            peers: Vec::new(),
            program: job.command.clone().map_or(built_in, Program::Command),
        }
    }
}

/// Refuses a job that can be placed, but is too large to run.
pub fn check_runnable(job: &Job) -> Result<(), Error> {
    let mut pairs = 0_usize;
    for (stream, ends) in job.streams.iter().zip(job.stream_ends()?) {
        let senders = job.operators[ends.from].tasks;
        let receivers_each = stream.grouping.receivers(0, job.operators[ends.to].tasks);
        pairs = pairs.saturating_add(senders * receivers_each.len());
    }
    check_limit(pairs, MAX_RUNNING_PAIRS, "task pairs in a running job")?;
    if job.command.is_none() && !job.streams.is_empty() {
        let threads = job.tasks_per_worker.min(job.task_count());
        check_limit(threads, MAX_THREADS, "tasks in one built-in worker")?;
    }
    Ok(())
}

/// The plans of a stream job's workers, in order of seat. With `flat_out`, sources emit as fast as
/// they can.
///
/// Numbers, socket names and flows are left to the caller.
pub fn plans(job: &Job, assignment: &Assignment, flat_out: bool) -> Result<Vec<Plan>, Error> {
    check_runnable(job)?;
    let names = job.task_names();
    let (workers, addresses) = group_by_seat(&names, assignment)?;
    let pairs = task_pairs(job)?;
    let peers = peers_by_worker(&pairs, &addresses, workers.len())?;
    let wirings = wire(job, &names, &pairs, &addresses, flat_out);

    let mut plans = Vec::new();
    for (index, wiring) in wirings.into_iter().enumerate() {
        let Peer { seat, tasks, .. } = workers[index].clone();
        let mut plan = Plan::new(job, index, seat, tasks, Program::Streams(wiring));
        plan.peers = peers[index]
            .iter()
            .map(|&peer| workers[peer].clone())
            .collect();
        plans.push(plan);
    }
    Ok(plans)
}

/// Every worker as the others see it, in order of seat, and the address of every task.
fn group_by_seat(
    task_names: &[String],
    assignment: &Assignment,
) -> Result<(Vec<Peer>, Vec<TaskAddress>), Error> {
    let mut by_seat = BTreeMap::<&Seat, Vec<usize>>::new();
    for (task, name) in task_names.iter().enumerate() {
        let seat = seat_of(assignment, name)?;
        by_seat.entry(seat).or_default().push(task);
    }
    let mut workers = Vec::new();
    let mut addresses = vec![TaskAddress::default(); task_names.len()];
    for (worker, (seat, tasks)) in by_seat.into_iter().enumerate() {
        for (slot, &task) in tasks.iter().enumerate() {
            addresses[task] = TaskAddress { worker, slot };
        }
        workers.push(Peer {
            index: worker,
            seat: seat.clone(),
            tasks: tasks.iter().map(|&task| task_names[task].clone()).collect(),
            flows: None,
        });
    }
    Ok((workers, addresses))
}

/// For each worker, the others that it sends tuples to or gets tuples from.
fn peers_by_worker(
    pairs: &[TaskPair],
    addresses: &[TaskAddress],
    worker_count: usize,
) -> Result<Vec<BTreeSet<usize>>, Error> {
    let mut peers = vec![BTreeSet::new(); worker_count];
    for pair in pairs {
        let sender = addresses[pair.from].worker;
        let receiver = addresses[pair.to].worker;
        if sender != receiver {
            peers[sender].insert(receiver);
            peers[receiver].insert(sender);
        }
    }
    let links = peers.iter().map(BTreeSet::len).sum::<usize>() / 2;
    check_limit(links, MAX_LINKS, "pairs of workers that exchange tuples")?;
    Ok(peers)
}
