//! The report's distributions and its timeline. Their size does not grow with the number of coflows.

use std::collections::BTreeSet;

use crate::{
    Outcome,
    plot::{Axis, Figure, Line, plain},
    summary::Sample,
};

const STEPS: usize = 300;

type Points = Vec<(f64, f64)>;
type Series<'a> = (String, Vec<&'a Outcome>);

pub(super) fn draw(series: &[Series]) -> Vec<Figure> {
    let lines = |points: &dyn Fn(&[&Outcome]) -> Points| -> Vec<Line> {
        series
            .iter()
            .map(|(label, rows)| Line {
                label: label.clone(),
                points: points(rows),
            })
            .collect()
    };
    let time = |ms| {
        if ms < 1000.0 {
            format!("{} ms", plain(ms))
        } else {
            format!("{} s", plain(ms / 1000.0))
        }
    };
    let spans = || {
        series
            .iter()
            .flat_map(|(_, rows)| rows)
            .filter_map(|row| span(row))
    };
    let start = spans().map(|span| span.0).fold(f64::INFINITY, f64::min);
    let end = spans().map(|span| span.1).fold(start + 1e-3, f64::max);
    let figures = [
        Figure::draw(
            "Distribution of CCT",
            ["CCT", "share of coflows"],
            &Axis::Log(time),
            &lines(&|rows| cdf(rows.iter().filter_map(|row| row.cct_ms))),
        ),
        Figure::draw(
            "Distribution of CCT normalized to drf",
            ["CCT over CCT under drf", "share of coflows"],
            &Axis::Log(plain),
            &lines(&|rows| cdf(rows.iter().filter_map(|row| row.normalized()))),
        ),
        Figure::draw(
            "Timeline",
            ["seconds since the first arrival", "coflows under way"],
            &Axis::Linear,
            &lines(&|rows| under_way(rows, start, end)),
        ),
    ];
    figures.into_iter().flatten().collect()
}

/// A staircase over the values' logarithms. Zeros have no logarithm, and raise its first step.
fn cdf(values: impl Iterator<Item = f64>) -> Points {
    let Sample(values) = values.collect();
    let (count, zeros) = (values.len(), values.partition_point(|&value| value <= 0.0));
    let ranks = (zeros..count)
        .step_by(count / STEPS + 1)
        .chain((zeros < count).then(|| count - 1));
    let mut below = zeros as f64 / count as f64;
    let step = |rank: usize| {
        let (at, share) = (values[rank].log10(), (rank + 1) as f64 / count as f64);
        [(at, std::mem::replace(&mut below, share)), (at, share)]
    };
    ranks.flat_map(step).collect()
}

/// When a completed coflow arrived and ended, in ms.
fn span(row: &Outcome) -> Option<(f64, f64)> {
    Some((row.arrival_ms, row.arrival_ms + row.cct_ms?))
}

/// The number of coflows under way in each slice of time, averaged over the slice and over repeats.
fn under_way(rows: &[&Outcome], start: f64, end: f64) -> Points {
    let width = (end - start) / STEPS as f64;
    let repeats = rows
        .iter()
        .map(|row| row.repeat)
        .collect::<BTreeSet<_>>()
        .len() as f64;
    let mut slices = [0.0; STEPS];
    for (arrival, finish) in rows.iter().filter_map(|row| span(row)) {
        let (from, to) = ((arrival - start) / width, (finish - start) / width);
        for (slice, count) in slices
            .iter_mut()
            .enumerate()
            .take(to.ceil() as usize)
            .skip(from as usize)
        {
            *count += (to.min(slice as f64 + 1.0) - from.max(slice as f64)) / repeats;
        }
    }
    let points = slices
        .into_iter()
        .enumerate()
        .map(|(slice, count)| (slice as f64 * width / 1000.0, count));
    points.filter(|point| point.0.is_finite()).collect()
}
