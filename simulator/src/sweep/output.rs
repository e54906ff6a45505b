//! A sweep's results as a table, a CSV file and a page with plots.

use std::{fs, path::Path};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{SweepPoint, SweepResults};
use crate::{
    Error, Summary,
    page::{Page, Section},
    plot::{Axis, Chart, Figure, Line, Point, Stroke, show_number},
};

/// With more lines than this, a figure shows only the first value of each other parameter.
const MAX_LINES: usize = 12;
/// The columns of `sweep.csv` that follow the parameters.
const RESULT_COLUMNS: [&str; 8] = [
    "policy",
    "mean_ms",
    "p50_ms",
    "p95_ms",
    "p99_ms",
    "normalized_mean",
    "normalized_max",
    "late",
];

/// A setting that can be swept.
#[derive(Clone, Copy, PartialEq)]
enum Parameter<'a> {
    Alpha,
    Beta,
    SyncMs,
    Load,
    Further(&'a str),
}

/// Those that have a column whether they vary or not.
const FIXED: [Parameter; 4] = [
    Parameter::Alpha,
    Parameter::Beta,
    Parameter::SyncMs,
    Parameter::Load,
];

impl<'a> Parameter<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Alpha => "alpha",
            Self::Beta => "beta",
            Self::SyncMs => "sync_ms",
            Self::Load => "load",
            Self::Further(name) => name,
        }
    }

    /// Its value at a point, as it is shown.
    fn value(self, point: &SweepPoint) -> String {
        let four_decimals = |load: f64| show_number((load * 1e4).round() / 1e4);
        match self {
            Self::Alpha => point.alpha.to_string(),
            Self::Beta => point.beta.to_string(),
            Self::SyncMs => point.sync_ms.to_string(),
            Self::Load => point.load.map(four_decimals).unwrap_or_default(),
            Self::Further(name) => match point.further.get(name) {
                Some(Value::String(text)) => text.clone(),
                Some(number) => number.to_string().trim_end_matches(".0").to_owned(),
                None => String::new(),
            },
        }
    }
}

fn values<'a>(point: &SweepPoint, of: impl IntoIterator<Item = Parameter<'a>>) -> Vec<String> {
    Vec::from_iter(of.into_iter().map(|parameter| parameter.value(point)))
}

/// What a figure plots against a parameter.
struct Measure {
    title: &'static str,
    unit: &'static str,
    value: fn(&Summary) -> Option<f64>,
}

/// Efficiency, then isolation.
const MEASURES: [Measure; 2] = [
    Measure {
        title: "Mean CCT",
        unit: "seconds",
        value: |summary| Some(summary.mean_ms? / 1000.0),
    },
    Measure {
        title: "Worst normalized CCT",
        unit: "CCT over CCT under drf",
        value: |summary| Some(summary.normalized?.max),
    },
];

impl SweepResults {
    pub fn text(&self) -> String {
        let table = self.table().text();
        let rows = self.points.len();
        if self.simulations == rows {
            return table;
        }
        let count = self.simulations;
        format!("{table}\n{rows} rows from {count} simulations, since some cannot differ")
    }

    /// Writes `sweep.csv`, and `sweep.html` with the plots, into a folder that is made if need be.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        let path = folder.join("sweep.csv");
        self.write_csv(&path)
            .map_err(|cause| Error::writing(&path, cause))?;
        let path = folder.join("sweep.html");
        fs::write(&path, self.page().html()?).map_err(|cause| Error::writing(&path, cause))
    }

    fn further(&self) -> impl Iterator<Item = Parameter<'_>> {
        let names = self
            .points
            .iter()
            .take(1)
            .flat_map(|one| one.further.keys());
        names.map(|name| Parameter::Further(name))
    }

    fn parameters(&self) -> impl Iterator<Item = Parameter<'_>> {
        FIXED.into_iter().chain(self.further())
    }

    fn table(&self) -> Section {
        let labels = self.parameters().map(Parameter::name).chain(["policy"]);
        let mut table = Section::new("Completion times", labels).with_numbers(Summary::COLUMNS);
        for point in &self.points {
            let mut row = values(point, self.parameters());
            row.extend(point.summary.cells());
            table.rows.push(row);
        }
        table
    }

    fn write_csv(&self, path: &Path) -> csv::Result<()> {
        let mut file = csv::Writer::from_path(path)?;
        // Further settings come last, so that no other column moves.
        let titles = FIXED.map(Parameter::name).into_iter().chain(RESULT_COLUMNS);
        file.write_record(titles.chain(self.further().map(Parameter::name)))?;
        for point in &self.points {
            let summary = &point.summary;
            let numbers = [
                summary.mean_ms,
                summary.p50_ms,
                summary.p95_ms,
                summary.p99_ms,
                summary.normalized.map(|normalized| normalized.mean),
                summary.normalized.map(|normalized| normalized.max),
                summary.normalized.map(|normalized| normalized.late),
            ];
            let further = values(point, self.further());
            file.serialize((values(point, FIXED), summary.policy, numbers, further))?;
        }
        Ok(file.flush()?)
    }

    fn page(&self) -> Page {
        let mut conditions = Section::new("Settings, where not swept", ["setting", "value"]);
        for (name, value) in self.run.conditions() {
            conditions.rows.push(vec![name.to_owned(), value]);
        }
        let mut figures = Vec::new();
        for parameter in self.swept() {
            for measure in &MEASURES {
                figures.extend(self.figure(measure, parameter));
            }
        }
        Page {
            title: "Convoy sweep",
            warnings: Vec::new(),
            sections: vec![self.table(), conditions],
            figures,
        }
    }

    /// The distinct values that a parameter takes, in order.
    fn choices(&self, parameter: Parameter) -> IndexSet<String> {
        let values = self.points.iter().map(|point| parameter.value(point));
        values.collect()
    }

    /// The parameters that take more than one value of their own.
    fn swept(&self) -> impl Iterator<Item = Parameter<'_>> {
        self.parameters()
            .filter(|&parameter| parameter != Parameter::Load || self.sets_load)
            .filter(|&parameter| self.choices(parameter).len() > 1)
    }

    fn figure(&self, measure: &Measure, parameter: Parameter) -> Option<Figure> {
        let choices = Vec::from_iter(self.choices(parameter));
        let chart = Chart {
            title: format!("{} against {}", measure.title, parameter.name()),
            // What follows a colon is a tenant's name.
            x_label: parameter.name().split(':').next().unwrap_or_default(),
            y_label: measure.unit,
            x_axis: Axis::Choices(&choices),
            lines: self.lines(measure, parameter),
        };
        chart.draw()
    }

    /// A line for each policy and each combination of the other swept parameters.
    fn lines(&self, measure: &Measure, parameter: Parameter) -> Vec<Line> {
        let choices = self.choices(parameter);
        let others: Vec<Parameter> = self.swept().filter(|&other| other != parameter).collect();
        let is_crowded = self.points.len() > MAX_LINES * choices.len();
        let has_first_values = |point: &SweepPoint| {
            let is_first = |other: &Parameter| other.value(point) == other.value(&self.points[0]);
            others.iter().all(is_first)
        };

        let mut by_label = IndexMap::<String, Vec<Point>>::new();
        for point in &self.points {
            if is_crowded && !has_first_values(point) {
                continue;
            }
            let mut label = point.summary.policy.to_string();
            for other in &others {
                label += &format!(", {} {}", other.name(), other.value(point));
            }
            let line = by_label.entry(label).or_default();
            if let Some(choice) = choices.get_index_of(&parameter.value(point))
                && let Some(value) = (measure.value)(&point.summary)
            {
                line.push((choice as f64, value));
            }
        }
        let line = |(nth, (label, points))| Line {
            label,
            stroke: Stroke::nth(nth),
            points,
        };
        by_label.into_iter().enumerate().map(line).collect()
    }
}
