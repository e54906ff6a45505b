//! What a step of the search tries: move a group of tasks, and evict others to make room.

use super::{
    group::{Companions, Group, MAX_GROUP, MAX_SCANNED, Shape},
    step::Step,
};
use crate::{layout::Layout, load::Load, random::Random};

/// One step in this many moves whole bins, which is costly but changes the layout's outline.
const WHOLE_BIN_ODDS: usize = 250;
/// The percentage of moves that go to any bin, and not to a partner's, so that empty bins get used.
const ANY_BIN_PERCENT: usize = 20;
/// A step may evict this many groups more than it moved tasks.
const SPARE_EVICTIONS: usize = 4;
/// One evicted group in this many tries a partner's bin before the bin that was vacated.
const PARTNER_FIRST_ODDS: usize = 4;
/// How many more bins an evicted group tries if the first has no room.
const EVICTION_RETRIES: usize = 3;
/// The work of drawing a bin or a task and looking at it.
const DRAW_WORK: usize = 2;

/// Makes random changes to a layout.
pub(super) struct Mover<'a> {
    pub(super) step: Step<'a>,
    pub(super) random: Random,
    group: Group,
}

/// Whether a step is worth weighing.
pub(super) enum Proposal {
    Feasible,
    /// The step moved nothing, or left a bin overfull.
    Useless,
}

impl<'a> Mover<'a> {
    pub(super) fn new(layout: Layout<'a>) -> Self {
        Self {
            group: Group::new(layout.bin_of.len()),
            random: Random::new(),
            step: Step::new(layout),
        }
    }

    /// Takes a new step, which the caller then keeps or undoes.
    pub(super) fn propose(&mut self) -> Proposal {
        self.step.begin();
        self.group.begin_step();
        let task = self.random.below(self.step.layout.bin_of.len());
        if self.random.one_in(WHOLE_BIN_ODDS) {
            self.move_whole_bin(self.step.layout.bin_of[task])
        } else {
            self.move_group(task)
        }
    }

    fn move_group(&mut self, task: usize) -> Proposal {
        let from = self.step.layout.bin_of[task];
        let shape = Shape::draw(&mut self.random);
        let to = self.draw_destination(task);
        if to == from && shape.companions != Companions::ChainAcrossBins {
            return Proposal::Useless;
        }
        self.group.collect(task, shape, &mut self.step);
        self.step.move_tasks(&self.group.tasks, to);
        if self.step.moved.is_empty() {
            return Proposal::Useless;
        }
        self.make_room(from, shape)
    }

    /// Moves all of a bin's tasks to another bin. If that has no room, its own come back in
    /// exchange.
    fn move_whole_bin(&mut self, from: usize) -> Proposal {
        let layout = &self.step.layout;
        let to = self.random.below(layout.bins.len());
        if from == to || layout.members[from].len() + layout.members[to].len() > MAX_SCANNED {
            return Proposal::Useless;
        }
        let outgoing = layout.members[from].clone();
        if !layout.has_room(to, layout.totals[from].load, outgoing.len()) {
            if layout.bins[from] == layout.bins[to] {
                // Exchanging the tasks of equal bins changes nothing.
                return Proposal::Useless;
            }
            let returning = layout.members[to].clone();
            self.step.move_tasks(&returning, from);
        }
        self.step.move_tasks(&outgoing, to);
        let roomier = if self.step.layout.is_overfull(from) {
            to
        } else {
            from
        };
        self.make_room(roomier, Shape::chain(MAX_GROUP))
    }

    /// Mostly the bin of a task that this one talks to.
    fn draw_destination(&mut self, task: usize) -> usize {
        let layout = &self.step.layout;
        let graph = layout.graph;
        let degree = graph.degree(task);
        if degree == 0 || self.random.percent(ANY_BIN_PERCENT) {
            return self.random.below(layout.bins.len());
        }
        // The task's edges are counted through its pairs, and then its blocks.
        let pairs = &graph.tasks[task].pairs;
        let edge = self.random.below(degree);
        let partner = if edge < pairs.len() {
            pairs[edge].to
        } else {
            let block = graph.blocks(task)[edge - pairs.len()];
            let tasks = &graph.operators[block.to].tasks;
            tasks.start + self.random.below(tasks.len())
        };
        layout.bin_of[partner]
    }

    /// Evicts groups from overfull bins, after one of this shape has left the bin `vacated`.
    fn make_room(&mut self, mut vacated: usize, shape: Shape) -> Proposal {
        let mut evictions_left = SPARE_EVICTIONS + self.step.moved.len();
        while let Some(bin) = self.step.overfull_bin() {
            if evictions_left == 0 {
                return Proposal::Useless;
            }
            evictions_left -= 1;

            let Some(victim) = self.draw_victim(bin) else {
                return Proposal::Useless;
            };
            let evicted = shape.draw_evicted(&mut self.random);
            self.group.collect(victim, evicted, &mut self.step);
            let to = self.find_room(victim, bin, vacated);
            if to == bin {
                return Proposal::Useless;
            }
            self.step.move_tasks(&self.group.tasks, to);
            if !self.step.layout.is_overfull(bin) {
                vacated = bin;
            }
        }
        Proposal::Feasible
    }

    /// The less attached of one or two tasks of the bin that this step has not used.
    fn draw_victim(&mut self, bin: usize) -> Option<usize> {
        let layout = &self.step.layout;
        let members = &layout.members[bin];
        let draws = 1 + self.random.below(2);
        let mut victim = None;
        let mut least_affinity = f64::INFINITY;
        for _ in 0..draws {
            let (before, after) = members.split_at(self.random.below(members.len()));
            let mut from_there = after.iter().chain(before).copied();
            let task = from_there.find(|&task| !self.group.has_used(task))?;
            let affinity = layout.affinity(task, bin);
            self.step.work += DRAW_WORK + layout.graph.degree(task);
            if affinity < least_affinity {
                victim = Some(task);
                least_affinity = affinity;
            }
        }
        victim
    }

    /// A bin with room for the group of `victim`, which must leave `from`. Failing that, `vacated`.
    fn find_room(&mut self, victim: usize, from: usize, vacated: usize) -> usize {
        let tasks = &self.step.layout.graph.tasks;
        let load: Load = self.group.tasks.iter().map(|&task| tasks[task].load).sum();
        for attempt in 0..=EVICTION_RETRIES {
            let to = if attempt > 0 || self.random.one_in(PARTNER_FIRST_ODDS) {
                self.draw_destination(victim)
            } else {
                vacated
            };
            if to != from && self.step.layout.has_room(to, load, self.group.tasks.len()) {
                return to;
            }
            self.step.work += DRAW_WORK;
        }
        vacated
    }
}
