//! Seeded simulated annealing over layouts.
//!
//! A search runs in rounds, each of which cools from hot to cold. At each temperature it takes many
//! steps (`annealer.rs`): a step moves some tasks (`moves.rs`), and is kept or undone according to
//! a goal (`goal.rs`). Work is counted in edges read and never in time, so that the answer does not
//! depend on the machine.

mod annealer;
mod goal;
mod group;
mod marks;
mod moves;
mod step;
mod swaps;

pub(crate) use self::swaps::ease_links;
use self::{
    annealer::Annealer,
    goal::{EvenLinks, Goal, LeastCut},
};
use crate::{
    graph::{Edge, Graph},
    layout::Layout,
};

const WORK_PER_TASK: usize = 55_000;
/// Larger jobs get no more work than one of this many tasks.
const MAX_COUNTED_TASKS: usize = 2_500;
/// A small job may get as much work as one of this many tasks.
const SMALL_JOB_TASKS: usize = 80;

/// How hot rounds start, in turn, as multiples of [`Temperatures::hot`]. Cool ones keep the outline
/// of the best layout, and hot ones start afresh.
const START_FACTORS: [f64; 4] = [1.0, 0.4, 2.0, 1.5];
/// The temperatures in one round.
const STAGES: usize = 60;
/// A round ends by polishing the best layout, with this many stages' worth of work.
const POLISH_STAGES: usize = 4;
/// Polishing is so much colder than the last stage that it takes almost no step uphill.
const POLISH_COOLING: f64 = 100.0;

/// The work that a search of this many tasks may do.
pub(crate) fn work_for(tasks: usize) -> usize {
    // Work is cheap for small jobs, and one misplaced task costs them most. So from 10 tasks up it
    // grows with the square at first.
    let boosted = (tasks * tasks / 9).min(SMALL_JOB_TASKS);
    boosted.max(tasks).min(MAX_COUNTED_TASKS) * WORK_PER_TASK
}

/// A layout that cuts no more than `start`.
pub(crate) fn least_cut(start: Layout<'_>, work: usize) -> Layout<'_> {
    search(start, &mut LeastCut::new(f64::INFINITY), work)
}

/// A layout whose busiest link is no busier than that of `start`, and then cuts little.
pub(crate) fn even_links(start: Layout<'_>, work: usize) -> Layout<'_> {
    /// Lets the busiest link stay as it is despite rounding.
    const TOLERANCE: f64 = 1e-9;
    let third = work / 3;
    let even = search(start, &mut EvenLinks::default(), 2 * third);
    let ceiling = even.busiest_link() * (1.0 + TOLERANCE);
    search(even, &mut LeastCut::new(ceiling), third)
}

/// Cools from hot to cold, as many times as the work allows.
fn search<'a>(start: Layout<'a>, goal: &mut impl Goal, work: usize) -> Layout<'a> {
    if start.bins.len() <= 1 {
        return start;
    }
    let Some(Temperatures { hot, cold }) = Temperatures::of(start.graph) else {
        return start;
    };
    let rounds = (work / round_work(start.graph.tasks.len())).max(1);
    let stage_work = work / rounds / (STAGES + POLISH_STAGES);

    goal.start(&start);
    let mut annealer = Annealer::new(start);
    for round in 0..rounds {
        let hot = hot * START_FACTORS[round % START_FACTORS.len()];
        for stage in 0..STAGES {
            let progress = stage as f64 / (STAGES - 1) as f64;
            let temperature = hot * (cold / hot).powf(progress);
            annealer.run(goal, temperature, stage_work);
        }
        annealer.return_to_best(goal);
        annealer.run(goal, cold / POLISH_COOLING, stage_work * POLISH_STAGES);
    }
    annealer.best_layout()
}

/// The least work in one round. A small job needs many short rounds to find the right outline, and
/// a large one needs a long round to settle.
fn round_work(tasks: usize) -> usize {
    const PER_PAIR_OF_TASKS: usize = 50;
    const MIN_PER_TASK: usize = 2_500;
    const MAX_PER_TASK: usize = 12_000;
    tasks * (PER_PAIR_OF_TASKS * tasks).clamp(MIN_PER_TASK, MAX_PER_TASK)
}

/// The range that a round cools over, in MB/s.
struct Temperatures {
    /// Hot enough to part most tasks from their closest partner.
    hot: f64,
    /// Cold enough to heed light edges.
    cold: f64,
}

impl Temperatures {
    /// `hot` is this quantile of the tasks' heaviest edges.
    const HOT_QUANTILE: f64 = 0.8;
    /// A light edge is this quantile of the tasks' lightest edges.
    const LIGHT_QUANTILE: f64 = 0.25;
    /// `cold` is this share of a light edge, which is then seldom cut for nothing.
    const COLD_SHARE: f64 = 0.2;
    /// `cold` is at least this share of `hot`, so that few stages go to edges that hardly matter.
    const MIN_COLD_SHARE_OF_HOT: f64 = 1e-4;

    /// `None` if there is no traffic.
    fn of(graph: &Graph) -> Option<Self> {
        let mut heaviest = Vec::new();
        let mut lightest = Vec::new();
        for (index, task) in graph.tasks.iter().enumerate() {
            // Both lists are sorted, heaviest first.
            let lists = [&task.pairs, graph.blocks(index)].into_iter();
            let firsts = lists.clone().filter_map(<[Edge]>::first);
            let lasts = lists.filter_map(<[Edge]>::last);
            heaviest.extend(firsts.map(|edge| edge.rate).reduce(f64::max));
            lightest.extend(lasts.map(|edge| edge.rate).reduce(f64::min));
        }
        let hot = quantile(heaviest, Self::HOT_QUANTILE)?;
        let light = quantile(lightest, Self::LIGHT_QUANTILE)?;
        let cold = (light * Self::COLD_SHARE).max(hot * Self::MIN_COLD_SHARE_OF_HOT);
        Some(Self { hot, cold })
    }
}

fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}
