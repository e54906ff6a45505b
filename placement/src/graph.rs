//! Tasks and the traffic between them, without listing every pair of a shuffle.
//!
//! Traffic is held in two ways. A *pair* joins two single tasks. A *block* joins each task of one
//! operator to each task of another, at one rate. Tasks and operators are known by their indices.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{
    Grouping, Job,
    load::{Load, to_load},
    rules::Rules,
};

#[derive(Debug, Clone, Default)]
pub(crate) struct Graph {
    pub(crate) tasks: Vec<Task>,
    pub(crate) operators: Vec<Operator>,
    /// Where the tasks may run, if they ask for more than cores.
    pub(crate) rules: Option<Rules>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Task {
    pub(crate) operator: usize,
    pub(crate) load: Load,
    /// MB/s to other tasks.
    pub(crate) sent: f64,
    /// MB/s from other tasks.
    pub(crate) received: f64,
    /// Edges to single tasks, heaviest first.
    pub(crate) pairs: Vec<Edge>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Operator {
    pub(crate) tasks: Range<usize>,
    /// Edges to operators, heaviest first. A rate is that between one task here and one there.
    pub(crate) blocks: Vec<Edge>,
}

/// Traffic with a task or an operator.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) to: usize,
    /// MB/s, both ways together.
    pub(crate) rate: f64,
}

impl Graph {
    pub(crate) fn total_load(&self) -> Load {
        self.tasks.iter().map(|task| task.load).sum()
    }

    pub(crate) fn total_rate(&self) -> f64 {
        self.tasks.iter().map(|task| task.sent).sum()
    }

    /// The blocks of the task's operator.
    pub(crate) fn blocks(&self, task: usize) -> &[Edge] {
        &self.operators[self.tasks[task].operator].blocks
    }

    /// How many edges are read to weigh a move of this task.
    pub(crate) fn degree(&self, task: usize) -> usize {
        self.tasks[task].pairs.len() + self.blocks(task).len()
    }

    /// The edges of an operator if all of its traffic were in blocks: its pairs are spread evenly.
    pub(crate) fn operator_edges(&self, operator: usize) -> Vec<Edge> {
        let Operator { tasks, blocks } = &self.operators[operator];
        let mut edges = Vec::new();
        for pair in self.tasks[tasks.clone()]
            .iter()
            .flat_map(|task| &task.pairs)
        {
            let other = self.tasks[pair.to].operator;
            let block_size = tasks.len() as f64 * self.operators[other].tasks.len() as f64;
            edges.push(Edge {
                to: other,
                rate: pair.rate / block_size,
            });
        }
        edges.extend(blocks);
        merge(&mut edges);
        edges
    }

    /// The traffic among `members`, which are ascending, as a graph of tasks with no load.
    pub(crate) fn subgraph(&self, members: &[usize]) -> Self {
        let operator_of = |task: usize| self.tasks[task].operator;
        let by_operator: Vec<&[usize]> = members
            .chunk_by(|&a, &b| operator_of(a) == operator_of(b))
            .collect();
        let new_operators: FxHashMap<usize, usize> = by_operator
            .iter()
            .enumerate()
            .map(|(new, tasks)| (operator_of(tasks[0]), new))
            .collect();
        let new_operator = |old| new_operators.get(&old).copied();
        let new_task = |old| members.binary_search(&old).ok();

        let mut graph = Self::default();
        for (operator, tasks) in by_operator.into_iter().enumerate() {
            let first = graph.tasks.len();
            graph.operators.push(Operator {
                tasks: first..first + tasks.len(),
                blocks: renumbered(self.blocks(tasks[0]), new_operator),
            });
            graph.tasks.extend(tasks.iter().map(|&task| Task {
                operator,
                pairs: renumbered(&self.tasks[task].pairs, new_task),
                ..Task::default()
            }));
        }
        // Edges do not keep their direction, and a cut does not need it.
        for task in 0..members.len() {
            let half = graph.traffic(task) / 2.0;
            graph.tasks[task].sent = half;
            graph.tasks[task].received = half;
        }
        graph
    }

    /// The MB/s on all of a task's edges.
    fn traffic(&self, task: usize) -> f64 {
        let Task {
            operator, pairs, ..
        } = &self.tasks[task];
        let in_blocks = self
            .blocks(task)
            .iter()
            .map(|block| block.rate * self.partners(*operator, block.to));
        let in_pairs = pairs.iter().map(|pair| pair.rate);
        in_blocks.chain(in_pairs).sum()
    }

    /// How many tasks of `other` a block joins each task of `operator` to. None is its own partner.
    fn partners(&self, operator: usize, other: usize) -> f64 {
        let itself = usize::from(operator == other);
        (self.operators[other].tasks.len() - itself) as f64
    }
}

/// A graph whose traffic is still being added. Its edges are unsorted, and its blocks are listed
/// only at their senders.
pub(crate) struct GraphBuilder(Graph);

impl GraphBuilder {
    /// The job's tasks, with their declared loads and no traffic.
    pub(crate) fn new(job: &Job) -> Self {
        let mut graph = Graph::default();
        for (index, operator) in job.operators.iter().enumerate() {
            let tasks = graph.tasks.len()..graph.tasks.len() + operator.tasks;
            let task = Task {
                operator: index,
                load: to_load(operator.load),
                ..Task::default()
            };
            graph.tasks.resize(tasks.end, task);
            graph.operators.push(Operator {
                tasks,
                blocks: Vec::new(),
            });
        }
        Self(graph)
    }

    pub(crate) fn set_load(&mut self, task: usize, cores: f64) {
        self.0.tasks[task].load = to_load(cores);
    }

    /// Adds `rate` MB/s in all from one operator to another.
    pub(crate) fn add_stream(&mut self, from: usize, to: usize, grouping: Grouping, rate: f64) {
        let senders = self.0.operators[from].tasks.clone();
        let receivers = self.0.operators[to].tasks.clone();
        let per_sender = rate / senders.len() as f64;
        match grouping {
            Grouping::Shuffle => self.add_block(from, to, per_sender / receivers.len() as f64),
            Grouping::All => self.add_block(from, to, per_sender),
            Grouping::Global | Grouping::Forward => {
                for (index, sender) in senders.enumerate() {
                    for offset in grouping.receivers(index, receivers.len()) {
                        self.add_pair(sender, receivers.start + offset, per_sender);
                    }
                }
            }
        }
    }

    /// Adds `rate` MB/s from one task to another.
    pub(crate) fn add_pair(&mut self, from: usize, to: usize, rate: f64) {
        if from != to && rate > 0.0 {
            let tasks = &mut self.0.tasks;
            tasks[from].sent += rate;
            tasks[from].pairs.push(Edge { to, rate });
            tasks[to].received += rate;
            tasks[to].pairs.push(Edge { to: from, rate });
        }
    }

    fn add_block(&mut self, from: usize, to: usize, rate: f64) {
        if rate > 0.0 {
            self.0.operators[from].blocks.push(Edge { to, rate });
        }
    }

    pub(crate) fn build(self) -> Graph {
        let mut graph = self.0;
        // By operator, what each of its tasks sends and receives in blocks.
        let mut sent = vec![0.0; graph.operators.len()];
        let mut received = vec![0.0; graph.operators.len()];
        let senders = graph.operators.clone();
        for (from, sender) in senders.into_iter().enumerate() {
            for Edge { to, rate } in sender.blocks {
                sent[from] += rate * graph.partners(from, to);
                received[to] += rate * graph.partners(to, from);
                graph.operators[to].blocks.push(Edge { to: from, rate });
            }
        }
        for task in &mut graph.tasks {
            task.sent += sent[task.operator];
            task.received += received[task.operator];
            merge(&mut task.pairs);
        }
        for operator in &mut graph.operators {
            merge(&mut operator.blocks);
        }
        graph
    }
}

/// Sums the edges that lead to the same place, and puts the heaviest first.
fn merge(edges: &mut Vec<Edge>) {
    edges.sort_by_key(|edge| edge.to);
    edges.dedup_by(|later, kept| {
        let is_repeat = later.to == kept.to;
        if is_repeat {
            kept.rate += later.rate;
        }
        is_repeat
    });
    edges.sort_by(|a, b| b.rate.total_cmp(&a.rate));
}

/// The edges whose far end has a new index, with that index.
fn renumbered(edges: &[Edge], new_index: impl Fn(usize) -> Option<usize>) -> Vec<Edge> {
    let renumber = |edge: &Edge| new_index(edge.to).map(|to| Edge { to, ..*edge });
    edges.iter().filter_map(renumber).collect()
}
