//! Level 2: splits each node's tasks into as few workers as hold them, cutting little traffic.

use super::{online::online, round_robin::round_robin, t3::t3};
use crate::{
    Assignment, Problem, Seat, Strategy,
    graph::Graph,
    layout::{Bin, NOWHERE},
    search,
};

/// Up to this many tasks on a node, the split is the best there is.
const MAX_EXACT: usize = 12;
/// Traffic between workers is cheaper than traffic between nodes, so level 2 gets a fifth as much
/// work as level 1.
const WORK_DIVISOR: usize = 5;

impl Problem {
    /// Gives every task a worker on its node, and names the result.
    pub(crate) fn assign_workers(&self, node_of: &[usize], strategy: Strategy) -> Assignment {
        let mut members = vec![Vec::new(); self.nodes.len()];
        for (task, &node) in node_of.iter().enumerate() {
            members[node].push(task);
        }
        let work_per_task = search::work_for(node_of.len()) / node_of.len() / WORK_DIVISOR;
        let mut assignment = Assignment::new();
        for (node, members) in self.nodes.iter().zip(&members) {
            let workers = self.split(members, strategy, work_per_task * members.len());
            for (&task, worker) in members.iter().zip(workers) {
                let node = node.name.clone();
                assignment.insert(self.task_names[task].clone(), Seat { node, worker });
            }
        }
        assignment
    }

    /// The worker of each of `members`, which are ascending. `work` bounds the search.
    fn split(&self, members: &[usize], strategy: Strategy, work: usize) -> Vec<usize> {
        let size = self.tasks_per_worker;
        let has_no_choice = members.len() <= size || size == 1;
        if has_no_choice {
            return (0..members.len()).map(|task| task / size).collect();
        }
        let graph = self.graph.subgraph(members);
        let bins = vec![Bin::worker(size); members.len().div_ceil(size)];
        match strategy {
            Strategy::RoundRobin => round_robin(&graph, &bins).bin_of,
            Strategy::Online => online(&graph, &bins).bin_of,
            _ if members.len() <= MAX_EXACT => ExactSplit::solve(&graph, &bins),
            _ => search::least_cut(t3(&graph, &bins), work).bin_of,
        }
    }
}

/// The least cut of a few tasks, by branch and bound.
struct ExactSplit {
    /// The MB/s between each two tasks.
    rates: [[f64; MAX_EXACT]; MAX_EXACT],
    /// How many more tasks each worker can take.
    room: Vec<usize>,
    /// Each task's worker, on the present branch and in the best split so far.
    current: Vec<usize>,
    best: Vec<usize>,
    best_cut: f64,
}

impl ExactSplit {
    fn solve(graph: &Graph, bins: &[Bin]) -> Vec<usize> {
        let mut rates = [[0.0; MAX_EXACT]; MAX_EXACT];
        for (index, task) in graph.tasks.iter().enumerate() {
            let row = &mut rates[index];
            for block in graph.blocks(index) {
                row[graph.operators[block.to].tasks.clone()].fill(block.rate);
            }
            for pair in &task.pairs {
                row[pair.to] += pair.rate;
            }
        }
        let mut split = Self {
            rates,
            room: bins.iter().map(|bin| bin.max_tasks).collect(),
            current: vec![NOWHERE; graph.tasks.len()],
            best: Vec::new(),
            best_cut: f64::INFINITY,
        };
        split.branch(0, 0, 0.0);
        split.best
    }

    /// Tries each worker for `task`. The tasks before it use `workers_used` workers, and cut `cut`.
    fn branch(&mut self, task: usize, workers_used: usize, cut: f64) {
        if task == self.current.len() {
            self.best_cut = cut;
            self.best.clone_from(&self.current);
            return;
        }
        let mut rate_with_worker = [0.0; MAX_EXACT];
        let mut rate_with_all = 0.0;
        for (&worker, rate) in self.current[..task].iter().zip(self.rates[task]) {
            rate_with_worker[worker] += rate;
            rate_with_all += rate;
        }
        // Workers are alike, so only the first of the empty ones is tried.
        let choices = self.room.len().min(workers_used + 1);
        for (worker, kept) in rate_with_worker[..choices].iter().enumerate() {
            let cut = cut + (rate_with_all - kept);
            if self.room[worker] > 0 && cut < self.best_cut {
                self.room[worker] -= 1;
                self.current[task] = worker;
                self.branch(task + 1, workers_used.max(worker + 1), cut);
                self.room[worker] += 1;
            }
        }
    }
}
