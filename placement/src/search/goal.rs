//! What a search is after.

use super::step::Step;
use crate::layout::{Bin, Layout, Totals};

/// Changes smaller than this share of all traffic are rounding.
const NOISE: f64 = 1e-10;

pub(super) trait Goal {
    /// Takes this layout as both the current one and the best.
    fn start(&mut self, layout: &Layout);

    /// One bin's part of what is minimised, in MB/s.
    fn energy(&self, bin: &Bin, totals: &Totals) -> f64;

    fn energy_change(&self, step: &Step) -> f64 {
        let changes = step.changes().map(|change| {
            self.energy(change.bin, change.after) - self.energy(change.bin, change.before)
        });
        changes.sum()
    }

    /// Notes a step that is kept, and that changed the energy by `change`.
    fn keep(&mut self, step: &Step, change: f64) -> Progress;

    /// Whether the best layout cannot be bettered.
    fn is_met(&self) -> bool;
}

/// How a layout compares with all before it.
pub(super) enum Progress {
    NewBest,
    NoBetter,
}

/// The least traffic between bins, with no link busier than a ceiling. What leaves a rack counts
/// twice, if the layout has racks.
pub(super) struct LeastCut {
    /// A share of a link's rate.
    ceiling: f64,
    cut: f64,
    best_cut: f64,
    noise: f64,
}

impl LeastCut {
    pub(super) fn new(ceiling: f64) -> Self {
        Self {
            ceiling,
            cut: 0.0,
            best_cut: 0.0,
            noise: 0.0,
        }
    }
}

impl Goal for LeastCut {
    fn start(&mut self, layout: &Layout) {
        let across_racks = layout.racks.as_ref().map_or(0.0, |racks| racks.cut());
        self.cut = layout.cut() + across_racks;
        self.best_cut = self.cut;
        self.noise = layout.graph.total_rate() * NOISE;
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        let is_over = |rate: f64, free: f64| rate > self.ceiling * free + self.noise;
        if is_over(totals.sent, bin.link.free_out) || is_over(totals.received, bin.link.free_in) {
            f64::INFINITY
        } else {
            totals.sent
        }
    }

    fn keep(&mut self, _: &Step, change: f64) -> Progress {
        self.cut += change;
        if self.cut < self.best_cut - self.noise {
            self.best_cut = self.cut;
            Progress::NewBest
        } else {
            Progress::NoBetter
        }
    }

    fn is_met(&self) -> bool {
        self.best_cut <= self.noise
    }
}

/// The least use of the busiest link. A maximum gives a search no slope to follow, so the energy is
/// a sum of eighth powers, which the busiest links dominate.
#[derive(Default)]
pub(super) struct EvenLinks {
    /// The use of the best layout's busiest link.
    best_use: f64,
    /// How many links are now at least as busy as that.
    busy_links: usize,
    /// Turns a share of a link into MB/s.
    mean_link: f64,
    noise: f64,
}

impl EvenLinks {
    fn is_busy(&self, bin: &Bin, totals: &Totals) -> bool {
        totals.link_use(bin) >= self.best_use - self.noise
    }

    fn set_best(&mut self, layout: &Layout) {
        self.best_use = layout.busiest_link();
        let links = layout.links();
        self.busy_links = links
            .filter(|(bin, totals)| self.is_busy(bin, totals))
            .count();
    }
}

impl Goal for EvenLinks {
    fn start(&mut self, layout: &Layout) {
        let all_links: f64 = layout.bins.iter().map(|bin| bin.link.free()).sum();
        self.mean_link = all_links / layout.bins.len() as f64;
        self.noise = layout.graph.total_rate() * NOISE / self.mean_link;
        self.set_best(layout);
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        let power = |rate: f64, free: f64| eighth_power(rate * (free * self.best_use).recip());
        let powers =
            power(totals.sent, bin.link.free_out) + power(totals.received, bin.link.free_in);
        // Scaled so that one more MB/s on the busiest link costs about 1, as it does in a cut.
        powers * self.best_use * self.mean_link / 8.0
    }

    fn keep(&mut self, step: &Step, _: f64) -> Progress {
        for change in step.changes() {
            let is_busy = self.is_busy(change.bin, change.after);
            let was_busy = self.is_busy(change.bin, change.before);
            self.busy_links += usize::from(is_busy);
            self.busy_links -= usize::from(was_busy);
        }
        if self.busy_links == 0 {
            self.set_best(&step.layout);
            Progress::NewBest
        } else {
            Progress::NoBetter
        }
    }

    fn is_met(&self) -> bool {
        self.best_use <= self.noise
    }
}

/// Unlike `powi`, this rounds the same way on every platform.
fn eighth_power(value: f64) -> f64 {
    let square = value * value;
    let fourth = square * square;
    fourth * fourth
}
