//! Moves whole bins' tasks to where links are free, which leaves the cut as it is.

use super::{
    goal::{EvenLinks, Goal},
    step::Step,
};
use crate::layout::Layout;

/// A swap must save this share of all traffic, in the goal's terms, to be more than rounding.
const NOISE: f64 = 1e-9;

/// Swaps the tasks of two bins for as long as that eases the busiest links, and `work` lasts.
pub(crate) fn ease_links(start: Layout<'_>, work: usize) -> Layout<'_> {
    let bins = start.bins.len();
    let noise = start.graph.total_rate() * NOISE;
    let mut goal = EvenLinks::default();
    goal.start(&start);
    let mut step = Step::new(start);
    let mut has_improved = true;
    while has_improved {
        has_improved = false;
        for (one, other) in (0..bins).flat_map(|one| (0..bins).map(move |other| (one, other))) {
            if goal.is_met() || step.work > work {
                return step.layout;
            }
            if one == other || step.layout.members[one].is_empty() {
                continue;
            }
            swap(&mut step, one, other);
            let is_feasible = step.overfull_bin().is_none() && step.keeps_rules();
            if is_feasible && goal.energy_change(&step) < -noise {
                has_improved = true;
                goal.start(&step.layout);
                step.work += bins;
            } else {
                step.undo();
            }
        }
    }
    step.layout
}

fn swap(step: &mut Step, one: usize, other: usize) {
    step.begin();
    let outgoing = step.layout.members[one].clone();
    let returning = step.layout.members[other].clone();
    step.move_tasks(&outgoing, other);
    step.move_tasks(&returning, one);
}
