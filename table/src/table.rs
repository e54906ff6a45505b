//! A CSV file, read row by row.

use std::io::{BufRead, Cursor, Read};

use crate::{
    Error, Row, decode,
    header::{Columns, Header},
    number::DecimalMarks,
    records::Records,
};

/// How much of a file is searched for the header and the decimal mark.
const START_BYTES: u64 = 1 << 16;

/// A streamed CSV file. Columns are numbered in the order asked for, whatever their order in the
/// file.
///
/// Titles match whatever their case, spaces and punctuation. Other columns are ignored.
pub struct Table<'a> {
    records: Records<Box<dyn BufRead + 'a>>,
    header: Header,
    columns: Columns<'a>,
    marks: DecimalMarks,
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
        let columns = Columns {
            names: [required, optional].concat(),
            required: required.len(),
        };
        let mut text = decode(bytes);
        let mut start = Vec::new();
        text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let header = Header::find(&start, &columns)?;
        let first_rows = start.split_off(header.end);
        let marks = marks_in(&first_rows, &header);

        let last_line_end = b"\n".as_slice();
        let rows: Box<dyn BufRead> =
            Box::new(Cursor::new(first_rows).chain(text).chain(last_line_end));
        Ok(Self {
            records: Records::new(rows, header.separator, header.line),
            header,
            columns,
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
                self.header.check_width(record, &self.columns)?;
                return Ok(Some(Row {
                    record,
                    positions: &self.header.positions,
                    names: &self.columns.names,
                    marks: self.marks,
                }));
            }
        }
        Ok(None)
    }
}

/// The decimal marks in the wanted columns of a file's first rows.
fn marks_in(rows: &[u8], header: &Header) -> DecimalMarks {
    // The last row counts only if it was not cut short.
    let is_whole_file = header.end + rows.len() < START_BYTES as usize;
    let last_line_end: &[u8] = if is_whole_file { b"\n" } else { b"" };
    let mut records = Records::new(rows.chain(last_line_end), header.separator, header.line);
    let mut marks = DecimalMarks::default();
    // A faulty row ends the search, and is reported when its turn comes.
    while let Ok(true) = records.advance()
        && let Ok(record) = records.current()
    {
        for &position in header.positions.iter().flatten() {
            marks.observe(record.cell(position));
        }
    }
    marks
}
