//! Bytes to text.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;

/// Streams UTF-8, or UTF-16 with a byte order mark, as UTF-8 without the mark.
///
/// Bytes that are not UTF-8 pass through, so that the caller can refuse them with their line.
pub fn decode<R: Read>(bytes: R) -> impl BufRead {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(1 << 16, text)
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
        lines.pass(valid);
        Error::not_text(lines.line)
    })
}

/// Counts lines that end in LF, CRLF or CR, over bytes that come in pieces.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LineCounter {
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

    pub(crate) fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_cr));
            self.after_cr = byte == b'\r';
        }
    }
}

pub(crate) fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}
