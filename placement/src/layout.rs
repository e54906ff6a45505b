//! Tasks in bins, with each bin's totals kept up to date.
//!
//! A job is placed in two levels. A bin is a node in the first, and a worker in the second.

use rustc_hash::FxHashMap;

use crate::{
    Node,
    graph::Graph,
    load::{Load, to_load},
};

/// The bin of a task that has none yet.
pub(crate) const NOWHERE: usize = usize::MAX;
/// Cores added to every capacity, so that three loads of 0.1 fit in 0.3.
const TOLERANCE: f64 = 5e-10;
/// Past this many pairs of a bin and an operator, which take 16 MiB, only those in use are counted.
const MAX_DENSE_COUNTS: usize = 1 << 22;

/// What a bin can hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Bin {
    pub(crate) capacity: Load,
    pub(crate) max_tasks: usize,
    /// MB/s each way.
    pub(crate) link: f64,
}

impl Bin {
    pub(crate) fn node(node: &Node, tasks_per_worker: usize) -> Self {
        let max_tasks = match node.slots {
            Some(slots) => slots.saturating_mul(tasks_per_worker),
            None => usize::MAX,
        };
        Self {
            capacity: to_load(node.capacity) + to_load(TOLERANCE),
            max_tasks,
            link: node.link_rate(),
        }
    }

    /// A worker is limited only in its number of tasks, which are given no load.
    pub(crate) fn worker(max_tasks: usize) -> Self {
        Self {
            capacity: 0,
            max_tasks,
            link: 1.0,
        }
    }

    pub(crate) fn holds(&self, load: Load, tasks: usize) -> bool {
        load <= self.capacity && tasks <= self.max_tasks
    }
}

/// What a bin does hold.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) load: Load,
    pub(crate) tasks: usize,
    /// MB/s to other bins.
    pub(crate) sent: f64,
    /// MB/s from other bins.
    pub(crate) received: f64,
}

impl Totals {
    /// The share of the link that its busier direction takes.
    pub(crate) fn link_use(&self, bin: &Bin) -> f64 {
        self.sent.max(self.received).max(0.0) / bin.link
    }
}

#[derive(Clone)]
pub(crate) struct Layout<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) bins: &'a [Bin],
    /// Each task's bin, or [`NOWHERE`].
    pub(crate) bin_of: Vec<usize>,
    /// Each bin's tasks, in no order.
    pub(crate) members: Vec<Vec<usize>>,
    pub(crate) totals: Vec<Totals>,
    /// Where each task is among its bin's members.
    position: Vec<usize>,
    counts: Counts,
}

impl<'a> Layout<'a> {
    pub(crate) fn empty(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        Self {
            graph,
            bins,
            bin_of: vec![NOWHERE; graph.tasks.len()],
            members: vec![Vec::new(); bins.len()],
            totals: vec![Totals::default(); bins.len()],
            position: vec![0; graph.tasks.len()],
            counts: Counts::new(bins.len() * graph.operators.len()),
        }
    }

    pub(crate) fn new(graph: &'a Graph, bins: &'a [Bin], bin_of: &[usize]) -> Self {
        let mut layout = Self::empty(graph, bins);
        for (task, &bin) in bin_of.iter().enumerate() {
            if bin != NOWHERE {
                layout.put(task, bin);
            }
        }
        layout
    }

    pub(crate) fn is_placed(&self, task: usize) -> bool {
        self.bin_of[task] != NOWHERE
    }

    /// Whether every task is placed.
    pub(crate) fn is_complete(&self) -> bool {
        !self.bin_of.contains(&NOWHERE)
    }

    /// The MB/s between tasks in different bins.
    pub(crate) fn cut(&self) -> f64 {
        let sent: f64 = self.totals.iter().map(|totals| totals.sent).sum();
        sent.max(0.0)
    }

    /// The largest [`Totals::link_use`] of any bin.
    pub(crate) fn busiest_link(&self) -> f64 {
        self.totals
            .iter()
            .zip(self.bins)
            .map(|(totals, bin)| totals.link_use(bin))
            .fold(0.0, f64::max)
    }

    /// Whether the bin can take so much more load, in so many more tasks.
    pub(crate) fn has_room(&self, bin: usize, load: Load, tasks: usize) -> bool {
        let totals = &self.totals[bin];
        self.bins[bin].holds(totals.load + load, totals.tasks + tasks)
    }

    pub(crate) fn fits(&self, task: usize, bin: usize) -> bool {
        self.has_room(bin, self.graph.tasks[task].load, 1)
    }

    pub(crate) fn has_free_slot(&self, bin: usize) -> bool {
        self.totals[bin].tasks < self.bins[bin].max_tasks
    }

    pub(crate) fn is_overfull(&self, bin: usize) -> bool {
        !self.has_room(bin, 0, 0)
    }

    /// The capacity that is left, which is negative in a bin with too much load.
    pub(crate) fn free(&self, bin: usize) -> Load {
        self.bins[bin].capacity - self.totals[bin].load
    }

    /// The MB/s between a task and the other tasks in a bin.
    pub(crate) fn affinity(&self, task: usize, bin: usize) -> f64 {
        let own_operator = self.graph.tasks[task].operator;
        let is_member = self.bin_of[task] == bin;
        // The search spends most of its time here, so conditions are factors and not branches.
        let mut rate = 0.0;
        for block in self.graph.blocks(task) {
            let itself = i32::from(is_member & (block.to == own_operator));
            let partners = self.counts.get(self.cell(bin, block.to)) - itself;
            rate += block.rate * f64::from(partners);
        }
        for pair in &self.graph.tasks[task].pairs {
            let partners = u8::from(self.bin_of[pair.to] == bin);
            rate += pair.rate * f64::from(partners);
        }
        rate
    }

    /// Puts a task that is nowhere in a bin, with or without room.
    pub(crate) fn put(&mut self, task: usize, bin: usize) {
        let inside = self.affinity(task, bin);
        let added = &self.graph.tasks[task];
        let totals = &mut self.totals[bin];
        totals.load += added.load;
        totals.tasks += 1;
        totals.sent += added.sent - inside;
        totals.received += added.received - inside;
        self.add_member(task, bin);
    }

    /// Takes a task out of its bin.
    pub(crate) fn remove(&mut self, task: usize) {
        let bin = self.bin_of[task];
        self.remove_member(task);
        let inside = self.affinity(task, bin);
        let removed = &self.graph.tasks[task];
        let totals = &mut self.totals[bin];
        totals.load -= removed.load;
        totals.tasks -= 1;
        totals.sent -= removed.sent - inside;
        totals.received -= removed.received - inside;
    }

    /// Moves a task and leaves the totals to the caller, who has them from before.
    pub(crate) fn move_without_totals(&mut self, task: usize, bin: usize) {
        self.remove_member(task);
        self.add_member(task, bin);
    }

    fn add_member(&mut self, task: usize, bin: usize) {
        self.bin_of[task] = bin;
        self.position[task] = self.members[bin].len();
        self.members[bin].push(task);
        let cell = self.cell(bin, self.graph.tasks[task].operator);
        self.counts.add(cell, 1);
    }

    fn remove_member(&mut self, task: usize) {
        let bin = self.bin_of[task];
        let position = self.position[task];
        self.bin_of[task] = NOWHERE;
        self.members[bin].swap_remove(position);
        if let Some(&moved) = self.members[bin].get(position) {
            self.position[moved] = position;
        }
        let cell = self.cell(bin, self.graph.tasks[task].operator);
        self.counts.add(cell, -1);
    }

    /// Where the count of an operator's tasks in a bin is.
    fn cell(&self, bin: usize, operator: usize) -> usize {
        bin * self.graph.operators.len() + operator
    }
}

/// How many tasks of each operator are in each bin, by [`Layout::cell`].
#[derive(Clone)]
enum Counts {
    Dense(Vec<i32>),
    Sparse(FxHashMap<usize, i32>),
}

impl Counts {
    fn new(cells: usize) -> Self {
        if cells <= MAX_DENSE_COUNTS {
            Self::Dense(vec![0; cells])
        } else {
            Self::Sparse(FxHashMap::default())
        }
    }

    #[inline]
    fn get(&self, cell: usize) -> i32 {
        match self {
            Self::Dense(counts) => counts[cell],
            Self::Sparse(counts) => counts.get(&cell).copied().unwrap_or(0),
        }
    }

    fn add(&mut self, cell: usize, change: i32) {
        match self {
            Self::Dense(counts) => counts[cell] += change,
            Self::Sparse(counts) => {
                let before = counts.remove(&cell).unwrap_or(0);
                if before + change != 0 {
                    counts.insert(cell, before + change);
                }
            }
        }
    }
}
