//! Completes a layout under a job's rules. A task that fits nowhere evicts others, which look for
//! room in their turn.

use std::cmp::Reverse;

use super::Rules;
use crate::{Apart, float_key::FloatKey, layout::Layout, random::Random};

/// How many evictions are tried for each of the job's tasks, and how many bins may be looked at
/// for all of them together.
const EVICTIONS_PER_TASK: usize = 2_000;
const MAX_WORK: usize = 50_000_000;

/// Places every task within capacity and the rules. `None` does not prove that it cannot be done.
pub(crate) fn repair<'a>(mut layout: Layout<'a>, rules: &Rules) -> Option<Layout<'a>> {
    let tasks = 0..layout.bin_of.len();
    for task in tasks.clone() {
        if layout.is_placed(task) && !layout.permits(task, layout.bin_of[task]) {
            layout.remove(task);
        }
    }
    let mut evictions_left = (tasks.len() * EVICTIONS_PER_TASK).min(MAX_WORK / layout.bins.len());
    let mut waiting: Vec<usize> = tasks.filter(|&task| !layout.is_placed(task)).collect();
    // The hardest to place come last, and so are taken first.
    waiting.sort_by_key(|&task| {
        let task = &layout.graph.tasks[task];
        let rule = &rules.operators[task.operator];
        let is_bound = [
            rule.node.is_some(),
            rule.rack.is_some(),
            rule.apart.is_some(),
        ];
        (is_bound, rule.demands.len(), task.load)
    });

    let mut random = Random::new();
    while let Some(task) = waiting.pop() {
        if let Some(bin) = best_bin(&layout, task) {
            layout.put(task, bin);
            continue;
        }
        let bin = draw_bin(&layout, rules, task, &mut random)?;
        let mut evicted = rivals(&layout, rules, task, bin);
        for &rival in &evicted {
            layout.remove(rival);
        }
        while !layout.fits(task, bin) {
            let members = &layout.members[bin];
            let &member = members.get(random.below(members.len()))?;
            layout.remove(member);
            evicted.push(member);
        }
        layout.put(task, bin);
        evictions_left = evictions_left.checked_sub(evicted.len())?;
        waiting.extend(evicted);
    }
    Some(layout)
}

/// Of the bins that the task fits, the one that keeps most of its traffic, and then the fullest.
fn best_bin(layout: &Layout, task: usize) -> Option<usize> {
    let fitting = (0..layout.bins.len()).filter(|&bin| layout.fits(task, bin));
    fitting.min_by_key(|&bin| {
        let affinity = FloatKey::new(layout.affinity(task, bin));
        (Reverse(affinity), layout.free(bin))
    })
}

/// A random one of the bins that the task would fit if they were empty.
fn draw_bin(layout: &Layout, rules: &Rules, task: usize, random: &mut Random) -> Option<usize> {
    let task = &layout.graph.tasks[task];
    let suits = |&bin: &usize| {
        let bin = &layout.bins[bin];
        bin.holds(task.load, 1) && rules.suits(task.operator, bin.node)
    };
    let suitable: Vec<usize> = (0..layout.bins.len()).filter(suits).collect();
    suitable.get(random.below(suitable.len())).copied()
}

/// The tasks that must leave for this one to be in the bin, however much room there is.
fn rivals(layout: &Layout, rules: &Rules, task: usize, bin: usize) -> Vec<usize> {
    let operator_of = |task: usize| layout.graph.tasks[task].operator;
    let operator = operator_of(task);
    let rule = &rules.operators[operator];
    let rack_of = |bin: usize| rules.rack_of[layout.bins[bin].node];
    let is_too_near = |there: usize| match rule.apart {
        Some(Apart::Hosts) => there == bin,
        Some(Apart::Racks) => rack_of(there) == rack_of(bin),
        None => false,
    };
    let members = layout.members[bin].iter().copied();
    let mut rivals: Vec<usize> = members
        .filter(|&other| rule.shunned.contains(&operator_of(other)))
        .collect();
    if rule.apart.is_some() {
        let siblings = layout.graph.operators[operator].tasks.clone();
        let placed = siblings.filter(|&other| layout.is_placed(other));
        rivals.extend(placed.filter(|&other| is_too_near(layout.bin_of[other])));
    }
    rivals
}
