//! The report's distributions and its timeline. Their size does not grow with the number of
//! coflows.

use std::collections::BTreeSet;

use crate::{
    Outcome,
    plot::{Axis, Chart, Figure, Line, Point, Stroke, show_number},
    sample::Sample,
};

/// About how many steps a line has across a figure.
const STEPS: usize = 300;
/// The least that the timeline covers, so that its slices are not empty.
const MIN_TIMELINE_MS: f64 = 1e-3;

/// One policy of one run, which is a line in every figure.
pub(super) struct Series<'a> {
    pub label: String,
    pub stroke: Stroke,
    pub rows: Vec<&'a Outcome>,
}

pub(super) fn draw(series: &[Series]) -> Vec<Figure> {
    let whole = Span::covering(series);
    let charts = [
        Chart {
            title: "Distribution of CCT".into(),
            x_label: "CCT",
            y_label: "share of coflows",
            x_axis: Axis::Log(show_tick_time),
            lines: lines(series, |rows| cdf(rows, |row| row.cct_ms)),
        },
        Chart {
            title: "Distribution of CCT normalized to drf".into(),
            x_label: "CCT over CCT under drf",
            y_label: "share of coflows",
            x_axis: Axis::Log(show_number),
            lines: lines(series, |rows| cdf(rows, Outcome::normalized)),
        },
        Chart {
            title: "Timeline".into(),
            x_label: "seconds since the first arrival",
            y_label: "coflows under way",
            x_axis: Axis::Linear,
            lines: lines(series, |rows| under_way(rows, whole)),
        },
    ];
    charts.into_iter().filter_map(Chart::draw).collect()
}

fn lines(series: &[Series], points: impl Fn(&[&Outcome]) -> Vec<Point>) -> Vec<Line> {
    let line = |series: &Series| Line {
        label: series.label.clone(),
        stroke: series.stroke,
        points: points(&series.rows),
    };
    series.iter().map(line).collect()
}

fn show_tick_time(ms: f64) -> String {
    if ms < 1000.0 {
        format!("{} ms", show_number(ms))
    } else {
        format!("{} s", show_number(ms / 1000.0))
    }
}

/// A staircase over the values' logarithms. Zeros have no logarithm, and raise its first step.
fn cdf(rows: &[&Outcome], value: fn(&Outcome) -> Option<f64>) -> Vec<Point> {
    let sample: Sample = rows.iter().filter_map(|row| value(row)).collect();
    let values = sample.sorted();
    let count = values.len();
    let zeros = values.partition_point(|&value| value <= 0.0);
    if zeros == count {
        return Vec::new();
    }
    let mut points = Vec::new();
    let mut share_below = zeros as f64 / count as f64;
    let stride = count / STEPS + 1;
    for rank in (zeros..count).step_by(stride).chain([count - 1]) {
        let position = values[rank].log10();
        let share = (rank + 1) as f64 / count as f64;
        points.push((position, share_below));
        points.push((position, share));
        share_below = share;
    }
    points
}

/// A stretch of a trace's time, in ms.
#[derive(Clone, Copy)]
struct Span {
    start: f64,
    end: f64,
}

impl Span {
    /// From a coflow's arrival to its completion, if it completed.
    fn of(row: &Outcome) -> Option<Self> {
        Some(Self {
            start: row.arrival_ms,
            end: row.arrival_ms + row.cct_ms?,
        })
    }

    fn covering(series: &[Series]) -> Self {
        let rows = series.iter().flat_map(|series| &series.rows);
        let spans = rows.filter_map(|row| Self::of(row));
        let starts = spans.clone().map(|span| span.start);
        let start = starts.fold(f64::INFINITY, f64::min);
        let ends = spans.map(|span| span.end);
        let end = ends.fold(start + MIN_TIMELINE_MS, f64::max);
        Self { start, end }
    }
}

/// The number of coflows under way in each slice of time, averaged over the slice and over repeats.
fn under_way(rows: &[&Outcome], whole: Span) -> Vec<Point> {
    let slice_ms = (whole.end - whole.start) / STEPS as f64;
    let repeats: BTreeSet<u64> = rows.iter().map(|row| row.repeat).collect();
    let mut counts = [0.0; STEPS];
    for span in rows.iter().filter_map(|row| Span::of(row)) {
        // In slices.
        let from = (span.start - whole.start) / slice_ms;
        let to = (span.end - whole.start) / slice_ms;
        let slices = counts.iter_mut().enumerate();
        for (slice, count) in slices.take(to.ceil() as usize).skip(from as usize) {
            let overlap = to.min(slice as f64 + 1.0) - from.max(slice as f64);
            *count += overlap / repeats.len() as f64;
        }
    }
    let seconds = (0..STEPS).map(|slice| slice as f64 * slice_ms / 1000.0);
    // No time is finite if no coflow completed.
    let points = seconds.zip(counts);
    points.filter(|(second, _)| second.is_finite()).collect()
}
