//! Seeded simulated annealing over layouts. Effort is counted in edges read, never in time.

mod dice;
mod goal;
mod moves;
mod pack;

use goal::{EvenLinks, Goal, LeastCut};
use moves::Mover;
pub(crate) use pack::complete;

use crate::{graph::Graph, layout::Layout};

const WORK_PER_TASK: usize = 55_000;
/// Larger jobs get no more work than one of this many tasks.
const MAX_TASKS_PAID: usize = 2_500;
/// How hot rounds start, in turn. Cool ones keep the outline of the best layout; hot ones melt it.
const HEATS: [f64; 4] = [1.0, 0.4, 2.0, 1.5];
/// Temperatures in one cooling.
const STEPS: usize = 60;
/// Further steps' worth of work, to polish the best layout at the end of a round.
const POLISH: usize = 4;

/// The work that a search of this many tasks may do.
pub(crate) fn effort(tasks: usize) -> usize {
    // Work is cheap for small jobs, and one misplaced task costs them most.
    let small = (tasks * tasks / 9).min(80);
    small.max(tasks).min(MAX_TASKS_PAID) * WORK_PER_TASK
}

/// A layout that cuts no more than `start`.
pub(crate) fn least_cut(start: Layout<'_>, work: usize) -> Layout<'_> {
    search(start, &mut LeastCut::new(f64::INFINITY), work)
}

/// A layout whose busiest link is no busier than that of `start`, and then cuts little.
pub(crate) fn even_links(start: Layout<'_>, work: usize) -> Layout<'_> {
    let even = search(start, &mut EvenLinks::default(), work / 3 * 2);
    let ceiling = even.busiest_link() * (1.0 + 1e-9);
    search(even, &mut LeastCut::new(ceiling), work / 3)
}

/// Cools from hot to cold, as many times as the work allows.
fn search<'a>(start: Layout<'a>, goal: &mut impl Goal, work: usize) -> Layout<'a> {
    let graph = start.graph;
    let Some((hot, cold)) = temperatures(graph).filter(|_| start.bins.len() > 1) else {
        return start;
    };
    // A small job needs many tries to find the right outline; a large one needs time to settle.
    let round_work = graph.tasks.len() * (50 * graph.tasks.len()).clamp(2_500, 12_000);
    let rounds = (work / round_work).max(1);
    let step_work = work / rounds / (STEPS + POLISH);
    goal.start(&start);
    let mut mover = Mover::new(start);
    for round in 0..rounds {
        let hot = hot * HEATS[round % HEATS.len()];
        for step in 0..STEPS {
            let temperature = hot * (cold / hot).powf(step as f64 / (STEPS - 1) as f64);
            mover.run(goal, temperature, step_work);
        }
        mover.return_to_best(goal);
        mover.run(goal, cold / 100.0, step_work * POLISH);
    }
    mover.into_best()
}

/// Hot enough to part most tasks from their closest partner, and cold enough to heed light edges.
fn temperatures(graph: &Graph) -> Option<(f64, f64)> {
    let (mut heaviest, mut lightest) = (Vec::new(), Vec::new());
    for (number, task) in graph.tasks.iter().enumerate() {
        let (pairs, blocks) = (&task.pairs, graph.blocks(number));
        heaviest.extend(
            pairs
                .first()
                .into_iter()
                .chain(blocks.first())
                .map(|e| e.1)
                .reduce(f64::max),
        );
        lightest.extend(
            pairs
                .last()
                .into_iter()
                .chain(blocks.last())
                .map(|e| e.1)
                .reduce(f64::min),
        );
    }
    let quantile = |rates: &mut Vec<f64>, share: f64| {
        rates.sort_by(f64::total_cmp);
        rates.get((rates.len() as f64 * share) as usize).copied()
    };
    let hot = quantile(&mut heaviest, 0.8)?;
    Some((hot, (quantile(&mut lightest, 0.25)? * 0.2).max(hot * 1e-4)))
}
