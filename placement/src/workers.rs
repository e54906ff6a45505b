//! Level 2: splits one node's t tasks into ⌈t / T⌉ workers of at most T tasks.

use crate::{
    Strategy,
    graph::Graph,
    layout::{Bin, NOWHERE},
    online::{online, round_robin},
    search,
    t3::t3,
};

/// Up to this many tasks, the split is the best there is.
const MAX_EXACT: usize = 12;

/// The worker of each of `members`, which are ascending. `work` bounds the search.
pub(crate) fn split(
    graph: &Graph,
    members: &[usize],
    size: usize,
    strategy: Strategy,
    work: usize,
) -> Vec<usize> {
    if members.len() <= size || size == 1 {
        return (0..members.len()).map(|task| task / size).collect();
    }
    let graph = graph.among(members);
    let bins = vec![
        Bin {
            capacity: 0,
            max_tasks: size,
            link: 1.0
        };
        members.len().div_ceil(size)
    ];
    match strategy {
        Strategy::RoundRobin => round_robin(&graph, &bins).bin_of,
        Strategy::Online => online(&graph, &bins).bin_of,
        _ if members.len() <= MAX_EXACT => exact(&graph, &bins),
        _ => search::least_cut(t3(&graph, &bins), work).bin_of,
    }
}

fn exact(graph: &Graph, bins: &[Bin]) -> Vec<usize> {
    let mut rates = [[0.0; MAX_EXACT]; MAX_EXACT];
    for (task, row) in rates.iter_mut().enumerate().take(graph.tasks.len()) {
        for &(operator, rate) in graph.blocks(task) {
            row[graph.operators[operator].tasks.clone()].fill(rate);
        }
        graph.tasks[task]
            .pairs
            .iter()
            .for_each(|&(other, rate)| row[other] += rate);
    }
    let mut search = Exact {
        rates,
        room: bins.iter().map(|bin| bin.max_tasks).collect(),
        current: vec![NOWHERE; graph.tasks.len()],
        least_cut: f64::INFINITY,
        best: Vec::new(),
    };
    search.branch(0, 0, 0.0);
    search.best
}

/// Branch and bound. Workers are alike, so a task tries only the first of the empty ones.
struct Exact {
    rates: [[f64; MAX_EXACT]; MAX_EXACT],
    room: Vec<usize>,
    current: Vec<usize>,
    best: Vec<usize>,
    least_cut: f64,
}

impl Exact {
    fn branch(&mut self, task: usize, opened: usize, cut: f64) {
        if task == self.current.len() {
            self.least_cut = cut;
            return self.best.clone_from(&self.current);
        }
        let (mut kept, mut all) = ([0.0; MAX_EXACT], 0.0);
        for (&worker, rate) in self.current[..task].iter().zip(self.rates[task]) {
            kept[worker] += rate;
            all += rate;
        }
        for (worker, kept) in kept
            .into_iter()
            .enumerate()
            .take(self.room.len().min(opened + 1))
        {
            let cut = cut + (all - kept);
            if self.room[worker] > 0 && cut < self.least_cut {
                self.room[worker] -= 1;
                self.current[task] = worker;
                self.branch(task + 1, opened.max(worker + 1), cut);
                self.room[worker] += 1;
            }
        }
    }
}
