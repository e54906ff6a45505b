//! The moves of one step, recorded so that they can be weighed and undone.

use super::marks::Marks;
use crate::layout::{Bin, Layout, Totals};

/// The fixed part of the work of a step, and of moving one task.
const OVERHEAD: usize = 6;

/// A layout, and what the present step has done to it.
pub(super) struct Step<'a> {
    pub(super) layout: Layout<'a>,
    /// The work of all steps so far.
    pub(super) work: usize,
    pub(super) moved: Vec<Moved>,
    bins: Touches,
    racks: Touches,
}

#[derive(Clone, Copy)]
pub(super) struct Moved {
    pub(super) task: usize,
    pub(super) from: usize,
}

/// What a step has done to one bin or rack.
pub(super) struct Change<'a> {
    pub(super) bin: &'a Bin,
    pub(super) before: &'a Totals,
    pub(super) after: &'a Totals,
}

/// The bins of one layout that a task entered or left, each with its totals when the step began.
struct Touches {
    before: Vec<(usize, Totals)>,
    marks: Marks,
}

impl Touches {
    fn new(bins: usize) -> Self {
        Self {
            before: Vec::new(),
            marks: Marks::new(bins),
        }
    }

    fn clear(&mut self) {
        self.before.clear();
        self.marks.clear();
    }

    fn add(&mut self, layout: &Layout, bin: usize) {
        if !self.marks.contains(bin) {
            self.marks.insert(bin);
            self.before.push((bin, layout.totals[bin]));
        }
    }

    fn changes<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = Change<'a>> {
        self.before.iter().map(|(bin, before)| Change {
            bin: &layout.bins[*bin],
            before,
            after: &layout.totals[*bin],
        })
    }

    fn undo(&self, layout: &mut Layout) {
        for &(bin, before) in &self.before {
            layout.totals[bin] = before;
        }
    }
}

impl<'a> Step<'a> {
    pub(super) fn new(layout: Layout<'a>) -> Self {
        let racks = layout.racks.as_ref().map_or(0, |racks| racks.bins.len());
        Self {
            work: 0,
            moved: Vec::new(),
            bins: Touches::new(layout.bins.len()),
            racks: Touches::new(racks),
            layout,
        }
    }

    /// Starts a step from the layout as it is.
    pub(super) fn begin(&mut self) {
        self.work += OVERHEAD;
        self.moved.clear();
        self.bins.clear();
        self.racks.clear();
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
        self.bins.add(&self.layout, bin);
        if let Some(racks) = &self.layout.racks {
            self.racks.add(racks, self.layout.bins[bin].rack);
        }
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let racks = self.layout.racks.iter();
        let racks = racks.flat_map(|racks| self.racks.changes(racks));
        self.bins.changes(&self.layout).chain(racks)
    }

    /// The first bin that this step has left overfull.
    pub(super) fn overfull_bin(&self) -> Option<usize> {
        let mut bins = self.bins.before.iter().map(|&(bin, _)| bin);
        bins.find(|&bin| self.layout.is_overfull(bin))
    }

    /// Whether the job's rules hold, given that they did before the step.
    pub(super) fn keeps_rules(&self) -> bool {
        let moved = self.moved.iter().map(|moved| moved.task);
        self.layout.permits_all(moved)
    }

    pub(super) fn undo(&mut self) {
        for &Moved { task, from } in self.moved.iter().rev() {
            self.layout.move_without_totals(task, from);
        }
        self.bins.undo(&mut self.layout);
        if let Some(racks) = &mut self.layout.racks {
            self.racks.undo(racks);
        }
    }
}
