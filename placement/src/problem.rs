//! A job on given nodes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Job, Node,
    check::{check_amount, check_limit},
    error::rounded,
    graph::{Graph, GraphBuilder},
    job::MAX_PAIRS,
    layout::Bin,
    load::{Load, to_cores},
    node,
};

/// Where each task runs, by the task's name.
pub type Assignment = BTreeMap<String, Seat>;

/// Where one task runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat {
    /// The node's name.
    pub node: String,
    /// The worker's number within the node, from 0.
    pub worker: usize,
}

/// What a running job was seen to do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurements {
    /// Cores, by task name. A task that is absent keeps its declared load.
    pub loads: BTreeMap<String, f64>,
    /// If there are any, they replace all declared rates. A pair listed twice is summed.
    pub rates: Vec<PairRate>,
}

/// Traffic from one task to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairRate {
    /// The sending task.
    pub from: String,
    /// The receiving task.
    pub to: String,
    /// MB/s.
    pub rate: f64,
}

/// A valid job together with the nodes that it may use.
#[derive(Debug, Clone)]
pub struct Problem {
    pub(crate) graph: Graph,
    pub(crate) nodes: Vec<Node>,
    /// One for each node.
    pub(crate) bins: Vec<Bin>,
    pub(crate) task_names: Vec<String>,
    pub(crate) tasks_per_worker: usize,
}

impl Problem {
    /// The job with its declared loads and rates, on `nodes` (pass `&job.nodes` for its own).
    pub fn new(job: &Job, nodes: &[Node]) -> Result<Self, Error> {
        Self::measured(job, nodes, &Measurements::default())
    }

    /// The job with measured loads and rates in place of the declared ones.
    pub fn measured(job: &Job, nodes: &[Node], measurements: &Measurements) -> Result<Self, Error> {
        let stream_ends = job.stream_ends()?;
        node::validate(nodes)?;
        check_limit(measurements.rates.len(), MAX_PAIRS, "measured task pairs")?;
        let task_names = job.task_names();
        let mut graph = GraphBuilder::new(job);
        measurements.add_to(&mut graph, &task_names)?;
        if measurements.rates.is_empty() {
            for (stream, ends) in job.streams.iter().zip(stream_ends) {
                graph.add_stream(ends.from, ends.to, stream.grouping, stream.rate);
            }
        }
        let bins = nodes
            .iter()
            .map(|node| Bin::node(node, job.tasks_per_worker))
            .collect();
        Ok(Self {
            graph: graph.build(),
            nodes: nodes.to_vec(),
            bins,
            task_names,
            tasks_per_worker: job.tasks_per_worker,
        })
    }

    /// Refuses a job that plainly cannot fit, and says what it lacks.
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        let tasks = &self.graph.tasks;
        let all = self.nodes.iter().zip(&self.bins);
        let usable: Vec<(&Node, &Bin)> = all.filter(|(_, bin)| bin.max_tasks > 0).collect();

        let Some((largest, largest_bin)) = usable.iter().max_by_key(|(_, bin)| bin.capacity) else {
            return Err(Error::NoRoom(
                "there is no node with a free slot to place the job on".into(),
            ));
        };
        if let Some(task) = tasks
            .iter()
            .position(|task| task.load > largest_bin.capacity)
        {
            return Err(Error::NoRoom(format!(
                "task {:?} needs {} cores, but the most that is free is {}, on {:?}",
                self.task_names[task],
                rounded(to_cores(tasks[task].load)),
                rounded(largest.capacity),
                largest.name
            )));
        }
        let load = self.graph.total_load();
        let capacity: Load = usable.iter().map(|(_, bin)| bin.capacity).sum();
        if load > capacity {
            return Err(Error::NoRoom(format!(
                "the job needs {} cores, but only {} are free",
                rounded(to_cores(load)),
                rounded(usable.iter().map(|(node, _)| node.capacity).sum())
            )));
        }
        let max_tasks = usable.iter().map(|(_, bin)| bin.max_tasks);
        let slots = max_tasks.fold(0, usize::saturating_add);
        if tasks.len() > slots {
            return Err(Error::NoRoom(format!(
                "the job has {} tasks, but the nodes' slots hold {slots}; raise tasks_per_worker",
                tasks.len()
            )));
        }
        Ok(())
    }

    /// Each task's seat, in task order.
    pub(crate) fn seats<'a>(&self, assignment: &'a Assignment) -> Result<Vec<&'a Seat>, Error> {
        if assignment.len() > self.task_names.len() {
            return Err(Error::invalid(
                "the assignment has tasks that the job does not",
            ));
        }
        self.task_names
            .iter()
            .map(|name| seat_of(assignment, name))
            .collect()
    }

    /// The index of each seat's node, or the first name that is no node's.
    pub(crate) fn node_indices<'a>(&self, seats: &[&'a Seat]) -> Result<Vec<usize>, &'a str> {
        let names = self.nodes.iter().map(|node| node.name.as_str());
        let indices: FxHashMap<&str, usize> = names.zip(0..).collect();
        seats
            .iter()
            .map(|seat| seat.node.as_str())
            .map(|name| indices.get(name).copied().ok_or(name))
            .collect()
    }
}

pub(crate) fn seat_of<'a>(assignment: &'a Assignment, task: &str) -> Result<&'a Seat, Error> {
    let seat = assignment.get(task);
    seat.ok_or_else(|| Error::Invalid(format!("the assignment lacks the task {task:?}")))
}

impl Measurements {
    fn add_to(&self, graph: &mut GraphBuilder, task_names: &[String]) -> Result<(), Error> {
        let indices: FxHashMap<&String, usize> = task_names.iter().zip(0..).collect();
        let index_of = |name: &String| match indices.get(name) {
            Some(&index) => Ok(index),
            None => Err(Error::Invalid(format!(
                "a measurement names the unknown task {name:?}"
            ))),
        };
        for (task, &load) in &self.loads {
            check_amount(load, format_args!("the measured load of {task:?}"))?;
            graph.set_load(index_of(task)?, load);
        }
        for PairRate { from, to, rate } in &self.rates {
            check_amount(
                *rate,
                format_args!("the measured rate from {from:?} to {to:?}"),
            )?;
            graph.add_pair(index_of(from)?, index_of(to)?, *rate);
        }
        Ok(())
    }
}
