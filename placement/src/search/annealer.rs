//! Keeps or undoes each step by the Metropolis rule, and remembers the best layout seen.

use super::{
    goal::{Goal, Progress},
    moves::{Mover, Proposal},
    step::Moved,
};
use crate::layout::{Layout, NOWHERE};

/// A step this many temperatures uphill would be kept about twice in a billion times, so no random
/// number is spent on it.
const MAX_CLIMB: f64 = 20.0;

pub(super) struct Annealer<'a> {
    mover: Mover<'a>,
    best: Best,
}

impl<'a> Annealer<'a> {
    pub(super) fn new(layout: Layout<'a>) -> Self {
        Self {
            best: Best::new(layout.bin_of.len()),
            mover: Mover::new(layout),
        }
    }

    /// Takes steps until `work` is spent or the goal is met.
    pub(super) fn run(&mut self, goal: &mut impl Goal, temperature: f64, work: usize) {
        let end = self.mover.step.work + work;
        while self.mover.step.work < end && !goal.is_met() {
            let proposal = self.mover.propose();
            let change = match proposal {
                Proposal::Feasible if self.mover.step.keeps_rules() => {
                    goal.energy_change(&self.mover.step)
                }
                Proposal::Feasible | Proposal::Useless => f64::INFINITY,
            };
            if self.accepts(change, temperature) {
                self.keep(goal, change);
            } else {
                self.mover.step.undo();
            }
        }
    }

    pub(super) fn best_layout(&self) -> Layout<'a> {
        self.best.restore(&self.mover.step.layout)
    }

    pub(super) fn return_to_best(&mut self, goal: &mut impl Goal) {
        self.mover.step.layout = self.best_layout();
        self.best.set_to_current();
        goal.start(&self.mover.step.layout);
    }

    fn accepts(&mut self, change: f64, temperature: f64) -> bool {
        if change <= 0.0 {
            return true;
        }
        change < MAX_CLIMB * temperature && change < temperature * self.mover.random.exponential()
    }

    fn keep(&mut self, goal: &mut impl Goal, change: f64) {
        let step = &self.mover.step;
        self.best.note_moves(&step.moved);
        match goal.keep(step, change) {
            Progress::NewBest => self.best.set_to_current(),
            Progress::NoBetter => {}
        }
    }
}

/// The best layout so far, as its differences from the current one. A copy at every improvement
/// would cost more than the steps do.
struct Best {
    /// The tasks that have moved since.
    moved: Vec<usize>,
    /// The best layout's bin for each of those tasks, and [`NOWHERE`] for the others.
    bin_of: Vec<usize>,
}

impl Best {
    fn new(task_count: usize) -> Self {
        Self {
            moved: Vec::new(),
            bin_of: vec![NOWHERE; task_count],
        }
    }

    fn note_moves(&mut self, moves: &[Moved]) {
        for &Moved { task, from } in moves {
            if self.bin_of[task] == NOWHERE {
                self.bin_of[task] = from;
                self.moved.push(task);
            }
        }
    }

    fn set_to_current(&mut self) {
        for task in self.moved.drain(..) {
            self.bin_of[task] = NOWHERE;
        }
    }

    fn restore<'a>(&self, current: &Layout<'a>) -> Layout<'a> {
        let mut bin_of = current.bin_of.clone();
        for &task in &self.moved {
            bin_of[task] = self.bin_of[task];
        }
        current.rearranged(&bin_of)
    }
}
