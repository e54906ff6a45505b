//! One step of the search: move a group of tasks, evict others to make room, then keep or undo it all.

use super::{dice::Dice, goal::Goal};
use crate::layout::{Layout, NOWHERE, Totals};

/// The fixed part of the work of a step, and of moving one task.
const OVERHEAD: usize = 6;
const MAX_GROUP: usize = 64;
/// A step may evict this many groups more than it moved tasks.
const SPARE_EVICTIONS: usize = 4;
/// How many other bins are tried for an evicted group.
const REFUGES: usize = 3;

/// Which tasks move along with the one that was picked.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Single,
    /// Those in its bin that task pairs lead to, up to this many in all.
    Chain(usize),
    /// The same, from whichever bin they are in.
    Gather(usize),
    /// Those of its operator in its bin, up to this many in all.
    Siblings(usize),
    /// Those in its bin that any traffic leads to, up to this many in all.
    Component(usize),
}

pub(super) struct Mover<'a> {
    layout: Layout<'a>,
    dice: Dice,
    work: usize,
    /// Counts steps, so that marks need no clearing.
    step: u64,
    task_marks: Vec<u64>,
    bin_marks: Vec<u64>,
    group: Vec<usize>,
    /// This step's tasks, each with the bin it came from.
    moved: Vec<(usize, usize)>,
    touched: Vec<(usize, Totals)>,
    /// The best layout's bin for each task that has moved since, and `NOWHERE` for the others.
    best: Vec<usize>,
    strayed: Vec<usize>,
}

impl<'a> Mover<'a> {
    pub(super) fn new(layout: Layout<'a>) -> Self {
        let tasks = layout.bin_of.len();
        Self {
            dice: Dice::new(),
            work: 0,
            step: 0,
            task_marks: vec![0; tasks],
            bin_marks: vec![0; layout.bins.len()],
            group: Vec::new(),
            moved: Vec::new(),
            touched: Vec::new(),
            best: vec![NOWHERE; tasks],
            strayed: Vec::new(),
            layout,
        }
    }

    /// Takes steps until `work` is spent or the goal is met.
    pub(super) fn run(&mut self, goal: &mut impl Goal, temperature: f64, work: usize) {
        self.work = 0;
        while self.work < work && !goal.is_met() {
            self.step += 1;
            self.work += OVERHEAD;
            self.moved.clear();
            self.touched.clear();
            let change = if self.propose() {
                self.change(goal)
            } else {
                f64::INFINITY
            };
            if change <= 0.0
                || (change < 20.0 * temperature && change < temperature * self.dice.allowance())
            {
                self.keep(goal, change);
            } else {
                self.undo();
            }
        }
    }

    pub(super) fn return_to_best(&mut self, goal: &mut impl Goal) {
        self.layout = self.best_layout();
        self.forget_strays();
        goal.start(&self.layout);
    }

    pub(super) fn into_best(self) -> Layout<'a> {
        self.best_layout()
    }

    fn best_layout(&self) -> Layout<'a> {
        let mut bin_of = self.layout.bin_of.clone();
        self.strayed
            .iter()
            .for_each(|&task| bin_of[task] = self.best[task]);
        Layout::new(self.layout.graph, self.layout.bins, &bin_of)
    }

    fn forget_strays(&mut self) {
        self.strayed
            .drain(..)
            .for_each(|task| self.best[task] = NOWHERE);
    }

    fn change(&self, goal: &impl Goal) -> f64 {
        let Layout { bins, totals, .. } = &self.layout;
        let changes = self.touched.iter();
        changes
            .map(|(bin, was)| {
                goal.energy(&bins[*bin], &totals[*bin]) - goal.energy(&bins[*bin], was)
            })
            .sum()
    }

    fn keep(&mut self, goal: &mut impl Goal, change: f64) {
        for &(task, from) in &self.moved {
            if self.best[task] == NOWHERE {
                self.best[task] = from;
                self.strayed.push(task);
            }
        }
        if goal.accept(&self.layout, &self.touched, change) {
            self.forget_strays();
        }
    }

    fn undo(&mut self) {
        self.moved
            .iter()
            .rev()
            .for_each(|&(task, from)| self.layout.put_back(task, from));
        self.touched
            .iter()
            .for_each(|&(bin, totals)| self.layout.totals[bin] = totals);
    }

    /// Changes the layout; false if it did not, or left a bin overfull.
    fn propose(&mut self) -> bool {
        let task = self.dice.below(self.layout.bin_of.len());
        let from = self.layout.bin_of[task];
        if self.dice.below(250) == 0 {
            return self.exchange(from);
        }
        let shape = self.shape();
        let to = self.destination(task);
        if to == from && !matches!(shape, Shape::Gather(_)) {
            return false;
        }
        self.collect(task, shape);
        self.shift_group(to);
        !self.moved.is_empty() && self.make_room(from, shape)
    }

    /// Swaps all that two unlike bins hold, or pours one into the other.
    fn exchange(&mut self, one: usize) -> bool {
        let other = self.dice.below(self.layout.bins.len());
        let (a, b) = (&self.layout.bins[one], &self.layout.bins[other]);
        let alike = (a.capacity, a.max_tasks, a.link) == (b.capacity, b.max_tasks, b.link);
        let (poured, returned) = (
            self.layout.members[one].clone(),
            self.layout.members[other].clone(),
        );
        if one == other || poured.len() + returned.len() > 4 * MAX_GROUP {
            return false;
        }
        if !self
            .layout
            .has_room(other, self.layout.totals[one].load, poured.len())
        {
            if alike {
                return false;
            }
            returned.into_iter().for_each(|task| self.shift(task, one));
        }
        poured.into_iter().for_each(|task| self.shift(task, other));
        let roomier = if self.layout.is_overfull(one) {
            other
        } else {
            one
        };
        self.make_room(roomier, Shape::Chain(MAX_GROUP))
    }

    fn shape(&mut self) -> Shape {
        let size = if self.dice.below(2) == 0 {
            2 + self.dice.below(3)
        } else {
            2 + self.dice.below(14)
        };
        match self.dice.below(100) {
            0..25 => Shape::Chain(size),
            25..35 => Shape::Gather(size),
            35..41 => Shape::Siblings(size),
            41..47 => Shape::Component(if size > 10 { MAX_GROUP } else { size }),
            _ => Shape::Single,
        }
    }

    /// Mostly the bin of a task that this one talks to.
    fn destination(&mut self, task: usize) -> usize {
        let graph = self.layout.graph;
        let (pairs, degree) = (&graph.tasks[task].pairs, graph.degree(task));
        if degree == 0 || self.dice.percent(20) {
            return self.dice.below(self.layout.bins.len());
        }
        let edge = self.dice.below(degree);
        let partner = pairs.get(edge).map(|pair| pair.0).unwrap_or_else(|| {
            let tasks = &graph.operators[graph.blocks(task)[edge - pairs.len()].0].tasks;
            tasks.start + self.dice.below(tasks.len())
        });
        self.layout.bin_of[partner]
    }

    /// Fills `group` with the task and its companions, none of which has been in a group this step.
    fn collect(&mut self, first: usize, shape: Shape) {
        let (graph, bin) = (self.layout.graph, self.layout.bin_of[first]);
        self.group.clear();
        self.group.push(first);
        self.task_marks[first] = self.step;
        let (Shape::Chain(size)
        | Shape::Gather(size)
        | Shape::Siblings(size)
        | Shape::Component(size)) = shape
        else {
            return;
        };
        let mut next = 0;
        while next < self.group.len() && self.group.len() < size {
            let task = self.group[next];
            next += 1;
            let mut join = |other: usize| {
                if self.group.len() < size && self.task_marks[other] != self.step {
                    self.task_marks[other] = self.step;
                    self.group.push(other);
                }
            };
            let neighbours = self.layout.members[bin].iter().copied().take(4 * MAX_GROUP);
            let operator = |task: usize| graph.tasks[task].operator;
            if let Shape::Siblings(_) = shape {
                self.work += neighbours.len() / 2;
                return neighbours
                    .filter(|&other| operator(other) == operator(first))
                    .for_each(join);
            }
            let pairs = graph.tasks[task].pairs.iter().map(|pair| pair.0);
            self.work += pairs.len();
            let anywhere = matches!(shape, Shape::Gather(_));
            pairs
                .filter(|&other| anywhere || self.layout.bin_of[other] == bin)
                .for_each(&mut join);
            if let Shape::Component(_) = shape {
                let blocks = graph.blocks(task);
                self.work += neighbours.len() * blocks.len() / 2;
                neighbours
                    .filter(|&other| blocks.iter().any(|block| block.0 == operator(other)))
                    .for_each(join);
            }
        }
    }

    fn shift_group(&mut self, to: usize) {
        for index in 0..self.group.len() {
            self.shift(self.group[index], to);
        }
    }

    fn shift(&mut self, task: usize, to: usize) {
        let from = self.layout.bin_of[task];
        if from == to {
            return;
        }
        for bin in [from, to] {
            if std::mem::replace(&mut self.bin_marks[bin], self.step) != self.step {
                self.touched.push((bin, self.layout.totals[bin]));
            }
        }
        self.work += OVERHEAD + 2 * self.layout.graph.degree(task);
        self.moved.push((task, from));
        self.layout.lift(task);
        self.layout.put(task, to);
    }

    /// Evicts from overfull bins, to `vacated` if nowhere else has room.
    fn make_room(&mut self, mut vacated: usize, shape: Shape) -> bool {
        for _ in 0..SPARE_EVICTIONS + self.moved.len() {
            let overfull = self
                .touched
                .iter()
                .map(|touched| touched.0)
                .find(|&bin| self.layout.is_overfull(bin));
            let Some(bin) = overfull else { return true };
            let Some(task) = self.victim(bin) else {
                return false;
            };
            // What leaves is mostly of the same shape as what came.
            let shape = match shape {
                Shape::Chain(size) | Shape::Gather(size) if self.dice.percent(90) => {
                    Shape::Chain(size)
                }
                Shape::Siblings(_) | Shape::Component(_) if self.dice.percent(70) => shape,
                _ => Shape::Single,
            };
            self.collect(task, shape);
            let load = self
                .group
                .iter()
                .map(|&task| self.layout.graph.tasks[task].load)
                .sum();
            let mut to = if self.dice.below(4) == 0 {
                self.destination(task)
            } else {
                vacated
            };
            for attempt in 0..=REFUGES {
                if to != bin && self.layout.has_room(to, load, self.group.len()) {
                    break;
                }
                self.work += 2;
                to = if attempt == REFUGES {
                    vacated
                } else {
                    self.destination(task)
                };
            }
            if to == bin {
                return false;
            }
            self.shift_group(to);
            if !self.layout.is_overfull(bin) {
                vacated = bin;
            }
        }
        self.touched
            .iter()
            .all(|touched| !self.layout.is_overfull(touched.0))
    }

    /// The less attached of a few tasks of the bin that have not been in a group this step.
    fn victim(&mut self, bin: usize) -> Option<usize> {
        let members = &self.layout.members[bin];
        let mut best: Option<(usize, f64)> = None;
        for _ in 0..1 + self.dice.below(2) {
            let start = self.dice.below(members.len());
            let mut order = members[start..].iter().chain(&members[..start]);
            let task = *order.find(|&&task| self.task_marks[task] != self.step)?;
            let attachment = self.layout.affinity(task, bin);
            self.work += 2 + self.layout.graph.degree(task);
            if best.is_none_or(|(_, least)| attachment < least) {
                best = Some((task, attachment));
            }
        }
        best.map(|(task, _)| task)
    }
}
