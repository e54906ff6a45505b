//! Bytes to text, and text to lines.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;

const BUFFER_BYTES: usize = 1 << 16;

/// Streams UTF-8, or UTF-16 with a byte order mark, as UTF-8 without the mark.
///
/// Bytes that are not UTF-8 pass through, so that the caller can refuse them with their line.
pub fn decode<R: Read>(bytes: R) -> impl BufRead {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(BUFFER_BYTES, text)
}

/// Reads a whole file as text, refusing one of more than `max_bytes`.
pub fn read_text(bytes: impl Read, max_bytes: u64) -> Result<String, Error> {
    let mut text = Vec::new();
    decode(bytes)
        .take(max_bytes.saturating_add(1))
        .read_to_end(&mut text)?;
    if text.len() as u64 > max_bytes {
        return Err(Error::File(format!(
            "the file is larger than the limit of {max_bytes} bytes"
        )));
    }
    String::from_utf8(text).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let mut lines = LineCounter::at(1);
        lines.count(valid);
        Error::not_text(lines.line)
    })
}

/// Counts lines that end in LF, CRLF or CR, over bytes that come in pieces.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LineCounter {
    /// The line that the next byte is on.
    pub(crate) line: u64,
    after_cr: bool,
}

impl LineCounter {
    pub(crate) fn at(line: u64) -> Self {
        Self {
            line,
            after_cr: false,
        }
    }

    pub(crate) fn count(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\r' || (byte == b'\n' && !self.after_cr) {
                self.line += 1;
            }
            self.after_cr = byte == b'\r';
        }
    }
}

pub(crate) fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// One line of a text, without its line end.
pub(crate) struct Line<'a> {
    /// Counted from 1.
    pub(crate) number: u64,
    /// Where its line end is in the text, in bytes.
    pub(crate) end: usize,
    pub(crate) text: &'a [u8],
}

/// The lines that are not blank.
pub(crate) fn filled_lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut counter = LineCounter::at(1);
    let mut start = 0;
    let lines = text.split_inclusive(ends_line).map(move |with_end| {
        let length = with_end
            .iter()
            .position(ends_line)
            .unwrap_or(with_end.len());
        let line = Line {
            number: counter.line,
            end: start + length,
            text: &with_end[..length],
        };
        counter.count(with_end);
        start += with_end.len();
        line
    });
    lines.filter(|line| !line.text.trim_ascii().is_empty())
}
