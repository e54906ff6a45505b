//! A job on given nodes.

use std::{collections::BTreeMap, fmt::Display};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Job, Node, Operator,
    check::{check_amount, check_limit},
    error::rounded,
    graph::{Graph, GraphBuilder},
    job::MAX_PAIRS,
    layout::{Bin, Layout},
    links::Racks,
    load::{Load, to_cores},
    node,
    rules::{self, Rules},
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
    pub(crate) racks: Racks,
    /// The job's operators, if it has rules, each with the load of its lightest task.
    ruled_operators: Vec<Operator>,
    pub(crate) task_names: Vec<String>,
    pub(crate) tasks_per_worker: usize,
}

/// Measured loads differ from task to task, and only the least proves that a job cannot fit.
fn with_least_loads(job: &Job, graph: &Graph) -> Vec<Operator> {
    let mut least = vec![Load::MAX; job.operators.len()];
    for task in &graph.tasks {
        least[task.operator] = least[task.operator].min(task.load);
    }
    let mut operators = job.operators.clone();
    for (operator, least) in operators.iter_mut().zip(least) {
        operator.load = to_cores(least);
    }
    operators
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
        let mut graph = graph.build();
        graph.rules = Rules::of(job, nodes);
        let has_rules = graph.rules.is_some();
        let racks = Racks::of(nodes);
        let bins = nodes.iter().enumerate().map(|(index, node)| Bin {
            rack: racks.index_of(node),
            node: if has_rules { index } else { 0 },
            ..Bin::node(node, job.tasks_per_worker)
        });
        Ok(Self {
            nodes: nodes.to_vec(),
            bins: bins.collect(),
            racks,
            ruled_operators: match has_rules {
                true => with_least_loads(job, &graph),
                false => Vec::new(),
            },
            graph,
            task_names,
            tasks_per_worker: job.tasks_per_worker,
        })
    }

    /// The tasks on these nodes, with the traffic on every link.
    pub(crate) fn layout(&self, node_of: &[usize]) -> Layout<'_> {
        Layout::new(&self.graph, &self.bins, node_of).with_racks(&self.racks.bins)
    }

    /// Whether it matters which of two nodes of the same size and link is used.
    pub(crate) fn has_uneven_links(&self) -> bool {
        !self.racks.bins.is_empty() || self.nodes.iter().any(|node| !node.busy.is_idle())
    }

    /// The nodes have enough in all, but `method` could not pack the tasks into them.
    pub(crate) fn no_fit(&self, method: impl Display) -> Error {
        Error::NoRoom(match self.graph.rules {
            Some(_) => format!(
                "{method} found no way to give all tasks their cores, memory and resources while \
                 keeping them pinned and apart as the job asks; add hosts, or ask for less"
            ),
            None => format!(
                "the nodes have enough capacity in all, but {method} found no way to fit the tasks \
                 into it; add capacity, or split the heaviest tasks"
            ),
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
        let usable: Vec<&Node> = usable.into_iter().map(|(node, _)| node).collect();
        rules::check_possible(&self.ruled_operators, &usable)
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
