//! Tasks in bins, with each bin's totals kept up to date. A bin is a node or, in level 2, a worker.

use rustc_hash::FxHashMap;

use crate::{
    Node,
    graph::{Graph, Load, to_load},
};

/// The bin of a task that has none yet.
pub(crate) const NOWHERE: usize = usize::MAX;
/// Lets three loads of 0.1 fill a capacity of 0.3.
const TOLERANCE: f64 = 5e-10;
const MAX_DENSE_COUNTS: usize = 1 << 22;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Bin {
    pub(crate) capacity: Load,
    pub(crate) max_tasks: usize,
    pub(crate) link: f64,
}

impl Bin {
    pub(crate) fn of(node: &Node, tasks_per_worker: usize) -> Self {
        Self {
            capacity: to_load(node.capacity) + to_load(TOLERANCE),
            max_tasks: node
                .slots
                .map_or(usize::MAX, |slots| slots.saturating_mul(tasks_per_worker)),
            link: node.link_rate(),
        }
    }

    pub(crate) fn holds(&self, load: Load, tasks: usize) -> bool {
        load <= self.capacity && tasks <= self.max_tasks
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) load: Load,
    pub(crate) tasks: usize,
    /// MB/s that leave the bin.
    pub(crate) up: f64,
    /// MB/s that enter it.
    pub(crate) down: f64,
}

impl Totals {
    /// The share of the link that its busier direction takes.
    pub(crate) fn link_use(&self, bin: &Bin) -> f64 {
        self.up.max(self.down).max(0.0) / bin.link
    }
}

/// How many tasks of each operator are in each bin.
#[derive(Clone)]
enum Counts {
    Dense(Vec<i32>),
    Sparse(FxHashMap<usize, i32>),
}

#[derive(Clone)]
pub(crate) struct Layout<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) bins: &'a [Bin],
    pub(crate) bin_of: Vec<usize>,
    pub(crate) members: Vec<Vec<usize>>,
    pub(crate) totals: Vec<Totals>,
    /// Where each task is among its bin's members.
    position: Vec<usize>,
    counts: Counts,
}

impl<'a> Layout<'a> {
    pub(crate) fn empty(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        let cells = bins.len() * graph.operators.len();
        Self {
            graph,
            bins,
            bin_of: vec![NOWHERE; graph.tasks.len()],
            members: vec![Vec::new(); bins.len()],
            totals: vec![Totals::default(); bins.len()],
            position: vec![0; graph.tasks.len()],
            counts: match cells {
                ..=MAX_DENSE_COUNTS => Counts::Dense(vec![0; cells]),
                _ => Counts::Sparse(FxHashMap::default()),
            },
        }
    }

    pub(crate) fn new(graph: &'a Graph, bins: &'a [Bin], bin_of: &[usize]) -> Self {
        let mut layout = Self::empty(graph, bins);
        for (task, &bin) in bin_of
            .iter()
            .enumerate()
            .filter(|&(_, &bin)| bin != NOWHERE)
        {
            layout.put(task, bin);
        }
        layout
    }

    pub(crate) fn cut(&self) -> f64 {
        self.totals
            .iter()
            .map(|totals| totals.up)
            .sum::<f64>()
            .max(0.0)
    }

    pub(crate) fn busiest_link(&self) -> f64 {
        self.totals
            .iter()
            .zip(self.bins)
            .map(|(totals, bin)| totals.link_use(bin))
            .fold(0.0, f64::max)
    }

    pub(crate) fn has_room(&self, bin: usize, load: Load, tasks: usize) -> bool {
        self.bins[bin].holds(self.totals[bin].load + load, self.totals[bin].tasks + tasks)
    }

    pub(crate) fn fits(&self, task: usize, bin: usize) -> bool {
        self.has_room(bin, self.graph.tasks[task].load, 1)
    }

    pub(crate) fn is_overfull(&self, bin: usize) -> bool {
        !self.has_room(bin, 0, 0)
    }

    pub(crate) fn free(&self, bin: usize) -> Load {
        self.bins[bin].capacity - self.totals[bin].load
    }

    /// The traffic between a task and the other tasks in a bin.
    pub(crate) fn affinity(&self, task: usize, bin: usize) -> f64 {
        let own = if self.bin_of[task] == bin {
            self.graph.tasks[task].operator
        } else {
            NOWHERE
        };
        let row = bin * self.graph.operators.len();
        let mut rate = 0.0;
        for &(operator, each) in self.graph.blocks(task) {
            let count = match &self.counts {
                Counts::Dense(counts) => counts[row + operator],
                Counts::Sparse(counts) => counts.get(&(row + operator)).copied().unwrap_or(0),
            };
            rate += each * f64::from(count - i32::from(operator == own));
        }
        for &(other, each) in &self.graph.tasks[task].pairs {
            rate += each * f64::from(u8::from(self.bin_of[other] == bin));
        }
        rate
    }

    /// Puts a task that is nowhere in a bin, with or without room.
    pub(crate) fn put(&mut self, task: usize, bin: usize) {
        let (inside, added) = (self.affinity(task, bin), &self.graph.tasks[task]);
        let totals = &mut self.totals[bin];
        totals.load += added.load;
        totals.tasks += 1;
        totals.up += added.sent - inside;
        totals.down += added.received - inside;
        self.list(task, bin);
    }

    /// Takes a task out of its bin.
    pub(crate) fn lift(&mut self, task: usize) {
        let bin = self.bin_of[task];
        self.unlist(task);
        let (inside, taken) = (self.affinity(task, bin), &self.graph.tasks[task]);
        let totals = &mut self.totals[bin];
        totals.load -= taken.load;
        totals.tasks -= 1;
        totals.up -= taken.sent - inside;
        totals.down -= taken.received - inside;
    }

    /// Moves a task and leaves the totals to the caller, who has them from before.
    pub(crate) fn put_back(&mut self, task: usize, bin: usize) {
        self.unlist(task);
        self.list(task, bin);
    }

    fn list(&mut self, task: usize, bin: usize) {
        self.bin_of[task] = bin;
        self.position[task] = self.members[bin].len();
        self.members[bin].push(task);
        self.count(task, bin, 1);
    }

    fn unlist(&mut self, task: usize) {
        let (bin, position) = (
            std::mem::replace(&mut self.bin_of[task], NOWHERE),
            self.position[task],
        );
        self.members[bin].swap_remove(position);
        if let Some(&moved) = self.members[bin].get(position) {
            self.position[moved] = position;
        }
        self.count(task, bin, -1);
    }

    fn count(&mut self, task: usize, bin: usize, change: i32) {
        let cell = bin * self.graph.operators.len() + self.graph.tasks[task].operator;
        match &mut self.counts {
            Counts::Dense(counts) => counts[cell] += change,
            Counts::Sparse(counts) => {
                let count = counts.remove(&cell).unwrap_or(0) + change;
                if count != 0 {
                    counts.insert(cell, count);
                }
            }
        }
    }
}
