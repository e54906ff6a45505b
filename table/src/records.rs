//! Splits text into records of cells, in bounded memory.

use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};

use crate::{
    Error,
    text::{LineCounter, ends_line},
};

/// Without a limit, one quote that is left open would take the rest of a file into memory.
const MAX_ROW_BYTES: usize = 1 << 16;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// A cursor over the records of a text.
pub(crate) struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    lines: LineCounter,
    /// The current record's cells, one after another.
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`.
    ends: Vec<usize>,
    /// How many cells the current record has.
    cells: usize,
    /// The line on which it starts.
    first_line: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) line: u64,
    text: &'a str,
    /// Where each cell ends in `text`.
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
        let mut bytes = 0;
        let mut cells = 0;
        let mut has_started = false;
        loop {
            let input = self.input.fill_buf()?;
            let is_at_end = input.is_empty();
            let (result, consumed, new_bytes, new_cells) =
                self.parser
                    .read_record(input, &mut self.bytes[bytes..], &mut self.ends[cells..]);
            bytes += new_bytes;
            cells += new_cells;

            let mut uncounted = &input[..consumed];
            if !has_started {
                // The parser skips empty lines, which are not where the record starts.
                let skipped = uncounted.iter().take_while(|byte| ends_line(byte)).count();
                self.lines.count(&uncounted[..skipped]);
                self.first_line = self.lines.line;
                uncounted = &uncounted[skipped..];
                has_started = !uncounted.is_empty();
            }
            self.lines.count(uncounted);
            self.input.consume(consumed);

            let fault = match result {
                ReadRecordResult::InputEmpty => continue,
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record if !is_at_end => {
                    self.cells = cells;
                    return Ok(true);
                }
                // The last line end did not end the record, so it was inside quotes.
                ReadRecordResult::Record => "a quote is opened and never closed".into(),
                ReadRecordResult::OutputFull => format!(
                    "the row passes the limit of {MAX_ROW_BYTES} bytes; is a quote left open?"
                ),
                ReadRecordResult::OutputEndsFull => {
                    format!("the row passes the limit of {MAX_COLUMNS} cells")
                }
            };
            return Err(Error::at(self.first_line, fault));
        }
    }

    pub(crate) fn current(&self) -> Result<Record<'_>, Error> {
        let line = self.first_line;
        let ends = &self.ends[..self.cells];
        let length = ends.last().copied().unwrap_or(0);
        match str::from_utf8(&self.bytes[..length]) {
            // Broken bytes on both sides of a separator can join into a valid character.
            Ok(text) if ends.iter().all(|&end| text.is_char_boundary(end)) => {
                Ok(Record { line, text, ends })
            }
            _ => Err(Error::not_text(line)),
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
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        let padded = &self.text[start..end];
        let cell = padded.trim();
        if padded.starts_with('"') {
            return cell;
        }
        // The parser takes a quote that follows padding for text, and leaves it in.
        cell.strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .unwrap_or(cell)
    }

    pub(crate) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(move |index| self.cell(index))
    }
}
