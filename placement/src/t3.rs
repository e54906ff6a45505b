//! Level 1 of T3 (Eskandari, Mair, Huang and Eyers): fill one node after another with the operators
//! that talk most.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
};

use rustc_hash::FxHashMap;

use crate::{
    graph::{Edge, Graph, Load},
    layout::{Bin, Layout, NOWHERE},
};

/// How many operator pairs, by falling traffic, are tried as a node's start.
const MAX_STARTS: usize = 32;

/// Fills the bins in order. Tasks that fit in none of the gaps are left nowhere.
pub(crate) fn t3<'a>(graph: &'a Graph, bins: &'a [Bin]) -> Layout<'a> {
    let mut filler = Filler::new(graph, bins);
    for bin in 0..bins.len() {
        filler.fill(bin);
    }
    filler.layout
}

/// Traffic as a key of a heap: the bits of floats that are not negative sort as the floats do.
type Weight = u64;
/// Two operators, between their traffic in all and that of one task pair.
type Pair = (Weight, Reverse<(usize, usize)>, Weight);

struct Filler<'a> {
    layout: Layout<'a>,
    edges: Vec<Vec<Edge>>,
    /// Each operator's unplaced tasks, lightest first.
    waiting: Vec<BTreeSet<(Load, usize)>>,
    /// The operators that have such tasks, by the lightest.
    unfinished: BTreeSet<(Load, Reverse<usize>)>,
    /// Operator pairs with their traffic when last seen, which can only have fallen since.
    pairs: BinaryHeap<Pair>,
    /// Traffic with the node being filled, for one task of each operator.
    contact: FxHashMap<usize, f64>,
    neighbours: BinaryHeap<(Weight, Reverse<usize>)>,
    /// For each operator, its single tasks' traffic with the node being filled.
    partners: FxHashMap<usize, BTreeMap<usize, f64>>,
}

impl<'a> Filler<'a> {
    fn new(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        let by_load = |task: usize| (graph.tasks[task].load, task);
        let mut filler = Self {
            layout: Layout::empty(graph, bins),
            edges: graph.simplified(),
            waiting: graph
                .operators
                .iter()
                .map(|group| group.tasks.clone().map(by_load).collect())
                .collect(),
            unfinished: BTreeSet::new(),
            pairs: BinaryHeap::new(),
            contact: FxHashMap::default(),
            neighbours: BinaryHeap::new(),
            partners: FxHashMap::default(),
        };
        for a in 0..graph.operators.len() {
            filler
                .unfinished
                .extend(filler.lightest(a).map(|load| (load, Reverse(a))));
            for &(b, rate) in filler.edges[a].iter().filter(|edge| a < edge.0) {
                filler
                    .pairs
                    .push((filler.traffic(a, b, rate), Reverse((a, b)), rate.to_bits()));
            }
        }
        filler
    }

    fn lightest(&self, operator: usize) -> Option<Load> {
        self.waiting[operator].first().map(|&(load, _)| load)
    }

    fn traffic(&self, a: usize, b: usize, rate: f64) -> Weight {
        (rate * self.waiting[a].len() as f64 * self.waiting[b].len() as f64).to_bits()
    }

    fn fill(&mut self, bin: usize) {
        self.contact.clear();
        self.partners.clear();
        self.neighbours.clear();
        while self.layout.has_room(bin, 0, 1) && (self.take_pair(bin) || self.take_single(bin)) {
            while let Some((_, Reverse(operator))) = self.neighbours.pop() {
                self.take(operator, usize::MAX, bin);
            }
        }
    }

    fn take_pair(&mut self, bin: usize) -> bool {
        let mut tried = Vec::new();
        let mut taken = false;
        while !taken
            && tried.len() < MAX_STARTS
            && let Some(pair @ (seen, Reverse((a, b)), rate)) = self.pairs.pop()
        {
            match self.traffic(a, b, f64::from_bits(rate)) {
                0 => {}
                traffic if traffic < seen => self.pairs.push((traffic, Reverse((a, b)), rate)),
                _ => {
                    tried.push(pair);
                    if let Some((of_a, of_b)) = self.split(a, b, bin) {
                        taken = self.take(a, of_a, bin) + self.take(b, of_b, bin) > 0;
                    }
                }
            }
        }
        self.pairs.extend(tried);
        taken
    }

    /// Group-pair splitting: how many tasks of each operator keep most task pairs inside the bin.
    fn split(&self, a: usize, b: usize, bin: usize) -> Option<(usize, usize)> {
        let (mut load, mut of_b) = (0, Vec::new());
        for &(next, _) in &self.waiting[b] {
            if !self.layout.has_room(bin, load + next, of_b.len() + 1) {
                break;
            }
            load += next;
            of_b.push(next);
        }
        let mut best = (0, 0);
        for (of_a, &(next, _)) in (1..).zip(&self.waiting[a]) {
            load += next;
            while !self.layout.has_room(bin, load, of_a + of_b.len())
                && let Some(last) = of_b.pop()
            {
                load -= last;
            }
            if of_b.is_empty() {
                break;
            }
            if of_a * of_b.len() > best.0 * best.1 {
                best = (of_a, of_b.len());
            }
        }
        (best.0 > 0).then_some(best)
    }

    /// With no pair to start from, takes the operator with the heaviest tasks that fit.
    fn take_single(&mut self, bin: usize) -> bool {
        let fitting = self
            .unfinished
            .range(..=(self.layout.free(bin), Reverse(0)))
            .next_back()
            .copied();
        fitting.is_some_and(|(_, Reverse(operator))| self.take(operator, usize::MAX, bin) > 0)
    }

    /// Single-group splitting: places up to `limit` of an operator's tasks, best connected first.
    fn take(&mut self, operator: usize, limit: usize, bin: usize) -> usize {
        let Some(lightest) = self.lightest(operator) else {
            return 0;
        };
        let mut partners: Vec<Edge> = self
            .partners
            .remove(&operator)
            .into_iter()
            .flatten()
            .collect();
        partners.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut partners = partners.into_iter().map(|(task, _)| task);
        let mut taken = 0;
        while taken < limit {
            let usable =
                |&task: &usize| self.layout.bin_of[task] == NOWHERE && self.layout.fits(task, bin);
            let any = || {
                self.waiting[operator]
                    .first()
                    .map(|&(_, task)| task)
                    .filter(usable)
            };
            let Some(task) = partners.find(usable).or_else(any) else {
                break;
            };
            self.place(task, bin);
            taken += 1;
        }
        if taken > 0 {
            self.unfinished.remove(&(lightest, Reverse(operator)));
            self.unfinished.extend(
                self.lightest(operator)
                    .map(|load| (load, Reverse(operator))),
            );
            for &(other, rate) in self.edges[operator]
                .iter()
                .filter(|edge| !self.waiting[edge.0].is_empty())
            {
                let contact = self.contact.entry(other).or_default();
                *contact += rate * taken as f64;
                self.neighbours.push((
                    (*contact * self.waiting[other].len() as f64).to_bits(),
                    Reverse(other),
                ));
            }
        }
        taken
    }

    fn place(&mut self, task: usize, bin: usize) {
        let tasks = &self.layout.graph.tasks;
        self.waiting[tasks[task].operator].remove(&(tasks[task].load, task));
        self.layout.put(task, bin);
        for &(other, rate) in tasks[task]
            .pairs
            .iter()
            .filter(|pair| self.layout.bin_of[pair.0] == NOWHERE)
        {
            *self
                .partners
                .entry(tasks[other].operator)
                .or_default()
                .entry(other)
                .or_default() += rate;
        }
    }
}
