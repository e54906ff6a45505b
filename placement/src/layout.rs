//! Tasks in bins, with each bin's totals kept up to date.
//!
//! A job is placed in two levels. A bin is a node in the first, and a worker in the second.

mod bin;
mod counts;

pub(crate) use self::bin::{Bin, Totals};
use self::counts::Counts;
use crate::{
    graph::Graph,
    load::Load,
    rules::{Holdings, Rules},
};

/// The bin of a task that has none yet.
pub(crate) const NOWHERE: usize = usize::MAX;

#[derive(Clone)]
pub(crate) struct Layout<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) bins: &'a [Bin],
    /// Each task's bin, or [`NOWHERE`].
    pub(crate) bin_of: Vec<usize>,
    /// Each bin's tasks, in no order.
    pub(crate) members: Vec<Vec<usize>>,
    pub(crate) totals: Vec<Totals>,
    pub(crate) holdings: Holdings,
    /// The same tasks with racks for bins, if the racks' uplinks count.
    pub(crate) racks: Option<Box<Layout<'a>>>,
    /// What the job asks of these bins. That is nothing if they are racks.
    pub(crate) rules: Option<&'a Rules>,
    /// Where each task is among its bin's members.
    position: Vec<usize>,
    counts: Counts,
}

impl<'a> Layout<'a> {
    pub(crate) fn empty(graph: &'a Graph, bins: &'a [Bin]) -> Self {
        Self::under(graph.rules.as_ref(), graph, bins)
    }

    fn under(rules: Option<&'a Rules>, graph: &'a Graph, bins: &'a [Bin]) -> Self {
        Self {
            graph,
            bins,
            rules,
            holdings: rules.map(Rules::empty_holdings).unwrap_or_default(),
            racks: None,
            bin_of: vec![NOWHERE; graph.tasks.len()],
            members: vec![Vec::new(); bins.len()],
            totals: vec![Totals::default(); bins.len()],
            position: vec![0; graph.tasks.len()],
            counts: Counts::new(bins.len() * graph.operators.len()),
        }
    }

    pub(crate) fn new(graph: &'a Graph, bins: &'a [Bin], bin_of: &[usize]) -> Self {
        let mut layout = Self::empty(graph, bins);
        for (task, &bin) in bin_of.iter().enumerate() {
            if bin != NOWHERE {
                layout.put(task, bin);
            }
        }
        layout
    }

    /// Counts the traffic on these racks' uplinks from now on, if there are any.
    pub(crate) fn with_racks(mut self, racks: &'a [Bin]) -> Self {
        if racks.is_empty() {
            return self;
        }
        let mut by_rack = Self::under(None, self.graph, racks);
        for task in (0..self.bin_of.len()).filter(|&task| self.is_placed(task)) {
            by_rack.put(task, self.bins[self.bin_of[task]].rack);
        }
        self.racks = Some(Box::new(by_rack));
        self
    }

    /// Another layout in the same bins and racks.
    pub(crate) fn rearranged(&self, bin_of: &[usize]) -> Self {
        let racks = self.racks.as_ref().map_or(&[][..], |racks| racks.bins);
        Self::new(self.graph, self.bins, bin_of).with_racks(racks)
    }

    pub(crate) fn is_placed(&self, task: usize) -> bool {
        self.bin_of[task] != NOWHERE
    }

    /// Whether every task is placed.
    pub(crate) fn is_complete(&self) -> bool {
        !self.bin_of.contains(&NOWHERE)
    }

    /// The MB/s between tasks in different bins.
    pub(crate) fn cut(&self) -> f64 {
        let sent: f64 = self.totals.iter().map(|totals| totals.sent).sum();
        sent.max(0.0)
    }

    /// Every bin and then every rack, with its totals.
    pub(crate) fn links(&self) -> impl Iterator<Item = (&Bin, &Totals)> {
        let racks = self.racks.iter();
        let racks = racks.flat_map(|racks| racks.bins.iter().zip(&racks.totals));
        self.bins.iter().zip(&self.totals).chain(racks)
    }

    /// The largest [`Totals::link_use`] of any bin or rack.
    pub(crate) fn busiest_link(&self) -> f64 {
        let uses = self.links().map(|(bin, totals)| totals.link_use(bin));
        uses.fold(0.0, f64::max)
    }

    /// Whether the bin can take so much more load, in so many more tasks.
    pub(crate) fn has_room(&self, bin: usize, load: Load, tasks: usize) -> bool {
        let totals = &self.totals[bin];
        self.bins[bin].holds(totals.load + load, totals.tasks + tasks)
    }

    /// For a task that is nowhere.
    pub(crate) fn fits(&self, task: usize, bin: usize) -> bool {
        self.has_room(bin, self.graph.tasks[task].load, 1) && self.permits(task, bin)
    }

    pub(crate) fn has_free_slot(&self, bin: usize) -> bool {
        self.totals[bin].tasks < self.bins[bin].max_tasks
    }

    pub(crate) fn is_overfull(&self, bin: usize) -> bool {
        let is_overdrawn = |rules: &Rules| rules.is_overdrawn(&self.holdings, self.bins[bin].node);
        !self.has_room(bin, 0, 0) || self.rules.is_some_and(is_overdrawn)
    }

    /// How many of an operator's tasks are in a bin.
    pub(crate) fn count(&self, bin: usize, operator: usize) -> i32 {
        self.counts.get(self.cell(bin, operator))
    }

    /// The capacity that is left, which is negative in a bin with too much load.
    pub(crate) fn free(&self, bin: usize) -> Load {
        self.bins[bin].capacity - self.totals[bin].load
    }

    /// The MB/s between a task and the other tasks in a bin.
    pub(crate) fn affinity(&self, task: usize, bin: usize) -> f64 {
        let own_operator = self.graph.tasks[task].operator;
        let is_member = self.bin_of[task] == bin;
        // The search spends most of its time here, so conditions are factors and not branches.
        let mut rate = 0.0;
        for block in self.graph.blocks(task) {
            let itself = i32::from(is_member & (block.to == own_operator));
            let partners = self.count(bin, block.to) - itself;
            rate += block.rate * f64::from(partners);
        }
        for pair in &self.graph.tasks[task].pairs {
            let partners = u8::from(self.bin_of[pair.to] == bin);
            rate += pair.rate * f64::from(partners);
        }
        rate
    }

    /// Puts a task that is nowhere in a bin, with or without room.
    pub(crate) fn put(&mut self, task: usize, bin: usize) {
        let inside = self.affinity(task, bin);
        let added = &self.graph.tasks[task];
        let totals = &mut self.totals[bin];
        totals.load += added.load;
        totals.tasks += 1;
        totals.sent += added.sent - inside;
        totals.received += added.received - inside;
        self.add_member(task, bin);
        if let Some(racks) = &mut self.racks {
            racks.put(task, self.bins[bin].rack);
        }
    }

    /// Takes a task out of its bin.
    pub(crate) fn remove(&mut self, task: usize) {
        let bin = self.bin_of[task];
        self.remove_member(task);
        let inside = self.affinity(task, bin);
        let removed = &self.graph.tasks[task];
        let totals = &mut self.totals[bin];
        totals.load -= removed.load;
        totals.tasks -= 1;
        totals.sent -= removed.sent - inside;
        totals.received -= removed.received - inside;
        if let Some(racks) = &mut self.racks {
            racks.remove(task);
        }
    }

    /// Moves a task and leaves the totals to the caller, who has them from before.
    pub(crate) fn move_without_totals(&mut self, task: usize, bin: usize) {
        self.remove_member(task);
        self.add_member(task, bin);
        if let Some(racks) = &mut self.racks {
            racks.move_without_totals(task, self.bins[bin].rack);
        }
    }

    fn add_member(&mut self, task: usize, bin: usize) {
        self.bin_of[task] = bin;
        self.position[task] = self.members[bin].len();
        self.members[bin].push(task);
        self.add_count(task, bin, 1);
    }

    fn remove_member(&mut self, task: usize) {
        let bin = self.bin_of[task];
        let position = self.position[task];
        self.bin_of[task] = NOWHERE;
        self.members[bin].swap_remove(position);
        if let Some(&moved) = self.members[bin].get(position) {
            self.position[moved] = position;
        }
        self.add_count(task, bin, -1);
    }

    fn add_count(&mut self, task: usize, bin: usize, change: i32) {
        let operator = self.graph.tasks[task].operator;
        self.counts.add(self.cell(bin, operator), change);
        if let Some(rules) = self.rules {
            rules.hold(&mut self.holdings, operator, self.bins[bin].node, change);
        }
    }

    /// Where the count of an operator's tasks in a bin is.
    fn cell(&self, bin: usize, operator: usize) -> usize {
        bin * self.graph.operators.len() + operator
    }
}
