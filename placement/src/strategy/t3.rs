//! Level 1 of T3 (Eskandari, Mair, Huang and Eyers): fill one bin after another with the operators
//! that talk most.
//!
//! A bin starts with the pair of operators that has most traffic, or the part of it that fits. It
//! then takes the best connected neighbour of what it holds, until it is full.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
};

use rustc_hash::FxHashMap;

use crate::{
    float_key::FloatKey,
    graph::{Edge, Graph},
    layout::{Bin, Layout},
    load::Load,
};

/// How many operator pairs, by falling traffic, are tried as a bin's start.
const MAX_STARTS: usize = 32;
/// As a limit on tasks to take: as many as fit.
const NO_LIMIT: usize = usize::MAX;

/// Fills the bins in order. Tasks that fit in none of the gaps are left nowhere.
pub(super) fn t3<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut filler = Filler::new(graph, bins);
    for bin in 0..bins.len() {
        filler.fill(bin);
    }
    filler.layout
}

struct Filler<'a> {
    layout: Layout<'a>,
    /// By operator; see [`Graph::operator_edges`].
    edges: Vec<Vec<Edge>>,
    unplaced: Unplaced,
    pairs: BinaryHeap<OperatorPair>,
    frontier: Frontier,
}

/// Two operators that talk. The greatest has most traffic, and then comes first in the job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OperatorPair {
    /// Between their unplaced tasks, when last computed. It can only have fallen since.
    traffic: FloatKey,
    operators: Reverse<(usize, usize)>,
    /// Between one task of each.
    rate: FloatKey,
}

/// How many tasks to take of each operator of a pair.
#[derive(Clone, Copy)]
struct Split {
    of_a: usize,
    of_b: usize,
}

impl Split {
    fn task_pairs(self) -> usize {
        self.of_a * self.of_b
    }
}

/// The traffic between the bin being filled and the unplaced tasks.
#[derive(Default)]
struct Frontier {
    /// By operator, the traffic of one of its tasks.
    rate_per_task: FxHashMap<usize, f64>,
    /// Operators by the traffic of all their unplaced tasks. One may be listed several times.
    neighbours: BinaryHeap<(FloatKey, Reverse<usize>)>,
    /// By operator and then by task, the traffic in pairs.
    pair_rates: FxHashMap<usize, BTreeMap<usize, f64>>,
}

impl<'a> Filler<'a> {
    fn new(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        let unplaced = Unplaced::new(graph);
        let edges: Vec<Vec<Edge>> = (0..graph.operators.len())
            .map(|operator| graph.operator_edges(operator))
            .collect();
        let mut pairs = BinaryHeap::new();
        for (a, edges) in edges.iter().enumerate() {
            for edge in edges.iter().filter(|edge| a < edge.to) {
                pairs.push(unplaced.pair(a, edge.to, edge.rate));
            }
        }
        Self {
            layout: Layout::empty(graph, bins),
            edges,
            unplaced,
            pairs,
            frontier: Frontier::default(),
        }
    }

    fn fill(&mut self, bin: usize) {
        self.frontier.clear();
        while self.layout.has_room(bin, 0, 1) {
            let mut taken = self.take_best_pair(bin);
            if taken == 0 {
                taken = self.take_heaviest_operator(bin);
            }
            if taken == 0 {
                break;
            }
            while let Some((_, Reverse(operator))) = self.frontier.neighbours.pop() {
                self.take(operator, NO_LIMIT, bin);
            }
        }
    }

    /// Takes from the pair with most traffic of which a part fits. Returns how many tasks it took.
    fn take_best_pair(&mut self, bin: usize) -> usize {
        let mut tried = Vec::new();
        let mut taken = 0;
        while taken == 0 && tried.len() < MAX_STARTS {
            let Some(pair) = self.pop_best_pair() else {
                break;
            };
            tried.push(pair);
            let Reverse((a, b)) = pair.operators;
            if let Some(split) = self.best_split(a, b, bin) {
                taken += self.take(a, split.of_a, bin);
                taken += self.take(b, split.of_b, bin);
            }
        }
        self.pairs.extend(tried);
        taken
    }

    /// The pair with most traffic now. Pairs that are found to have none left are dropped.
    fn pop_best_pair(&mut self) -> Option<OperatorPair> {
        while let Some(stored) = self.pairs.pop() {
            let Reverse((a, b)) = stored.operators;
            let current = self.unplaced.pair(a, b, stored.rate.get());
            if current.traffic.get() == 0.0 {
                continue;
            }
            if current.traffic >= stored.traffic {
                return Some(stored);
            }
            self.pairs.push(current);
        }
        None
    }

    /// The paper's group-pair splitting: the split that keeps most task pairs inside the bin.
    fn best_split(&self, a: usize, b: usize, bin: usize) -> Option<Split> {
        // Start with all of `b` that fits, and give its tasks up one by one for those of `a`.
        let mut load = 0;
        let mut loads_of_b = Vec::new();
        for next in self.unplaced.loads(b) {
            if !self.layout.has_room(bin, load + next, loads_of_b.len() + 1) {
                break;
            }
            load += next;
            loads_of_b.push(next);
        }
        let mut best: Option<Split> = None;
        for (of_a, next) in (1..).zip(self.unplaced.loads(a)) {
            load += next;
            while !self.layout.has_room(bin, load, of_a + loads_of_b.len())
                && let Some(given_up) = loads_of_b.pop()
            {
                load -= given_up;
            }
            let of_b = loads_of_b.len();
            if of_b == 0 {
                break;
            }
            let split = Split { of_a, of_b };
            if best.is_none_or(|best| split.task_pairs() > best.task_pairs()) {
                best = Some(split);
            }
        }
        best
    }

    /// With no pair to start from, takes the operator with the heaviest tasks that fit. Returns how
    /// many tasks it took.
    fn take_heaviest_operator(&mut self, bin: usize) -> usize {
        match self
            .unplaced
            .heaviest_operator_within(self.layout.free(bin))
        {
            Some(operator) => self.take(operator, NO_LIMIT, bin),
            None => 0,
        }
    }

    /// The paper's single-group splitting: places up to `limit` of an operator's tasks, the best
    /// connected first and then the lightest. Returns how many it took.
    fn take(&mut self, operator: usize, limit: usize, bin: usize) -> usize {
        let mut connected = self.frontier.take_connected_tasks(operator);
        let mut taken = 0;
        while taken < limit {
            let fits = |&task: &usize| !self.layout.is_placed(task) && self.layout.fits(task, bin);
            let lightest = || self.unplaced.lightest_task(operator).filter(fits);
            let Some(task) = connected.find(fits).or_else(lightest) else {
                break;
            };
            self.place(task, bin);
            taken += 1;
        }
        if taken > 0 {
            self.add_neighbours(operator, taken);
        }
        taken
    }

    fn place(&mut self, task: usize, bin: usize) {
        let graph = self.layout.graph;
        self.unplaced.remove(graph, task);
        self.layout.put(task, bin);
        for pair in &graph.tasks[task].pairs {
            if !self.layout.is_placed(pair.to) {
                let operator = graph.tasks[pair.to].operator;
                let rates = self.frontier.pair_rates.entry(operator).or_default();
                *rates.entry(pair.to).or_default() += pair.rate;
            }
        }
    }

    /// Notes that `taken` more tasks of the operator are in the bin.
    fn add_neighbours(&mut self, operator: usize, taken: usize) {
        for edge in &self.edges[operator] {
            let waiting = self.unplaced.count(edge.to);
            if waiting > 0 {
                let rate = self.frontier.rate_per_task.entry(edge.to).or_default();
                *rate += edge.rate * taken as f64;
                let traffic = FloatKey::new(*rate * waiting as f64);
                self.frontier.neighbours.push((traffic, Reverse(edge.to)));
            }
        }
    }
}

impl Frontier {
    fn clear(&mut self) {
        self.rate_per_task.clear();
        self.neighbours.clear();
        self.pair_rates.clear();
    }

    /// Removes the operator's tasks that pairs join to the bin, and yields them by falling traffic.
    fn take_connected_tasks(&mut self, operator: usize) -> impl Iterator<Item = usize> + use<> {
        let rates = self.pair_rates.remove(&operator).unwrap_or_default();
        let mut tasks: Vec<(usize, f64)> = rates.into_iter().collect();
        tasks.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        tasks.into_iter().map(|(task, _)| task)
    }
}

/// The tasks that have no bin yet.
struct Unplaced {
    /// By operator, each task after its load.
    tasks: Vec<BTreeSet<(Load, usize)>>,
    /// Each operator that has such tasks, after the load of its lightest.
    operators: BTreeSet<(Load, Reverse<usize>)>,
}

impl Unplaced {
    fn new(graph: &Graph) -> Self {
        let mut unplaced = Self {
            tasks: vec![BTreeSet::new(); graph.operators.len()],
            operators: BTreeSet::new(),
        };
        for (index, task) in graph.tasks.iter().enumerate() {
            unplaced.tasks[task.operator].insert((task.load, index));
        }
        unplaced.operators = (0..graph.operators.len())
            .filter_map(|operator| unplaced.entry(operator))
            .collect();
        unplaced
    }

    fn remove(&mut self, graph: &Graph, task: usize) {
        let operator = graph.tasks[task].operator;
        if let Some(before) = self.entry(operator) {
            self.operators.remove(&before);
        }
        self.tasks[operator].remove(&(graph.tasks[task].load, task));
        if let Some(after) = self.entry(operator) {
            self.operators.insert(after);
        }
    }

    fn count(&self, operator: usize) -> usize {
        self.tasks[operator].len()
    }

    /// The loads of the operator's tasks, lightest first.
    fn loads(&self, operator: usize) -> impl Iterator<Item = Load> {
        self.tasks[operator].iter().map(|&(load, _)| load)
    }

    fn lightest_task(&self, operator: usize) -> Option<usize> {
        self.tasks[operator].first().map(|&(_, task)| task)
    }

    /// The operator whose lightest task is heaviest without passing `room`. A tie goes to the
    /// first.
    fn heaviest_operator_within(&self, room: Load) -> Option<usize> {
        let mut fitting = self.operators.range(..=(room, Reverse(0)));
        let &(_, Reverse(operator)) = fitting.next_back()?;
        Some(operator)
    }

    /// The pair as it is now, given the rate between one task of each operator.
    fn pair(&self, a: usize, b: usize, rate: f64) -> OperatorPair {
        OperatorPair {
            traffic: FloatKey::new(rate * self.count(a) as f64 * self.count(b) as f64),
            operators: Reverse((a, b)),
            rate: FloatKey::new(rate),
        }
    }

    /// The operator's item in `operators`.
    fn entry(&self, operator: usize) -> Option<(Load, Reverse<usize>)> {
        let lightest = self.loads(operator).next()?;
        Some((lightest, Reverse(operator)))
    }
}
