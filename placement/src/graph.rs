//! Tasks and the traffic between them, without listing every pair of a shuffle.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Grouping, Job};

/// Cores in fixed point, so that loads added and taken away millions of times do not drift.
pub(crate) type Load = i128;
const CORE: f64 = (1u64 << 50) as f64;

pub(crate) fn to_load(cores: f64) -> Load {
    (cores * CORE) as Load
}

pub(crate) fn to_cores(load: Load) -> f64 {
    load as f64 / CORE
}

/// Traffic with a task or operator, both ways together.
pub(crate) type Edge = (usize, f64);

#[derive(Debug, Clone, Default)]
pub(crate) struct Task {
    pub(crate) operator: usize,
    pub(crate) load: Load,
    /// MB/s to other tasks.
    pub(crate) sent: f64,
    /// MB/s from other tasks.
    pub(crate) received: f64,
    /// Traffic with single tasks, heaviest first.
    pub(crate) pairs: Vec<Edge>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Group {
    pub(crate) tasks: Range<usize>,
    /// Traffic between each of these tasks and each task of an operator, heaviest first.
    pub(crate) blocks: Vec<Edge>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Graph {
    pub(crate) tasks: Vec<Task>,
    pub(crate) operators: Vec<Group>,
}

impl Graph {
    /// The job's tasks, with no traffic yet.
    pub(crate) fn of_tasks(job: &Job) -> Self {
        let mut graph = Self::default();
        for (number, operator) in job.operators.iter().enumerate() {
            let tasks = graph.tasks.len()..graph.tasks.len() + operator.tasks;
            let task = Task {
                operator: number,
                load: to_load(operator.load),
                ..Task::default()
            };
            graph.tasks.resize(tasks.end, task);
            graph.operators.push(Group {
                tasks,
                blocks: Vec::new(),
            });
        }
        graph
    }

    pub(crate) fn add_stream(&mut self, from: usize, to: usize, grouping: Grouping, rate: f64) {
        let (senders, receivers) = (
            self.operators[from].tasks.clone(),
            self.operators[to].tasks.clone(),
        );
        let output = rate / senders.len() as f64;
        match grouping {
            Grouping::Shuffle => self.add_block(from, to, output / receivers.len() as f64),
            Grouping::All => self.add_block(from, to, output),
            Grouping::Global | Grouping::Forward => {
                for (index, sender) in senders.enumerate() {
                    let receiver =
                        receivers.start + grouping.receivers(index, receivers.len()).start;
                    self.add_pair(sender, receiver, output);
                }
            }
        }
    }

    pub(crate) fn add_pair(&mut self, from: usize, to: usize, rate: f64) {
        if from != to && rate > 0.0 {
            self.tasks[from].sent += rate;
            self.tasks[to].received += rate;
            self.tasks[from].pairs.push((to, rate));
            self.tasks[to].pairs.push((from, rate));
        }
    }

    /// Until `finish`, an operator's blocks hold only what it sends.
    fn add_block(&mut self, from: usize, to: usize, rate: f64) {
        if rate > 0.0 {
            self.operators[from].blocks.push((to, rate));
        }
    }

    /// Call once, after the last stream or pair is added.
    pub(crate) fn finish(&mut self) {
        let mut totals = vec![(0.0, 0.0); self.operators.len()];
        let sent: Vec<Vec<Edge>> = self
            .operators
            .iter()
            .map(|group| group.blocks.clone())
            .collect();
        for (from, blocks) in sent.into_iter().enumerate() {
            for (to, rate) in blocks {
                let others = |operator: usize| {
                    self.operators[operator].tasks.len() - usize::from(from == to)
                };
                totals[from].0 += rate * others(to) as f64;
                totals[to].1 += rate * others(from) as f64;
                self.operators[to].blocks.push((from, rate));
            }
        }
        for task in &mut self.tasks {
            task.sent += totals[task.operator].0;
            task.received += totals[task.operator].1;
            merge(&mut task.pairs);
        }
        self.operators
            .iter_mut()
            .for_each(|group| merge(&mut group.blocks));
    }

    pub(crate) fn total_rate(&self) -> f64 {
        self.tasks.iter().map(|task| task.sent).sum()
    }

    pub(crate) fn blocks(&self, task: usize) -> &[Edge] {
        &self.operators[self.tasks[task].operator].blocks
    }

    /// How many edges are read to weigh a move of this task.
    pub(crate) fn degree(&self, task: usize) -> usize {
        self.tasks[task].pairs.len() + self.blocks(task).len()
    }

    /// For each operator, the mean traffic between one of its tasks and one of each neighbour's.
    pub(crate) fn simplified(&self) -> Vec<Vec<Edge>> {
        let size = |operator: usize| self.operators[operator].tasks.len() as f64;
        let edges_of = |(operator, group): (usize, &Group)| {
            let pairs = self.tasks[group.tasks.clone()]
                .iter()
                .flat_map(|task| &task.pairs);
            let spread = pairs.map(|&(other, rate)| {
                let other = self.tasks[other].operator;
                (other, rate / (size(operator) * size(other)))
            });
            let mut edges = spread.chain(group.blocks.iter().copied()).collect();
            merge(&mut edges);
            edges
        };
        self.operators.iter().enumerate().map(edges_of).collect()
    }

    /// The traffic among `members`, which are ascending, as a graph of tasks with no load.
    pub(crate) fn among(&self, members: &[usize]) -> Self {
        let mut graph = Self::default();
        let mut operators = FxHashMap::default();
        let runs = || members.chunk_by(|&a, &b| self.tasks[a].operator == self.tasks[b].operator);
        operators.extend(
            runs()
                .enumerate()
                .map(|(number, run)| (self.tasks[run[0]].operator, number)),
        );
        for (operator, run) in runs().enumerate() {
            let blocks = self.blocks(run[0]).iter();
            graph.operators.push(Group {
                tasks: graph.tasks.len()..graph.tasks.len() + run.len(),
                blocks: blocks
                    .filter_map(|(other, rate)| Some((*operators.get(other)?, *rate)))
                    .collect(),
            });
            for &task in run {
                let pairs = self.tasks[task].pairs.iter();
                let pairs = pairs
                    .filter_map(|(other, rate)| Some((members.binary_search(other).ok()?, *rate)));
                graph.tasks.push(Task {
                    operator,
                    pairs: pairs.collect(),
                    ..Task::default()
                });
            }
        }
        // Direction is lost here, and a cut does not need it.
        for task in 0..members.len() {
            let own = graph.tasks[task].operator;
            let others = |operator: usize| {
                graph.operators[operator].tasks.len() - usize::from(operator == own)
            };
            let blocks = graph
                .blocks(task)
                .iter()
                .map(|&(operator, rate)| rate * others(operator) as f64);
            let half = blocks
                .chain(graph.tasks[task].pairs.iter().map(|pair| pair.1))
                .sum::<f64>()
                / 2.0;
            (graph.tasks[task].sent, graph.tasks[task].received) = (half, half);
        }
        graph
    }
}

/// Sums the edges that lead to the same place, and puts the heaviest first.
fn merge(edges: &mut Vec<Edge>) {
    edges.sort_by_key(|edge| edge.0);
    edges.dedup_by(|later, kept| {
        let same = later.0 == kept.0;
        if same {
            kept.1 += later.1;
        }
        same
    });
    edges.sort_by(|a, b| b.1.total_cmp(&a.1));
}
