//! Finds room for the tasks that a greedy pass left over.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    graph::Graph,
    layout::{Bin, Layout},
    load::{Load, to_cores},
    random::Random,
    rules::repair,
};

/// How long to look for a packing before giving up on it.
const STEPS_PER_TASK: usize = 4_000;
const MAX_STEPS: usize = 4_000_000;
/// The first temperature, as a share of the mean load of a task.
const START_TEMPERATURE: f64 = 0.1;

/// Places every task within capacity, disturbing the layout as little as it finds possible.
///
/// This is bin packing, so `None` does not prove that no such layout exists.
pub(crate) fn complete(partial: Layout<'_>) -> Option<Layout<'_>> {
    if let Some(rules) = partial.rules {
        return repair(partial, rules);
    }
    if partial.is_complete() {
        return Some(partial);
    }
    let empty = Layout::empty(partial.graph, partial.bins);
    pack(partial).or_else(|| pack(empty))
}

fn pack(layout: Layout<'_>) -> Option<Layout<'_>> {
    Repacker::new(best_fit(layout)?).remove_excess()
}

/// Places the remaining tasks, heaviest first, each in the fullest bin with room or else in the
/// emptiest. `None` if the slots run out.
fn best_fit(mut layout: Layout<'_>) -> Option<Layout<'_>> {
    let tasks = &layout.graph.tasks;
    let mut waiting: Vec<usize> = (0..tasks.len())
        .filter(|&task| !layout.is_placed(task))
        .collect();
    waiting.sort_by_key(|&task| Reverse(tasks[task].load));
    let mut by_room: BTreeSet<(Load, usize)> = (0..layout.bins.len())
        .filter(|&bin| layout.has_free_slot(bin))
        .map(|bin| (layout.free(bin), bin))
        .collect();
    for task in waiting {
        let tightest_fit = by_room.range((tasks[task].load, 0)..).next();
        let &(room, bin) = tightest_fit.or(by_room.last())?;
        by_room.remove(&(room, bin));
        layout.put(task, bin);
        if layout.has_free_slot(bin) {
            by_room.insert((layout.free(bin), bin));
        }
    }
    Some(layout)
}

/// Simulated annealing on loads alone, which moves and swaps tasks until no bin is over capacity.
/// It never exceeds a bin's slots.
struct Repacker<'a> {
    graph: &'a Graph,
    bins: &'a [Bin],
    bin_of: Vec<usize>,
    members: Vec<Vec<usize>>,
    /// Each bin's load less its capacity.
    excess: Vec<Load>,
    /// The bins whose excess is above zero.
    overfull: BTreeSet<usize>,
    random: Random,
}

/// A task that goes to another bin, perhaps in exchange for one there.
struct Exchange {
    from: usize,
    to: usize,
    /// The position of the task among the members of `from`.
    outgoing: usize,
    /// The position among the members of `to` of the task that comes back.
    returning: Option<usize>,
    /// The net load that goes from `from` to `to`.
    load: Load,
}

impl<'a> Repacker<'a> {
    fn new(layout: Layout<'a>) -> Self {
        let bins = 0..layout.bins.len();
        let excess: Vec<Load> = bins.clone().map(|bin| -layout.free(bin)).collect();
        Self {
            graph: layout.graph,
            bins: layout.bins,
            bin_of: layout.bin_of,
            members: layout.members,
            overfull: bins.filter(|&bin| excess[bin] > 0).collect(),
            excess,
            random: Random::new(),
        }
    }

    fn remove_excess(mut self) -> Option<Layout<'a>> {
        let tasks = self.bin_of.len();
        let mean_load = to_cores(self.graph.total_load()) / tasks as f64;
        let steps = (tasks * STEPS_PER_TASK).min(MAX_STEPS);
        for step in 0..steps {
            if self.overfull.is_empty() {
                break;
            }
            let Some(exchange) = self.propose() else {
                continue;
            };
            let time_left = 1.0 - step as f64 / steps as f64;
            let temperature = mean_load * START_TEMPERATURE * time_left.powi(3);
            let allowed = temperature * self.random.exponential();
            if self.added_excess(&exchange) <= allowed {
                self.apply(&exchange);
            }
        }
        self.overfull
            .is_empty()
            .then(|| Layout::new(self.graph, self.bins, &self.bin_of))
    }

    /// A random exchange, unless the one drawn is impossible or would change nothing.
    fn propose(&mut self) -> Option<Exchange> {
        let from = self.pick_source()?;
        let to = self.random.below(self.bins.len());
        if from == to || self.members[from].is_empty() {
            return None;
        }
        let outgoing = self.random.below(self.members[from].len());
        // About a third of these draws fall past the last member, and then nothing comes back.
        let tasks_there = self.members[to].len();
        let drawn = self.random.below(tasks_there * 3 / 2 + 1);
        let returning = (drawn < tasks_there).then_some(drawn);

        let load_of = |task: usize| self.graph.tasks[task].load;
        let mut load = load_of(self.members[from][outgoing]);
        match returning {
            Some(position) => load -= load_of(self.members[to][position]),
            None if tasks_there >= self.bins[to].max_tasks => return None,
            None => {}
        }
        (load != 0).then_some(Exchange {
            from,
            to,
            outgoing,
            returning,
            load,
        })
    }

    /// An overfull bin half of the time. Exchanges among the others gather their gaps into ones
    /// that a task fits.
    fn pick_source(&mut self) -> Option<usize> {
        let any = self.random.below(self.bins.len());
        if self.random.one_in(2) {
            let next_overfull = self.overfull.range(any..).next();
            next_overfull.or(self.overfull.first()).copied()
        } else {
            Some(any)
        }
    }

    /// The cores that the exchange would add to the load above capacity.
    fn added_excess(&self, exchange: &Exchange) -> f64 {
        let growth = |bin: usize, added: Load| {
            let excess = self.excess[bin];
            (excess + added).max(0) - excess.max(0)
        };
        to_cores(growth(exchange.from, -exchange.load) + growth(exchange.to, exchange.load))
    }

    fn apply(&mut self, exchange: &Exchange) {
        let Exchange { from, to, load, .. } = *exchange;
        let task = self.members[from].swap_remove(exchange.outgoing);
        if let Some(position) = exchange.returning {
            let other = self.members[to].swap_remove(position);
            self.members[from].push(other);
            self.bin_of[other] = from;
        }
        self.members[to].push(task);
        self.bin_of[task] = to;
        self.add_load(from, -load);
        self.add_load(to, load);
    }

    fn add_load(&mut self, bin: usize, load: Load) {
        self.excess[bin] += load;
        if self.excess[bin] > 0 {
            self.overfull.insert(bin);
        } else {
            self.overfull.remove(&bin);
        }
    }
}
