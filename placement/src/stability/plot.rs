//! A report as three bar charts over the host counts.

use super::{Count, Report, State};
use crate::svg::{FAINT, INK, PALETTE, Svg};

const LEFT: f64 = 70.0;
const WIDTH: f64 = 620.0;
const BARS: f64 = 110.0;
const PANEL: f64 = 170.0;
const TOP: f64 = 60.0;

fn colour(state: State) -> &'static str {
    match state {
        State::Order => PALETTE[0],
        State::Chaos => PALETTE[3],
        State::Unknown => FAINT,
    }
}

impl Report {
    /// Draws each host count's runtime and both σ, coloured by its state, as an SVG document.
    pub fn plot(&self) -> String {
        let mut svg = Svg::default();
        svg.text((LEFT, 28.0), 17, "Stability by number of hosts");
        for (x, state, label) in [
            (540.0, State::Order, "Order"),
            (620.0, State::Chaos, "Chaos"),
        ] {
            svg.rect((x, 17.0), (12.0, 12.0), colour(state), "none", "");
            svg.text((x + 18.0, 28.0), 13, label);
        }
        self.panel(
            &mut svg,
            TOP,
            "Mean runtime",
            |count| Some(count.runtime),
            None,
        );
        let title = "σ avg: how much the gain from more hosts varies";
        self.panel(
            &mut svg,
            TOP + PANEL,
            title,
            |count| count.sigma_avg,
            self.mean_sigma_avg,
        );
        let title = "σ std: how unevenly the spread of runtimes grows";
        self.panel(
            &mut svg,
            TOP + 2.0 * PANEL,
            title,
            |count| count.sigma_std,
            self.mean_sigma_std,
        );
        svg.text(
            (LEFT + WIDTH / 2.0 - 16.0, TOP + 3.0 * PANEL - 8.0),
            13,
            "hosts",
        );
        svg.finish((LEFT + WIDTH + 90.0, TOP + 3.0 * PANEL + 6.0))
    }

    fn panel(
        &self,
        svg: &mut Svg,
        top: f64,
        title: &str,
        value: fn(&Count) -> Option<f64>,
        mean: Option<f64>,
    ) {
        let most = self
            .counts
            .iter()
            .filter_map(value)
            .fold(f64::MIN_POSITIVE, f64::max);
        let (base, step) = (top + 12.0 + BARS, WIDTH / self.counts.len() as f64);
        let decimals = if most < 10.0 { 3 } else { 1 };
        svg.text((LEFT, top), 13, title);
        for (y, tick) in [(base, 0.0), (base - BARS, most)] {
            svg.rect((LEFT, y), (WIDTH, 1.0), FAINT, "none", "");
            svg.text((12.0, y + 4.0), 11, format_args!("{tick:.decimals$}"));
        }
        for (index, count) in self.counts.iter().enumerate() {
            let x = LEFT + step * index as f64;
            if let Some(value) = value(count) {
                let (height, tip) = (
                    BARS * value / most,
                    format!("{} hosts: {value:.3}", count.hosts),
                );
                svg.rect(
                    (x + step * 0.15, base - height),
                    (step * 0.7, height),
                    colour(count.state),
                    "none",
                    &tip,
                );
            }
            if index % self.counts.len().div_ceil(20) == 0 {
                svg.text((x + step / 2.0 - 5.0, base + 15.0), 11, count.hosts);
            }
        }
        if let Some(mean) = mean {
            let y = base - BARS * mean / most;
            svg.rect((LEFT, y), (WIDTH, 1.0), INK, "none", "");
            svg.text(
                (LEFT + WIDTH + 6.0, y + 4.0),
                11,
                format_args!("mean {mean:.decimals$}"),
            );
        }
    }
}
