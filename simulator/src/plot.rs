//! Line charts as inline SVG.

use std::ops::Range;

use plotters::{coord::types::RangedCoordf64, prelude::*};

/// Okabe and Ito's colours for all kinds of colour vision, then darker ones.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x999933, 0x882255,
    0x888888, 0x332288, 0x663300,
];
/// Width and height, in pixels like the lengths below.
const SIZE: (u32, u32) = (880, 360);
const LINE_WIDTH: u32 = 2;
const DASH: u32 = 6;
const DASH_GAP: u32 = 4;
const MARKER_RADIUS: u32 = 4;
/// The vertical axis ends this far above the highest point, which would otherwise be cut in half.
const HEADROOM: f64 = 1.04;
/// The least extents of the axes, which must not be empty.
const MIN_WIDTH: f64 = 1e-3;
const MIN_HEIGHT: f64 = 1e-9;

/// Horizontal, then vertical.
pub(crate) type Point = (f64, f64);

type Canvas<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// What to draw.
pub(crate) struct Chart<'a> {
    pub title: String,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub x_axis: Axis<'a>,
    pub lines: Vec<Line>,
}

pub(crate) struct Line {
    pub label: String,
    pub stroke: Stroke,
    pub points: Vec<Point>,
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
    pub legend: Vec<LegendItem>,
}

pub(crate) struct LegendItem {
    pub label: String,
    pub stroke: Stroke,
}

/// How a line looks.
#[derive(Clone, Copy)]
pub(crate) struct Stroke {
    rgb: u32,
    pub is_dashed: bool,
}

impl Chart<'_> {
    /// `None` if there is nothing to draw.
    pub(crate) fn draw(self) -> Option<Figure> {
        let mut svg = String::new();
        self.draw_into(&mut svg)?;
        let legend = self.lines.into_iter().map(|line| LegendItem {
            label: line.label,
            stroke: line.stroke,
        });
        Some(Figure {
            title: self.title,
            svg,
            legend: legend.collect(),
        })
    }

    fn draw_into(&self, svg: &mut String) -> Option<()> {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let left = points().map(|&(x, _)| x).reduce(f64::min)?;
        let right = points().map(|&(x, _)| x).reduce(f64::max)?;
        let top = points().map(|&(_, y)| y).fold(MIN_HEIGHT, f64::max);

        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut canvas = ChartBuilder::on(&area)
            .margin(12)
            .margin_right(36)
            .x_label_area_size(48)
            .y_label_area_size(64)
            .build_cartesian_2d(self.x_axis.range(left, right), 0.0..top * HEADROOM)
            .ok()?;
        canvas
            .configure_mesh()
            .x_desc(self.x_label)
            .y_desc(self.y_label)
            .x_labels(self.x_axis.max_labels(left, right))
            .y_labels(7)
            .x_label_formatter(&|&x| self.x_axis.label(x))
            .y_label_formatter(&|&y| show_number(y))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style(("sans-serif", 16))
            .draw()
            .ok()?;
        for line in &self.lines {
            self.draw_line(&mut canvas, line)?;
        }
        area.present().ok()
    }

    fn draw_line(&self, canvas: &mut Canvas, line: &Line) -> Option<()> {
        let style = line.stroke.style();
        let points = || line.points.iter().copied();
        if line.stroke.is_dashed {
            let dashes = DashedLineSeries::new(points(), DASH, DASH_GAP, style);
            canvas.draw_series(dashes).ok()?;
        } else {
            canvas.draw_series(LineSeries::new(points(), style)).ok()?;
        }
        if let Axis::Choices(_) = self.x_axis {
            let markers = points().map(|point| Circle::new(point, MARKER_RADIUS, style.filled()));
            canvas.draw_series(markers).ok()?;
        }
        Some(())
    }
}

impl Axis<'_> {
    /// The positions to show, for points from `left` to `right`.
    fn range(&self, left: f64, right: f64) -> Range<f64> {
        /// Room before the first choice and after the last.
        const PADDING: f64 = 0.25;
        match self {
            Self::Linear => left..right.max(left + MIN_WIDTH),
            Self::Log(_) => left.floor()..right.ceil().max(left.floor() + 1.0),
            Self::Choices(labels) => -PADDING..labels.len() as f64 - 1.0 + PADDING,
        }
    }

    /// Where only whole positions are labelled, this leaves room for all of them and one more.
    fn max_labels(&self, left: f64, right: f64) -> usize {
        match self {
            Self::Linear => 8,
            Self::Log(_) => (right.ceil() - left.floor()) as usize + 2,
            Self::Choices(labels) => labels.len() + 1,
        }
    }

    fn label(&self, position: f64) -> String {
        let whole = position.round();
        let is_between = (position - whole).abs() > 1e-6;
        match self {
            Self::Linear => show_number(position),
            Self::Log(_) | Self::Choices(_) if is_between => String::new(),
            Self::Log(show) => show(10_f64.powf(whole)),
            Self::Choices(labels) => labels.get(whole as usize).cloned().unwrap_or_default(),
        }
    }
}

impl Stroke {
    /// Once the colours have run out, they come again in dashes.
    pub(crate) fn nth(nth: usize) -> Self {
        Self {
            rgb: COLOURS[nth % COLOURS.len()],
            is_dashed: nth >= COLOURS.len(),
        }
    }

    pub(crate) fn css_colour(self) -> String {
        format!("#{:06x}", self.rgb)
    }

    fn style(self) -> ShapeStyle {
        let [_, red, green, blue] = self.rgb.to_be_bytes();
        RGBColor(red, green, blue).stroke_width(LINE_WIDTH)
    }
}

/// A number to nine decimals at most, which drops the noise in its last digits.
pub(crate) fn show_number(value: f64) -> String {
    // Adding zero turns -0 into 0.
    ((value * 1e9).round() / 1e9 + 0.0).to_string()
}
