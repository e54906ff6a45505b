//! The moves of one step, recorded so that they can be weighed and undone.

use super::marks::Marks;
use crate::layout::{Layout, Totals};

/// The fixed part of the work of a step, and of moving one task.
const OVERHEAD: usize = 6;

/// A layout, and what the present step has done to it.
pub(super) struct Step<'a> {
    pub(super) layout: Layout<'a>,
    /// The work of all steps so far.
    pub(super) work: usize,
    pub(super) moved: Vec<Moved>,
    pub(super) touched: Vec<Touched>,
    touched_bins: Marks,
}

#[derive(Clone, Copy)]
pub(super) struct Moved {
    pub(super) task: usize,
    pub(super) from: usize,
}

/// A bin that a task entered or left.
#[derive(Clone, Copy)]
pub(super) struct Touched {
    pub(super) bin: usize,
    /// Its totals when the step began.
    pub(super) before: Totals,
}

impl<'a> Step<'a> {
    pub(super) fn new(layout: Layout<'a>) -> Self {
        Self {
            work: 0,
            moved: Vec::new(),
            touched: Vec::new(),
            touched_bins: Marks::new(layout.bins.len()),
            layout,
        }
    }

    /// Starts a step from the layout as it is.
    pub(super) fn begin(&mut self) {
        self.work += OVERHEAD;
        self.moved.clear();
        self.touched.clear();
        self.touched_bins.clear();
    }

    /// Moves tasks to a bin, with or without room.
    pub(super) fn move_tasks(&mut self, tasks: &[usize], to: usize) {
        for &task in tasks {
            let from = self.layout.bin_of[task];
            if from == to {
                continue;
            }
            self.touch(from);
            self.touch(to);
            self.moved.push(Moved { task, from });
            self.layout.remove(task);
            self.layout.put(task, to);
            self.work += OVERHEAD + 2 * self.layout.graph.degree(task);
        }
    }

    fn touch(&mut self, bin: usize) {
        if !self.touched_bins.contains(bin) {
            self.touched_bins.insert(bin);
            let before = self.layout.totals[bin];
            self.touched.push(Touched { bin, before });
        }
    }

    /// The first bin that this step has left overfull.
    pub(super) fn overfull_bin(&self) -> Option<usize> {
        let mut bins = self.touched.iter().map(|touched| touched.bin);
        bins.find(|&bin| self.layout.is_overfull(bin))
    }

    pub(super) fn undo(&mut self) {
        for &Moved { task, from } in self.moved.iter().rev() {
            self.layout.move_without_totals(task, from);
        }
        for &Touched { bin, before } in &self.touched {
            self.layout.totals[bin] = before;
        }
    }
}
