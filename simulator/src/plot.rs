//! Line charts as inline SVG.

use plotters::prelude::*;

/// Okabe and Ito's colours for all kinds of colour vision, then darker ones.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x999933, 0x882255,
    0x888888, 0x332288, 0x663300,
];

pub(crate) struct Line {
    pub label: String,
    pub points: Vec<(f64, f64)>,
}

/// How positions along the horizontal axis are labelled.
pub(crate) enum Axis<'a> {
    Linear,
    /// Positions are base-10 logarithms, and whole ones are labelled.
    Log(fn(f64) -> String),
    /// Positions are indices into the labels.
    Choices(&'a [String]),
}

/// A drawn chart. Users' text is kept out of the SVG: it is in the legend, which the page escapes.
pub(crate) struct Figure {
    pub title: String,
    pub svg: String,
    /// A CSS colour, whether the line is dashed, and its label.
    pub legend: Vec<(String, bool, String)>,
}

impl Figure {
    /// `None` if there is nothing to draw.
    pub(crate) fn draw(
        title: &str,
        [x, y]: [&str; 2],
        axis: &Axis,
        lines: &[Line],
    ) -> Option<Self> {
        let points = || lines.iter().flat_map(|line| &line.points);
        let left = points().map(|point| point.0).reduce(f64::min)?;
        let right = points().map(|point| point.0).reduce(f64::max)?;
        let top = points().map(|point| point.1).fold(1e-9, f64::max);
        let (across, ticks) = match axis {
            Axis::Linear => (left..right.max(left + 1e-3), 8),
            Axis::Log(_) => (
                left.floor()..right.ceil().max(left.floor() + 1.0),
                (right.ceil() - left.floor()) as usize + 2,
            ),
            Axis::Choices(labels) => (-0.25..labels.len() as f64 - 0.75, labels.len() + 1),
        };
        let label = |&at: &f64| match axis {
            Axis::Linear => plain(at),
            _ if (at - at.round()).abs() > 1e-6 => String::new(),
            Axis::Log(show) => show(10_f64.powf(at.round())),
            Axis::Choices(labels) => labels.get(at.round() as usize).cloned().unwrap_or_default(),
        };
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (880, 360)).into_drawing_area();
        let mut chart = (ChartBuilder::on(&area).margin(12).margin_right(36))
            .x_label_area_size(48)
            .y_label_area_size(64)
            .build_cartesian_2d(across, 0.0..top * 1.04)
            .ok()?;
        (chart
            .configure_mesh()
            .x_desc(x)
            .y_desc(y)
            .x_labels(ticks)
            .y_labels(7))
        .x_label_formatter(&label)
        .y_label_formatter(&|&at| plain(at))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(("sans-serif", 16))
        .draw()
        .ok()?;
        let mut legend = Vec::new();
        for (nth, line) in lines.iter().enumerate() {
            let (colour, is_dashed) = (COLOURS[nth % COLOURS.len()], nth >= COLOURS.len());
            let [_, red, green, blue] = colour.to_be_bytes();
            let style = RGBColor(red, green, blue).stroke_width(2);
            let points = || line.points.iter().copied();
            if is_dashed {
                chart
                    .draw_series(DashedLineSeries::new(points(), 6, 4, style))
                    .ok()?;
            } else {
                chart.draw_series(LineSeries::new(points(), style)).ok()?;
            }
            if matches!(axis, Axis::Choices(_)) {
                chart
                    .draw_series(points().map(|point| Circle::new(point, 4, style.filled())))
                    .ok()?;
            }
            legend.push((format!("#{colour:06x}"), is_dashed, line.label.clone()));
        }
        area.present().ok()?;
        drop((chart, area));
        Some(Self {
            title: title.to_owned(),
            svg,
            legend,
        })
    }
}

/// A number without the noise in its last digits.
pub(crate) fn plain(value: f64) -> String {
    ((value * 1e9).round() / 1e9 + 0.0).to_string()
}
