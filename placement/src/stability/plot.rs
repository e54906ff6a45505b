//! A report as three bar charts over the host counts.

use super::{Count, Report, State};
use crate::svg::{BODY_FONT, FAINT, INK, LABEL_FONT, PALETTE, Rect, Svg, TITLE_FONT};

/// Room for the axis's labels, and for the label of a mean.
const LEFT_MARGIN: f64 = 70.0;
const RIGHT_MARGIN: f64 = 90.0;
/// Room for the title and the legend.
const TOP_MARGIN: f64 = 60.0;
const CHART_WIDTH: f64 = 620.0;
/// The space that a chart takes, with its title and labels.
const CHART_HEIGHT: f64 = 170.0;
const TALLEST_BAR: f64 = 110.0;
/// The shares of a host count's width that its bar and the gap before it take.
const BAR_SHARE: f64 = 0.7;
const BAR_GAP_SHARE: f64 = 0.15;
/// With more host counts than this, only some are labelled.
const MAX_LABELS: usize = 20;

/// One bar for each host count.
struct Chart {
    title: &'static str,
    value: fn(&Count) -> Option<f64>,
    /// Drawn as a line across the bars.
    mean: Option<f64>,
}

impl Report {
    /// Draws each host count's runtime and both σ, coloured by its state, as an SVG document.
    pub fn plot(&self) -> String {
        let charts = [
            Chart {
                title: "Mean runtime",
                value: |count| Some(count.runtime),
                mean: None,
            },
            Chart {
                title: "σ avg: how much the gain from more hosts varies",
                value: |count| count.sigma_avg,
                mean: self.mean_sigma_avg,
            },
            Chart {
                title: "σ std: how unevenly the spread of runtimes grows",
                value: |count| count.sigma_std,
                mean: self.mean_sigma_std,
            },
        ];
        let mut svg = Svg::default();
        svg.text(
            LEFT_MARGIN,
            28.0,
            TITLE_FONT,
            "Stability by number of hosts",
        );
        draw_legend_item(&mut svg, 540.0, State::Order, "Order");
        draw_legend_item(&mut svg, 620.0, State::Chaos, "Chaos");
        let mut top = TOP_MARGIN;
        for chart in charts {
            chart.draw(&mut svg, top, &self.counts);
            top += CHART_HEIGHT;
        }
        let middle = LEFT_MARGIN + CHART_WIDTH / 2.0;
        svg.text(middle - 16.0, top - 8.0, BODY_FONT, "hosts");
        svg.finish(LEFT_MARGIN + CHART_WIDTH + RIGHT_MARGIN, top + 6.0)
    }
}

impl Chart {
    fn draw(&self, svg: &mut Svg, top: f64, counts: &[Count]) {
        let values = counts.iter().filter_map(self.value);
        let largest = values.fold(f64::MIN_POSITIVE, f64::max);
        let height_of = |value: f64| TALLEST_BAR * value / largest;
        let decimals = if largest < 10.0 { 3 } else { 1 };
        let base = top + 12.0 + TALLEST_BAR;

        svg.text(LEFT_MARGIN, top, BODY_FONT, self.title);
        for (y, tick) in [(base, 0.0), (base - TALLEST_BAR, largest)] {
            svg.rect(line_across(y).fill(FAINT));
            svg.text(12.0, y + 4.0, LABEL_FONT, format_args!("{tick:.decimals$}"));
        }
        let width = CHART_WIDTH / counts.len() as f64;
        let label_every = counts.len().div_ceil(MAX_LABELS);
        for (index, count) in counts.iter().enumerate() {
            let left = LEFT_MARGIN + width * index as f64;
            if let Some(value) = (self.value)(count) {
                let height = height_of(value);
                let bar_left = left + width * BAR_GAP_SHARE;
                let bar = Rect::new(bar_left, base - height, width * BAR_SHARE, height);
                let tooltip = format!("{} hosts: {value:.3}", count.hosts);
                svg.rect(bar.fill(colour(count.state)).tooltip(&tooltip));
            }
            if index % label_every == 0 {
                let middle = left + width / 2.0;
                svg.text(middle - 5.0, base + 15.0, LABEL_FONT, count.hosts);
            }
        }
        if let Some(mean) = self.mean {
            let y = base - height_of(mean);
            svg.rect(line_across(y).fill(INK));
            let label = format!("mean {mean:.decimals$}");
            svg.text(LEFT_MARGIN + CHART_WIDTH + 6.0, y + 4.0, LABEL_FONT, label);
        }
    }
}

fn line_across(y: f64) -> Rect<'static> {
    Rect::new(LEFT_MARGIN, y, CHART_WIDTH, 1.0)
}

fn draw_legend_item(svg: &mut Svg, left: f64, state: State, label: &str) {
    svg.rect(Rect::new(left, 17.0, 12.0, 12.0).fill(colour(state)));
    svg.text(left + 18.0, 28.0, BODY_FONT, label);
}

fn colour(state: State) -> &'static str {
    let [blue, _, _, vermilion, ..] = PALETTE;
    match state {
        State::Order => blue,
        State::Chaos => vermilion,
        State::Unknown => FAINT,
    }
}
