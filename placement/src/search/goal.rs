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

/// The least traffic between bins, with no link busier than a ceiling.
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
        self.cut = layout.cut();
        self.best_cut = self.cut;
        self.noise = layout.graph.total_rate() * NOISE;
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        if totals.sent.max(totals.received) > self.ceiling * bin.link + self.noise {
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
        let links = layout.bins.iter().zip(&layout.totals);
        self.busy_links = links
            .filter(|(bin, totals)| self.is_busy(bin, totals))
            .count();
    }
}

impl Goal for EvenLinks {
    fn start(&mut self, layout: &Layout) {
        let all_links: f64 = layout.bins.iter().map(|bin| bin.link).sum();
        self.mean_link = all_links / layout.bins.len() as f64;
        self.noise = layout.graph.total_rate() * NOISE / self.mean_link;
        self.set_best(layout);
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        let scale = 1.0 / (bin.link * self.best_use);
        let powers = eighth_power(totals.sent * scale) + eighth_power(totals.received * scale);
        // Scaled so that one more MB/s on the busiest link costs about 1, as it does in a cut.
        powers * self.best_use * self.mean_link / 8.0
    }

    fn keep(&mut self, step: &Step, _: f64) -> Progress {
        for touched in &step.touched {
            let bin = &step.layout.bins[touched.bin];
            let is_busy = self.is_busy(bin, &step.layout.totals[touched.bin]);
            let was_busy = self.is_busy(bin, &touched.before);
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
