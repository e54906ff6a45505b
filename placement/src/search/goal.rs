//! What a search is after.

use crate::layout::{Bin, Layout, Totals};

/// Changes smaller than this share are rounding.
const NOISE: f64 = 1e-10;

/// The bins that a move changed, each with its totals from before.
pub(super) type Touched = [(usize, Totals)];

pub(super) trait Goal {
    /// Takes this layout as both the current one and the best.
    fn start(&mut self, layout: &Layout);

    /// One bin's share of what is minimised, in MB/s.
    fn energy(&self, bin: &Bin, totals: &Totals) -> f64;

    /// Notes a move that changed the energy by `change`; true if the layout is the best yet.
    fn accept(&mut self, layout: &Layout, touched: &Touched, change: f64) -> bool;

    /// Whether the best layout cannot be bettered.
    fn is_met(&self) -> bool;
}

/// The least traffic between bins, with no link busier than a ceiling.
pub(super) struct LeastCut {
    ceiling: f64,
    cut: f64,
    best: f64,
    noise: f64,
}

impl LeastCut {
    pub(super) fn new(ceiling: f64) -> Self {
        Self {
            ceiling,
            cut: 0.0,
            best: 0.0,
            noise: 0.0,
        }
    }
}

impl Goal for LeastCut {
    fn start(&mut self, layout: &Layout) {
        self.cut = layout.cut();
        self.best = self.cut;
        self.noise = layout.graph.total_rate() * NOISE;
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        if totals.up.max(totals.down) > self.ceiling * bin.link + self.noise {
            f64::INFINITY
        } else {
            totals.up
        }
    }

    fn accept(&mut self, _: &Layout, _: &Touched, change: f64) -> bool {
        self.cut += change;
        let better = self.cut < self.best - self.noise;
        if better {
            self.best = self.cut;
        }
        better
    }

    fn is_met(&self) -> bool {
        self.best <= self.noise
    }
}

/// The least use of the busiest link. A maximum gives a search no slope to follow, so the energy is
/// a sum of eighth powers, which the busiest links dominate.
#[derive(Default)]
pub(super) struct EvenLinks {
    best: f64,
    /// How many links are now as busy as the best layout's busiest.
    at_best: usize,
    /// Turns a share of a link into MB/s.
    mean_link: f64,
    noise: f64,
}

impl EvenLinks {
    fn is_busy(&self, bin: &Bin, totals: &Totals) -> bool {
        totals.link_use(bin) >= self.best - self.noise
    }

    fn set_best(&mut self, layout: &Layout) {
        self.best = layout.busiest_link();
        self.at_best = layout
            .bins
            .iter()
            .zip(&layout.totals)
            .filter(|(b, t)| self.is_busy(b, t))
            .count();
    }
}

impl Goal for EvenLinks {
    fn start(&mut self, layout: &Layout) {
        self.mean_link =
            layout.bins.iter().map(|bin| bin.link).sum::<f64>() / layout.bins.len() as f64;
        self.noise = layout.graph.total_rate() * NOISE / self.mean_link;
        self.set_best(layout);
    }

    fn energy(&self, bin: &Bin, totals: &Totals) -> f64 {
        let scale = 1.0 / (bin.link * self.best);
        let eighth = |rate: f64| {
            let square = (rate * scale) * (rate * scale);
            (square * square) * (square * square)
        };
        (eighth(totals.up) + eighth(totals.down)) * self.best * self.mean_link / 8.0
    }

    fn accept(&mut self, layout: &Layout, touched: &Touched, _: f64) -> bool {
        for (bin, before) in touched {
            self.at_best += usize::from(self.is_busy(&layout.bins[*bin], &layout.totals[*bin]));
            self.at_best -= usize::from(self.is_busy(&layout.bins[*bin], before));
        }
        let better = self.at_best == 0;
        if better {
            self.set_best(layout);
        }
        better
    }

    fn is_met(&self) -> bool {
        self.best <= self.noise
    }
}
