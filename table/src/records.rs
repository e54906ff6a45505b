//! Splits text into records of cells, in bounded memory.

use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};

use crate::{
    Error,
    text::{LineCounter, ends_line},
};

const MAX_ROW_BYTES: usize = 1 << 16;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

pub(crate) struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    lines: LineCounter,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
    first_line: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) line: u64,
    text: &'a str,
    ends: &'a [usize],
}

impl<R: BufRead> Records<R> {
    pub(crate) fn new(input: R, separator: u8, line: u64) -> Self {
        Self {
            input,
            parser: ReaderBuilder::new().delimiter(separator).build(),
            lines: LineCounter::at(line),
            bytes: vec![0; MAX_ROW_BYTES],
            ends: vec![0; MAX_COLUMNS + 1],
            cells: 0,
            first_line: line,
        }
    }

    /// Moves to the next record; false at the end. The input must end with a line end.
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        let (mut bytes, mut cells, mut started) = (0, 0, false);
        loop {
            let input = self.input.fill_buf()?;
            let (result, read, new_bytes, new_cells) =
                self.parser
                    .read_record(input, &mut self.bytes[bytes..], &mut self.ends[cells..]);
            let blank = if started {
                0
            } else {
                input[..read].iter().take_while(|b| ends_line(b)).count()
            };
            self.lines.pass(&input[..blank]);
            if !started {
                self.first_line = self.lines.line;
                started = blank < read;
            }
            self.lines.pass(&input[blank..read]);
            let at_end = input.is_empty();
            self.input.consume(read);
            bytes += new_bytes;
            cells += new_cells;
            let fault = match result {
                ReadRecordResult::InputEmpty => continue,
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record if at_end => "a quote is opened and never closed".into(),
                ReadRecordResult::Record => {
                    self.cells = cells;
                    return Ok(true);
                }
                ReadRecordResult::OutputFull => {
                    format!(
                        "the row passes the limit of {MAX_ROW_BYTES} bytes; is a quote left open?"
                    )
                }
                ReadRecordResult::OutputEndsFull => {
                    format!("the row passes the limit of {MAX_COLUMNS} cells")
                }
            };
            return Err(Error::at(self.first_line, fault));
        }
    }

    pub(crate) fn current(&self) -> Result<Record<'_>, Error> {
        let ends = &self.ends[..self.cells];
        match str::from_utf8(&self.bytes[..ends.last().map_or(0, |&end| end)]) {
            Ok(text) if ends.iter().all(|&end| text.is_char_boundary(end)) => Ok(Record {
                line: self.first_line,
                text,
                ends,
            }),
            _ => Err(Error::not_text(self.first_line)),
        }
    }
}

impl<'a> Record<'a> {
    pub(crate) fn len(self) -> usize {
        self.ends.len()
    }

    /// The cell without its padding; empty past the end of the record.
    pub(crate) fn cell(self, index: usize) -> &'a str {
        let Some(&end) = self.ends.get(index) else {
            return "";
        };
        let padded = &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..end];
        let cell = padded.trim();
        // The parser takes a quote that follows padding for text.
        let unquoted = cell
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        unquoted
            .filter(|_| !padded.starts_with('"'))
            .unwrap_or(cell)
    }

    pub(crate) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(move |index| self.cell(index))
    }
}
