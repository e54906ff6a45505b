//! The cells of one row, as text or as numbers.

use std::{borrow::Cow, fmt::Display};

use crate::{
    Error,
    number::{DecimalMarks, Fault},
    records::Record,
    unguard,
};

/// Above this, an `f64` no longer holds every whole number.
const MAX_EXACT: f64 = (1u64 << 53) as f64;
/// How much of a cell an error quotes.
const MAX_QUOTED_CHARS: usize = 80;

/// One row of a [`Table`](crate::Table). Every error names its line and column.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub(crate) record: Record<'a>,
    /// Where each wanted column is in the record.
    pub(crate) positions: &'a [Option<usize>],
    pub(crate) names: &'a [&'a str],
    pub(crate) marks: DecimalMarks,
}

impl<'a> Row<'a> {
    /// The line on which the row starts, from 1.
    pub fn line(&self) -> u64 {
        self.record.line
    }

    /// The cell without padding, or `None` if it is empty or the file has no such column.
    pub fn get(&self, column: usize) -> Option<&'a str> {
        let &Some(position) = self.positions.get(column)? else {
            return None;
        };
        let cell = unguard(self.record.cell(position));
        (!cell.is_empty()).then_some(cell)
    }

    /// A cell that must not be empty.
    pub fn text(&self, column: usize) -> Result<&'a str, Error> {
        self.get(column)
            .ok_or_else(|| self.error(format_args!("{} is empty", self.name(column))))
    }

    /// A finite number.
    pub fn number(&self, column: usize) -> Result<f64, Error> {
        self.parse(column, self.text(column)?)
    }

    /// A finite number that may be followed by `%`: both `50` and `50%` give 50.
    pub fn percent(&self, column: usize) -> Result<f64, Error> {
        let cell = self.text(column)?;
        self.parse(column, cell.strip_suffix('%').map_or(cell, str::trim_end))
    }

    /// A whole number that is not negative, which may be written as `12.0` or `1.2E+07`.
    pub fn whole(&self, column: usize) -> Result<u64, Error> {
        let cell = self.text(column)?;
        if self.marks.may_group_with_points(cell) {
            return Err(self.invalid(
                column,
                "could have a decimal mark or a thousands mark; write only digits",
            ));
        }
        // Digits alone are read exactly, even past what a float holds.
        if let Ok(whole) = self.normalize(column, cell)?.parse() {
            return Ok(whole);
        }
        match self.number(column)? {
            value if value < 0.0 => Err(self.invalid(column, "is negative")),
            value if value > MAX_EXACT => Err(self.invalid(column, "is too large")),
            value if value.fract() != 0.0 => Err(self.invalid(column, "is not a whole number")),
            value => Ok(value as u64),
        }
    }

    /// An error on this row's line.
    pub fn error(&self, message: impl Display) -> Error {
        Error::at(self.line(), message)
    }

    /// An error that quotes a cell: `line 7: cores "-1" is negative`, given `"is negative"`.
    pub fn invalid(&self, column: usize, why: impl Display) -> Error {
        let cell = self.get(column).unwrap_or("");
        let cell: String = cell.chars().take(MAX_QUOTED_CHARS).collect();
        self.error(format_args!("{} {cell:?} {why}", self.name(column)))
    }

    fn name(&self, column: usize) -> &str {
        self.names.get(column).unwrap_or(&"the cell")
    }

    fn parse(&self, column: usize, cell: &str) -> Result<f64, Error> {
        match self.normalize(column, cell)?.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(value),
            _ => Err(self.invalid(column, "is not a number")),
        }
    }

    fn normalize<'c>(&self, column: usize, cell: &'c str) -> Result<Cow<'c, str>, Error> {
        self.marks.normalize(cell).map_err(|fault| match fault {
            Fault::NotANumber => self.invalid(column, "is not a number"),
            Fault::Ambiguous => self.invalid(
                column,
                "could have a decimal mark or a thousands mark; write decimals with a point and \
                 thousands with no mark",
            ),
        })
    }
}
