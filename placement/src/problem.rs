//! A job on given nodes, and what an assignment of it costs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Job, Node,
    error::{check_amount, check_limit},
    graph::{Graph, to_cores, to_load},
    job::MAX_PAIRS,
    layout::{Bin, Layout},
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

/// What an assignment costs. Rates are MB/s.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Traffic between tasks on different nodes.
    pub cut: f64,
    /// Traffic between different workers of the same node.
    pub worker_cut: f64,
    /// All traffic between tasks.
    pub total_rate: f64,
    /// The largest share of a link's rate that is asked of it, either way. May pass 1.
    pub busiest_link: f64,
    /// One for each of the problem's nodes, in order.
    pub nodes: Vec<NodeUse>,
}

/// What an assignment asks of one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeUse {
    /// The node's name.
    pub name: String,
    /// Cores needed, which pass the capacity if the assignment was made for other loads.
    pub load: f64,
    /// Cores available.
    pub capacity: f64,
    /// How many tasks it runs.
    pub tasks: usize,
    /// How many workers it runs.
    pub workers: usize,
    /// MB/s to other nodes.
    pub sent: f64,
    /// MB/s from other nodes.
    pub received: f64,
}

/// A valid job together with the nodes that it may use.
#[derive(Debug, Clone)]
pub struct Problem {
    pub(crate) graph: Graph,
    pub(crate) nodes: Vec<Node>,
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
        let ends = job.stream_ends()?;
        node::validate(nodes)?;
        check_limit(measurements.rates.len(), MAX_PAIRS, "measured task pairs")?;
        let task_names: Vec<String> = job.tasks().map(|(name, _)| name).collect();
        let numbers: FxHashMap<&String, usize> = task_names.iter().zip(0..).collect();
        let number = |name: &String| {
            let unknown =
                || Error::Invalid(format!("a measurement names the unknown task {name:?}"));
            numbers.get(name).copied().ok_or_else(unknown)
        };
        let mut graph = Graph::of_tasks(job);
        for (task, &load) in &measurements.loads {
            check_amount(load, format_args!("the measured load of {task:?}"))?;
            graph.tasks[number(task)?].load = to_load(load);
        }
        for PairRate { from, to, rate } in &measurements.rates {
            check_amount(
                *rate,
                format_args!("the measured rate from {from:?} to {to:?}"),
            )?;
            graph.add_pair(number(from)?, number(to)?, *rate);
        }
        if measurements.rates.is_empty() {
            for (stream, (from, to)) in job.streams.iter().zip(ends) {
                graph.add_stream(from, to, stream.grouping, stream.rate);
            }
        }
        graph.finish();
        let bins = nodes
            .iter()
            .map(|node| Bin::of(node, job.tasks_per_worker))
            .collect();
        Ok(Self {
            graph,
            nodes: nodes.to_vec(),
            bins,
            task_names,
            tasks_per_worker: job.tasks_per_worker,
        })
    }

    /// Costs an assignment of every task to known nodes, whether or not it is within their capacity.
    pub fn evaluate(&self, assignment: &Assignment) -> Result<Evaluation, Error> {
        let seats = self.seats(assignment)?;
        let node_of = self.node_numbers(&seats).map_err(|seat| {
            Error::Invalid(format!(
                "the assignment names the unknown node {:?}",
                seat.node
            ))
        })?;
        let by_node = Layout::new(&self.graph, &self.bins, &node_of);
        let mut workers = FxHashMap::default();
        let mut workers_on = vec![0; self.nodes.len()];
        let mut worker_of = Vec::new();
        for (seat, &node) in seats.iter().zip(&node_of) {
            let next = workers.len();
            worker_of.push(*workers.entry((node, seat.worker)).or_insert(next));
            workers_on[node] += workers.len() - next;
        }
        let worker_bins = vec![
            Bin {
                capacity: 0,
                max_tasks: 0,
                link: 1.0
            };
            workers.len()
        ];
        let by_worker = Layout::new(&self.graph, &worker_bins, &worker_of);
        let total_rate = self.graph.total_rate() + 0.0;
        // Totals are differences of sums, which leave a trace where they should leave nothing.
        let clean = |rate: f64| if rate > total_rate * 1e-12 { rate } else { 0.0 };
        let nodes = self.nodes.iter().zip(&by_node.totals).zip(workers_on);
        let nodes = nodes.map(|((node, totals), workers)| NodeUse {
            name: node.name.clone(),
            load: (to_cores(totals.load) * 1e9).round() / 1e9,
            capacity: node.capacity,
            tasks: totals.tasks,
            workers,
            sent: clean(totals.up),
            received: clean(totals.down),
        });
        let cut = clean(by_node.cut());
        Ok(Evaluation {
            cut,
            worker_cut: clean(by_worker.cut() - cut),
            total_rate,
            busiest_link: if cut > 0.0 {
                by_node.busiest_link()
            } else {
                0.0
            },
            nodes: nodes.collect(),
        })
    }

    /// Each task's seat, in task order.
    pub(crate) fn seats<'a>(&self, assignment: &'a Assignment) -> Result<Vec<&'a Seat>, Error> {
        if assignment.len() > self.task_names.len() {
            return Err(Error::invalid(
                "the assignment has tasks that the job does not",
            ));
        }
        let missing = |name| Error::Invalid(format!("the assignment lacks the task {name:?}"));
        self.task_names
            .iter()
            .map(|name| assignment.get(name).ok_or_else(|| missing(name)))
            .collect()
    }

    /// Each seat's node by number, or the first seat on an unknown node.
    pub(crate) fn node_numbers<'a>(&self, seats: &[&'a Seat]) -> Result<Vec<usize>, &'a Seat> {
        let numbers: FxHashMap<&String, usize> =
            self.nodes.iter().map(|node| &node.name).zip(0..).collect();
        seats
            .iter()
            .map(|&seat| numbers.get(&seat.node).copied().ok_or(seat))
            .collect()
    }
}
