//! The baselines: the online scheduler of Aniello, Baldoni and Querzoni, and round-robin.

use std::collections::BTreeSet;

use crate::{
    graph::{Graph, to_cores},
    layout::{Bin, Layout, NOWHERE},
};

/// Past this many pairs in blocks, each task meets only a sample of its partners.
const BLOCK_PAIRS_PER_TASK: usize = 200;
const MAX_BLOCK_PAIRS: usize = 1_000_000;
/// Past this many edges read, a task that has a place keeps it.
const MAX_WORK: usize = 50_000_000;

/// Tasks and bins in order, going on after the bin last used. Stops at a task that fits nowhere.
pub(crate) fn round_robin<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut layout = Layout::empty(graph, bins);
    let mut next = 0;
    for task in 0..graph.tasks.len() {
        let Some(bin) = (next..bins.len())
            .chain(0..next)
            .find(|&bin| layout.fits(task, bin))
        else {
            break;
        };
        layout.put(task, bin);
        next = bin + 1;
    }
    layout
}

/// Takes task pairs by falling traffic. Tasks that find no room are left nowhere.
pub(crate) fn online<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut placer = Placer {
        layout: Layout::empty(graph, bins),
        by_use: BTreeSet::new(),
        work: 0,
    };
    placer.by_use = (0..bins.len()).map(|bin| placer.key(bin)).collect();
    for (a, b, rate) in pairs_by_traffic(graph) {
        placer.place_pair(a, b, rate);
    }
    for task in 0..graph.tasks.len() {
        if placer.layout.bin_of[task] == NOWHERE {
            let bin = placer.least_loaded(task).next();
            placer.shift(task, bin.unwrap_or(NOWHERE));
        }
    }
    placer.layout
}

fn pairs_by_traffic(graph: &Graph) -> Vec<(usize, usize, f64)> {
    let mut blocks = Vec::new();
    for (a, group) in graph.operators.iter().enumerate() {
        let later = group.blocks.iter().filter(|block| a <= block.0);
        blocks.extend(later.map(|&(b, rate)| (&group.tasks, &graph.operators[b].tasks, rate)));
    }
    let all: usize = blocks.iter().map(|(a, b, _)| a.len() * b.len()).sum();
    let stride = all
        .div_ceil(MAX_BLOCK_PAIRS.min(BLOCK_PAIRS_PER_TASK * graph.tasks.len()))
        .max(1);
    let mut pairs = Vec::new();
    for (of_a, of_b, rate) in blocks {
        let sample = (0..of_a.len() * of_b.len()).step_by(stride);
        let tasks = sample.map(|n| (n / of_b.len(), n % of_b.len()));
        // Shifting each row of a sample keeps it from meeting the same few columns.
        let tasks =
            tasks.map(|(a, b)| (of_a.start + a, of_b.start + (b + a % stride) % of_b.len()));
        pairs.extend(tasks.filter(|(a, b)| a < b).map(|(a, b)| (a, b, rate)));
    }
    for (a, task) in graph.tasks.iter().enumerate() {
        pairs.extend(
            task.pairs
                .iter()
                .filter(|pair| a < pair.0)
                .map(|&(b, rate)| (a, b, rate)),
        );
    }
    pairs.sort_by(|x, y| y.2.total_cmp(&x.2));
    pairs
}

struct Placer<'a> {
    layout: Layout<'a>,
    by_use: BTreeSet<(u64, usize)>,
    work: usize,
}

impl Placer<'_> {
    /// Sorts bins by the share in use of their capacity or their slots, whichever is more.
    fn key(&self, bin: usize) -> (u64, usize) {
        let (totals, limits) = (&self.layout.totals[bin], &self.layout.bins[bin]);
        let by_load = to_cores(totals.load) / to_cores(limits.capacity.max(1));
        let by_tasks = if limits.max_tasks == 0 {
            1.0
        } else {
            totals.tasks as f64 / limits.max_tasks as f64
        };
        (by_load.max(by_tasks).to_bits(), bin)
    }

    /// The two least loaded bins with room for the task, among the first few.
    fn least_loaded(&self, task: usize) -> impl Iterator<Item = usize> {
        self.by_use
            .iter()
            .take(64)
            .map(|key| key.1)
            .filter(move |&bin| self.layout.fits(task, bin))
            .take(2)
    }

    fn shift(&mut self, task: usize, to: usize) {
        let touched = [self.layout.bin_of[task], to]
            .into_iter()
            .filter(|&bin| bin != NOWHERE);
        for bin in touched.clone() {
            self.by_use.remove(&self.key(bin));
        }
        if self.layout.bin_of[task] != NOWHERE {
            self.layout.lift(task);
        }
        if to != NOWHERE {
            self.layout.put(task, to);
        }
        for bin in touched {
            self.by_use.insert(self.key(bin));
        }
    }

    fn place_pair(&mut self, a: usize, b: usize, rate: f64) {
        let graph = self.layout.graph;
        let held = [self.layout.bin_of[a], self.layout.bin_of[b]];
        if self.work > MAX_WORK {
            for (task, beside) in [(a, held[1]), (b, held[0])] {
                if self.layout.bin_of[task] == NOWHERE {
                    let beside =
                        Some(beside).filter(|&bin| bin != NOWHERE && self.layout.fits(task, bin));
                    let bin = beside.or_else(|| self.least_loaded(task).next());
                    self.shift(task, bin.unwrap_or(NOWHERE));
                }
            }
            return;
        }
        self.work += 8 * (graph.degree(a) + graph.degree(b));
        self.shift(a, NOWHERE);
        self.shift(b, NOWHERE);
        let options = |task: usize, own: usize, other: usize| -> Vec<(usize, f64)> {
            let holding = [own, other]
                .into_iter()
                .filter(|&bin| bin != NOWHERE && self.layout.fits(task, bin));
            holding
                .chain(self.least_loaded(task))
                .map(|bin| (bin, self.layout.affinity(task, bin)))
                .collect()
        };
        let (for_a, for_b) = (options(a, held[0], held[1]), options(b, held[1], held[0]));
        let both = graph.tasks[a].load + graph.tasks[b].load;
        let mut best = (held[0], held[1], -1.0);
        for &(bin_a, kept_a) in &for_a {
            for &(bin_b, kept_b) in &for_b {
                let kept = kept_a + kept_b + if bin_a == bin_b { rate } else { 0.0 };
                if kept > best.2 && (bin_a != bin_b || self.layout.has_room(bin_a, both, 2)) {
                    best = (bin_a, bin_b, kept);
                }
            }
        }
        self.shift(a, best.0);
        self.shift(b, best.1);
    }
}
