//! Finds room for the tasks that a greedy pass left over.

use std::{cmp::Reverse, collections::BTreeSet};

use super::dice::Dice;
use crate::{
    graph::{Load, to_cores},
    layout::{Layout, NOWHERE},
};

const STEPS_PER_TASK: usize = 4_000;
const MAX_STEPS: usize = 4_000_000;

/// Places every task within capacity, disturbing the layout as little as it finds possible.
///
/// This is bin packing, so `None` does not prove that no such layout exists.
pub(crate) fn complete(partial: Layout<'_>) -> Option<Layout<'_>> {
    if !partial.bin_of.contains(&NOWHERE) {
        return Some(partial);
    }
    let afresh = Layout::empty(partial.graph, partial.bins);
    [partial, afresh].into_iter().find_map(|mut layout| {
        best_fit(&mut layout)?;
        relieve(layout)
    })
}

/// Heaviest first, each task to the fullest bin with room, or else to the emptiest.
fn best_fit(layout: &mut Layout) -> Option<()> {
    let tasks = &layout.graph.tasks;
    let mut waiting: Vec<usize> = (0..tasks.len())
        .filter(|&task| layout.bin_of[task] == NOWHERE)
        .collect();
    waiting.sort_by_key(|&task| Reverse(tasks[task].load));
    let entry = |layout: &Layout, bin: usize| {
        (layout.totals[bin].tasks < layout.bins[bin].max_tasks).then(|| (layout.free(bin), bin))
    };
    let mut by_room: BTreeSet<(Load, usize)> = (0..layout.bins.len())
        .filter_map(|b| entry(layout, b))
        .collect();
    for task in waiting {
        let chosen = *by_room
            .range((tasks[task].load, 0)..)
            .next()
            .or(by_room.last())?;
        by_room.remove(&chosen);
        layout.put(task, chosen.1);
        by_room.extend(entry(layout, chosen.1));
    }
    Some(())
}

/// Moves and swaps tasks until no bin is over capacity. Slots are never exceeded.
fn relieve(layout: Layout<'_>) -> Option<Layout<'_>> {
    let Layout {
        graph,
        bins,
        mut bin_of,
        mut members,
        totals,
        ..
    } = layout;
    let mut excess: Vec<Load> = totals
        .iter()
        .zip(bins)
        .map(|(sum, bin)| sum.load - bin.capacity)
        .collect();
    let mut overfull: BTreeSet<usize> = (0..bins.len()).filter(|&bin| excess[bin] > 0).collect();
    let mean_load = to_cores(totals.iter().map(|sum| sum.load).sum()) / bin_of.len() as f64;
    let steps = (bin_of.len() * STEPS_PER_TASK).min(MAX_STEPS);
    let mut dice = Dice::new();
    for step in 0..steps {
        let any = dice.below(bins.len());
        let Some(&next_overfull) = overfull.range(any..).next().or(overfull.first()) else {
            break;
        };
        // Steps between bins that are not overfull gather the gaps into ones that a task fits.
        let from = if dice.below(2) == 0 {
            next_overfull
        } else {
            any
        };
        let to = dice.below(bins.len());
        if from == to || members[from].is_empty() {
            continue;
        }
        let (out, back) = (
            dice.below(members[from].len()),
            dice.below(members[to].len() * 3 / 2 + 1),
        );
        let (task, other) = (members[from][out], members[to].get(back).copied());
        let load = graph.tasks[task].load - other.map_or(0, |other| graph.tasks[other].load);
        let over = |bin: usize, added: Load| (excess[bin] + added).max(0) - excess[bin].max(0);
        let change = to_cores(over(from, -load) + over(to, load));
        let temperature = mean_load * 0.1 * (1.0 - step as f64 / steps as f64).powi(3);
        let no_slot = other.is_none() && members[to].len() >= bins[to].max_tasks;
        if load == 0 || no_slot || change > temperature * dice.allowance() {
            continue;
        }
        members[from].swap_remove(out);
        if let Some(other) = other {
            members[to].swap_remove(back);
            members[from].push(other);
            bin_of[other] = from;
        }
        members[to].push(task);
        bin_of[task] = to;
        for (bin, added) in [(from, -load), (to, load)] {
            excess[bin] += added;
            overfull.remove(&bin);
            overfull.extend((excess[bin] > 0).then_some(bin));
        }
    }
    overfull
        .is_empty()
        .then(|| Layout::new(graph, bins, &bin_of))
}
