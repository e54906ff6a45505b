//! The online scheduler of Aniello, Baldoni and Querzoni: take task pairs by falling traffic, and
//! put each where it keeps most traffic inside bins.

use std::{collections::BTreeSet, ops::Range};

use crate::{
    float_key::FloatKey,
    graph::Graph,
    layout::{Bin, Layout, NOWHERE},
    load::to_cores,
};

/// Past this many task pairs in blocks, for each task or in all, only a sample of them is taken.
const BLOCK_PAIRS_PER_TASK: usize = 200;
const MAX_BLOCK_PAIRS: usize = 1_000_000;
/// Past this many edges read, a task that has a bin keeps it.
const MAX_WORK: usize = 50_000_000;
/// About how often placing a pair reads each edge of its tasks.
const READS_PER_EDGE: usize = 8;
/// How many of the least used bins a task may choose from, and how many are searched for those.
const LEAST_USED_CHOICES: usize = 2;
const LEAST_USED_SEARCHED: usize = 64;

/// Tasks that find no room are left nowhere.
pub(super) fn online<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut placer = Placer::new(graph, bins);
    for pair in pairs_by_traffic(graph) {
        if placer.work <= MAX_WORK {
            placer.place_pair(pair);
        } else {
            placer.place_pair_cheaply(pair);
        }
    }
    for task in 0..graph.tasks.len() {
        placer.place_if_unplaced(task, NOWHERE);
    }
    placer.layout
}

/// Two tasks, the lower index first, and the MB/s between them.
#[derive(Clone, Copy)]
struct TaskPair {
    a: usize,
    b: usize,
    rate: f64,
}

/// Every task of `rows` paired with every task of `columns`.
struct Block<'a> {
    rows: &'a Range<usize>,
    columns: &'a Range<usize>,
    rate: f64,
}

impl Block<'_> {
    fn size(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// One of the block's pairs in every `stride`.
    fn sample(&self, stride: usize) -> impl Iterator<Item = TaskPair> {
        let width = self.columns.len();
        let cells = (0..self.size()).step_by(stride).map(move |cell| {
            let row = cell / width;
            // Shifting each row keeps the sample from meeting the same few columns.
            let column = (cell % width + row % stride) % width;
            TaskPair {
                a: self.rows.start + row,
                b: self.columns.start + column,
                rate: self.rate,
            }
        });
        cells.filter(|pair| pair.a < pair.b)
    }
}

fn pairs_by_traffic(graph: &Graph) -> Vec<TaskPair> {
    let mut blocks = Vec::new();
    for (index, operator) in graph.operators.iter().enumerate() {
        // An edge is listed at both of its ends, and is taken at the first.
        let onward = operator.blocks.iter().filter(|edge| index <= edge.to);
        blocks.extend(onward.map(|edge| Block {
            rows: &operator.tasks,
            columns: &graph.operators[edge.to].tasks,
            rate: edge.rate,
        }));
    }
    let in_blocks: usize = blocks.iter().map(Block::size).sum();
    let wanted = MAX_BLOCK_PAIRS.min(BLOCK_PAIRS_PER_TASK * graph.tasks.len());
    let stride = in_blocks.div_ceil(wanted).max(1);

    let mut pairs = Vec::new();
    for block in &blocks {
        pairs.extend(block.sample(stride));
    }
    for (index, task) in graph.tasks.iter().enumerate() {
        let onward = task.pairs.iter().filter(|edge| index < edge.to);
        pairs.extend(onward.map(|edge| TaskPair {
            a: index,
            b: edge.to,
            rate: edge.rate,
        }));
    }
    pairs.sort_by(|one, other| other.rate.total_cmp(&one.rate));
    pairs
}

struct Placer<'a> {
    layout: Layout<'a>,
    /// Every bin, least used first.
    by_use: BTreeSet<BinUse>,
    /// Edges read so far.
    work: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BinUse {
    /// The share in use of its capacity or of its slots, whichever is more.
    share: FloatKey,
    bin: usize,
}

/// A bin that a task could go to.
struct Candidate {
    bin: usize,
    affinity: f64,
}

impl<'a> Placer<'a> {
    fn new(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        let layout = Layout::empty(graph, bins);
        let by_use = (0..bins.len()).map(|bin| BinUse::of(&layout, bin));
        Self {
            by_use: by_use.collect(),
            layout,
            work: 0,
        }
    }

    /// Takes both tasks out, and puts them where most of their traffic stays inside bins.
    fn place_pair(&mut self, TaskPair { a, b, rate }: TaskPair) {
        let graph = self.layout.graph;
        self.work += READS_PER_EDGE * (graph.degree(a) + graph.degree(b));
        let mut bin_of_a = self.layout.bin_of[a];
        let mut bin_of_b = self.layout.bin_of[b];
        self.remove(a);
        self.remove(b);
        let candidates_for_a = self.candidates(a, [bin_of_a, bin_of_b]);
        let candidates_for_b = self.candidates(b, [bin_of_b, bin_of_a]);

        let both_loads = graph.tasks[a].load + graph.tasks[b].load;
        let mut most_kept = f64::NEG_INFINITY;
        for for_a in &candidates_for_a {
            for for_b in &candidates_for_b {
                let mut kept = for_a.affinity + for_b.affinity;
                if for_a.bin == for_b.bin {
                    if !self.layout.has_room(for_a.bin, both_loads, 2) {
                        continue;
                    }
                    kept += rate;
                }
                if kept > most_kept {
                    most_kept = kept;
                    bin_of_a = for_a.bin;
                    bin_of_b = for_b.bin;
                }
            }
        }
        self.put(a, bin_of_a);
        self.put(b, bin_of_b);
    }

    /// Reads no edges, and moves no task that has a bin.
    fn place_pair_cheaply(&mut self, TaskPair { a, b, .. }: TaskPair) {
        let bin_of_a = self.layout.bin_of[a];
        let bin_of_b = self.layout.bin_of[b];
        self.place_if_unplaced(a, bin_of_b);
        self.place_if_unplaced(b, bin_of_a);
    }

    /// Puts a task that has no bin in `preferred` if it fits there, or else in the least used.
    fn place_if_unplaced(&mut self, task: usize, preferred: usize) {
        if self.layout.is_placed(task) {
            return;
        }
        let bin = if self.fits(task, preferred) {
            preferred
        } else {
            self.least_used(task).next().unwrap_or(NOWHERE)
        };
        self.put(task, bin);
    }

    /// The bins with room for the task, among those that held its pair and the least used.
    fn candidates(&self, task: usize, held: [usize; 2]) -> Vec<Candidate> {
        held.into_iter()
            .filter(|&bin| self.fits(task, bin))
            .chain(self.least_used(task))
            .map(|bin| Candidate {
                bin,
                affinity: self.layout.affinity(task, bin),
            })
            .collect()
    }

    /// The least used bins with room for the task.
    fn least_used(&self, task: usize) -> impl Iterator<Item = usize> {
        self.by_use
            .iter()
            .take(LEAST_USED_SEARCHED)
            .map(|entry| entry.bin)
            .filter(move |&bin| self.layout.fits(task, bin))
            .take(LEAST_USED_CHOICES)
    }

    fn fits(&self, task: usize, bin: usize) -> bool {
        bin != NOWHERE && self.layout.fits(task, bin)
    }

    fn put(&mut self, task: usize, bin: usize) {
        self.change_bin(bin, |layout| layout.put(task, bin));
    }

    fn remove(&mut self, task: usize) {
        self.change_bin(self.layout.bin_of[task], |layout| layout.remove(task));
    }

    /// Makes a change to a bin and keeps `by_use` in order. Does nothing for [`NOWHERE`].
    fn change_bin(&mut self, bin: usize, change: impl FnOnce(&mut Layout)) {
        if bin != NOWHERE {
            self.by_use.remove(&BinUse::of(&self.layout, bin));
            change(&mut self.layout);
            self.by_use.insert(BinUse::of(&self.layout, bin));
        }
    }
}

impl BinUse {
    fn of(layout: &Layout, bin: usize) -> Self {
        let totals = &layout.totals[bin];
        let limits = &layout.bins[bin];
        let of_capacity = to_cores(totals.load) / to_cores(limits.capacity.max(1));
        let of_slots = match limits.max_tasks {
            0 => 1.0,
            max_tasks => totals.tasks as f64 / max_tasks as f64,
        };
        let share = FloatKey::new(of_capacity.max(of_slots));
        Self { share, bin }
    }
}
