//! Tasks that move together. Moving one task of several that talk to each other seldom pays, so
//! the search would not get there a task at a time.

use super::{marks::Marks, step::Step};
use crate::{layout::Layout, random::Random};

/// The most tasks in a group.
pub(super) const MAX_GROUP: usize = 64;
/// The most members of a bin that are read in one go, which bounds the work of a step.
pub(super) const MAX_SCANNED: usize = 4 * MAX_GROUP;

/// Which tasks move along with the one that was picked.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) companions: Companions,
    /// The most tasks in all.
    pub(super) size: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Companions {
    None,
    /// The tasks in its bin that pairs lead to.
    Chain,
    /// The tasks that pairs lead to, from whichever bin they are in.
    ChainAcrossBins,
    /// The tasks of its operator in its bin.
    Siblings,
    /// The tasks in its bin that any traffic leads to.
    Component,
}

impl Shape {
    pub(super) const SINGLE: Self = Self {
        companions: Companions::None,
        size: 1,
    };

    pub(super) const fn chain(size: usize) -> Self {
        Self {
            companions: Companions::Chain,
            size,
        }
    }

    /// Half of the sizes are from 2 to 4, and half from 2 to 15. Single tasks are cheapest to move,
    /// so they are drawn most.
    pub(super) fn draw(random: &mut Random) -> Self {
        /// A component of more tasks than this is taken whole.
        const LARGE_COMPONENT: usize = 10;
        let sizes = if random.one_in(2) { 2..5 } else { 2..16 };
        let mut size = sizes.start + random.below(sizes.len());
        let companions = match random.below(100) {
            0..25 => Companions::Chain,
            25..35 => Companions::ChainAcrossBins,
            35..41 => Companions::Siblings,
            41..47 => Companions::Component,
            _ => return Self::SINGLE,
        };
        if companions == Companions::Component && size > LARGE_COMPONENT {
            size = MAX_GROUP;
        }
        Self { companions, size }
    }

    /// The shape of a group to evict for one of this shape. It is mostly alike, so that it frees
    /// about as much room as is needed.
    pub(super) fn draw_evicted(self, random: &mut Random) -> Self {
        let (alike, percent) = match self.companions {
            Companions::None => return Self::SINGLE,
            Companions::Chain | Companions::ChainAcrossBins => (Self::chain(self.size), 90),
            Companions::Siblings | Companions::Component => (self, 70),
        };
        if random.percent(percent) {
            alike
        } else {
            Self::SINGLE
        }
    }
}

/// The latest group of a step. No task is in two groups of the same step.
pub(super) struct Group {
    pub(super) tasks: Vec<usize>,
    max_size: usize,
    /// The tasks of all of this step's groups.
    used: Marks,
}

impl Group {
    pub(super) fn new(task_count: usize) -> Self {
        Self {
            tasks: Vec::new(),
            max_size: 0,
            used: Marks::new(task_count),
        }
    }

    pub(super) fn begin_step(&mut self) {
        self.used.clear();
    }

    /// Whether the task has been in a group during this step.
    pub(super) fn has_used(&self, task: usize) -> bool {
        self.used.contains(task)
    }

    /// Becomes the task and its companions, breadth first, and counts the work in `step`.
    pub(super) fn collect(&mut self, first: usize, shape: Shape, step: &mut Step) {
        self.tasks.clear();
        self.max_size = shape.size;
        self.tasks.push(first);
        self.used.insert(first);

        let layout = &step.layout;
        let bin = layout.bin_of[first];
        if shape.companions == Companions::Siblings {
            step.work += self.add_siblings(first, bin, layout);
            return;
        }
        let within = (shape.companions != Companions::ChainAcrossBins).then_some(bin);
        let mut next = 0;
        while next < self.tasks.len() && self.tasks.len() < self.max_size {
            let task = self.tasks[next];
            next += 1;
            step.work += self.add_pair_partners(task, within, layout);
            if shape.companions == Companions::Component {
                step.work += self.add_block_partners(task, bin, layout);
            }
        }
    }

    /// Returns the work done, as do the two methods below.
    fn add_siblings(&mut self, task: usize, bin: usize, layout: &Layout) -> usize {
        let tasks = &layout.graph.tasks;
        let members = scanned_members(layout, bin);
        for &other in members {
            if tasks[other].operator == tasks[task].operator {
                self.add(other);
            }
        }
        members.len() / 2
    }

    fn add_pair_partners(&mut self, task: usize, within: Option<usize>, layout: &Layout) -> usize {
        let pairs = &layout.graph.tasks[task].pairs;
        for pair in pairs {
            if within.is_none_or(|bin| layout.bin_of[pair.to] == bin) {
                self.add(pair.to);
            }
        }
        pairs.len()
    }

    fn add_block_partners(&mut self, task: usize, bin: usize, layout: &Layout) -> usize {
        let blocks = layout.graph.blocks(task);
        let members = scanned_members(layout, bin);
        for &other in members {
            let operator = layout.graph.tasks[other].operator;
            if blocks.iter().any(|block| block.to == operator) {
                self.add(other);
            }
        }
        members.len() * blocks.len() / 2
    }

    /// Adds a task, unless the group is full or the task has been used.
    fn add(&mut self, task: usize) {
        if self.tasks.len() < self.max_size && !self.used.contains(task) {
            self.used.insert(task);
            self.tasks.push(task);
        }
    }
}

fn scanned_members<'a>(layout: &'a Layout, bin: usize) -> &'a [usize] {
    let members = &layout.members[bin];
    &members[..members.len().min(MAX_SCANNED)]
}
