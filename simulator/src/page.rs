//! Tables and figures, as text or as one self-contained HTML page.

use askama::Template;
use comfy_table::{CellAlignment, Table, presets};

use crate::{Error, plot::Figure};

/// A table with a title.
pub(crate) struct Section {
    pub title: &'static str,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, are text and not numbers.
    pub labels: usize,
}

impl Section {
    /// A table with these columns of text, and no rows yet.
    pub(crate) fn new<'a>(title: &'static str, labels: impl IntoIterator<Item = &'a str>) -> Self {
        let header: Vec<String> = labels.into_iter().map(str::to_owned).collect();
        Self {
            title,
            labels: header.len(),
            header,
            rows: Vec::new(),
        }
    }

    /// Adds columns of numbers, which are aligned to the right.
    pub(crate) fn with_numbers(mut self, titles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.header.extend(titles.into_iter().map(Into::into));
        self
    }

    pub(crate) fn text(&self) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header);
        for row in &self.rows {
            table.add_row(row.iter().map(|cell| cell.replace(char::is_control, " ")));
        }
        for column in table.column_iter_mut().skip(self.labels) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table.trim_fmt()
    }
}

/// The figures follow the first section.
#[derive(Template)]
#[template(path = "page.html")]
pub(crate) struct Page {
    pub title: &'static str,
    pub warnings: Vec<String>,
    pub sections: Vec<Section>,
    pub figures: Vec<Figure>,
}

impl Page {
    pub(crate) fn html(&self) -> Result<String, Error> {
        self.render().map_err(|cause| Error::Write {
            target: "the page".to_owned(),
            cause: cause.into_io_error(),
        })
    }
}

pub(crate) fn show_time(ms: Option<f64>) -> String {
    match ms {
        None => "-".to_owned(),
        Some(ms @ ..1000.0) => format!("{ms:.1} ms"),
        Some(ms) => format!("{:.2} s", ms / 1000.0),
    }
}

pub(crate) fn show_ratio(ratio: Option<f64>) -> String {
    ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.2}"))
}
