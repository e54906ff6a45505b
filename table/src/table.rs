//! A CSV file, read row by row.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{BufRead, Cursor, Read},
};

use crate::{
    Error, decode,
    header::Header,
    number::{Fault, Marks},
    records::{Record, Records},
    unguard,
};

/// How much of a file is searched for the header and the decimal mark.
const START_BYTES: u64 = 1 << 16;
/// Above this, an `f64` no longer holds every whole number.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

/// A streamed CSV file. Columns are numbered in the order asked for, whatever their order in the file.
///
/// Titles match whatever their case, spaces and punctuation. Other columns are ignored.
pub struct Table<'a> {
    records: Records<Box<dyn BufRead + 'a>>,
    header: Header,
    names: Vec<&'a str>,
    required: usize,
    marks: Marks,
}

impl<'a> Table<'a> {
    /// Reads up to the header, which must have all of `columns`.
    pub fn open(bytes: impl Read + 'a, columns: &[&'a str]) -> Result<Self, Error> {
        Self::with_optional(bytes, columns, &[])
    }

    /// As [`Table::open`]. The `optional` columns are numbered after the `required` ones.
    pub fn with_optional(
        bytes: impl Read + 'a,
        required: &[&'a str],
        optional: &[&'a str],
    ) -> Result<Self, Error> {
        let mut text = decode(bytes);
        let mut start = Vec::new();
        text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let names = [required, optional].concat();
        let header = Header::find(&start, &names, required.len())?;
        let first_rows = start.split_off(header.end);
        let marks = marks_in(&first_rows, &header);
        let rows: Box<dyn BufRead> =
            Box::new(Cursor::new(first_rows).chain(text).chain(&b"\n"[..]));
        let records = Records::new(rows, header.separator, header.line);
        Ok(Self {
            records,
            header,
            names,
            required: required.len(),
            marks,
        })
    }

    /// Whether the file has this column.
    pub fn has(&self, column: usize) -> bool {
        matches!(self.header.positions.get(column), Some(Some(_)))
    }

    /// The next row that holds data, or `None` at the end.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        while self.records.advance()? {
            if self.header.is_data(self.records.current()?) {
                let record = self.records.current()?;
                self.header.check_width(record, self.required)?;
                let positions = &self.header.positions;
                return Ok(Some(Row {
                    record,
                    positions,
                    names: &self.names,
                    marks: self.marks,
                }));
            }
        }
        Ok(None)
    }
}

fn marks_in(rows: &[u8], header: &Header) -> Marks {
    let mut marks = Marks::default();
    // The last row counts only if it was not cut short.
    let whole_file = header.end + rows.len() < START_BYTES as usize;
    let last_line_end: &[u8] = if whole_file { b"\n" } else { b"" };
    let mut records = Records::new(rows.chain(last_line_end), header.separator, header.line);
    // A faulty row is reported when its turn comes.
    while let (Ok(true), Ok(record)) = (records.advance(), records.current()) {
        header
            .positions
            .iter()
            .flatten()
            .for_each(|&position| marks.observe(record.cell(position)));
    }
    marks
}

/// One row of a [`Table`]. Every error names its line and column.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    record: Record<'a>,
    positions: &'a [Option<usize>],
    names: &'a [&'a str],
    marks: Marks,
}

impl<'a> Row<'a> {
    /// The line on which the row starts, from 1.
    pub fn line(&self) -> u64 {
        self.record.line
    }

    /// The cell without padding, or `None` if it is empty or the file has no such column.
    pub fn get(&self, column: usize) -> Option<&'a str> {
        let position = (*self.positions.get(column)?)?;
        Some(unguard(self.record.cell(position))).filter(|cell| !cell.is_empty())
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
        let plain = self.plain(column, cell)?;
        plain.parse().or_else(|_| match self.number(column)? {
            value if value < 0.0 => Err(self.invalid(column, "is negative")),
            value if value > MAX_EXACT => Err(self.invalid(column, "is too large")),
            value if value.fract() != 0.0 => Err(self.invalid(column, "is not a whole number")),
            value => Ok(value as u64),
        })
    }

    /// An error on this row's line.
    pub fn error(&self, message: impl Display) -> Error {
        Error::at(self.line(), message)
    }

    /// An error that quotes a cell: `line 7: cores "-1" is negative`, given `"is negative"`.
    pub fn invalid(&self, column: usize, why: impl Display) -> Error {
        let cell: String = self.get(column).unwrap_or("").chars().take(80).collect();
        self.error(format_args!("{} {cell:?} {why}", self.name(column)))
    }

    fn name(&self, column: usize) -> &str {
        self.names.get(column).unwrap_or(&"the cell")
    }

    fn parse(&self, column: usize, cell: &str) -> Result<f64, Error> {
        let value = self
            .plain(column, cell)?
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite());
        value.ok_or_else(|| self.invalid(column, "is not a number"))
    }

    fn plain<'c>(&self, column: usize, cell: &'c str) -> Result<Cow<'c, str>, Error> {
        self.marks.plain(cell).map_err(|fault| match fault {
            Fault::NotANumber => self.invalid(column, "is not a number"),
            Fault::Ambiguous => self.invalid(
                column,
                "could have a decimal mark or a thousands mark; write decimals with a point and \
                 thousands with no mark",
            ),
        })
    }
}
