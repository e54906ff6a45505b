//! The lines of a text trace, whichever way they end, in bounded memory.

use std::io::{self, BufRead};

use convoy_table::Error;

/// Room for a row with the most flows allowed.
const MAX_LINE_BYTES: usize = 48 << 20;

pub(super) struct Lines<R> {
    text: R,
    /// Of the line last read, from 1.
    number: u64,
    bytes: Vec<u8>,
    /// Whether that line ended in a CR, which an LF may follow.
    after_cr: bool,
}

pub(super) struct Line<'a> {
    pub(super) number: u64,
    pub(super) text: &'a str,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(text: R) -> Self {
        Self {
            text,
            number: 0,
            bytes: Vec::new(),
            after_cr: false,
        }
    }

    /// How many lines have been read, blank ones included.
    pub(super) fn count(&self) -> u64 {
        self.number
    }

    /// The next line that is neither blank nor a `#` comment.
    pub(super) fn next(&mut self) -> Result<Option<Line<'_>>, Error> {
        while self.has_more()? {
            self.read_line()?;
            if self.bytes.len() > MAX_LINE_BYTES {
                return Err(self.error(
                    "the line is past the limit of 48 MiB, enough for 1,000,000 flows in a coflow",
                ));
            }
            if !is_blank_or_comment(&self.bytes) {
                let number = self.number;
                return match str::from_utf8(&self.bytes) {
                    Ok(text) => Ok(Some(Line { number, text })),
                    Err(_) => Err(self.error("this is not UTF-8 text")),
                };
            }
        }
        Ok(None)
    }

    /// Skips the rest of a CRLF, and says whether anything follows.
    fn has_more(&mut self) -> io::Result<bool> {
        if self.after_cr && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        self.after_cr = false;
        Ok(!self.text.fill_buf()?.is_empty())
    }

    /// Reads up to an LF or a CR, or until the line is past its limit.
    fn read_line(&mut self) -> io::Result<()> {
        self.number += 1;
        self.bytes.clear();
        while self.bytes.len() <= MAX_LINE_BYTES {
            let chunk = self.text.fill_buf()?;
            if let Some(end) = chunk.iter().position(|byte| matches!(byte, b'\r' | b'\n')) {
                self.bytes.extend_from_slice(&chunk[..end]);
                self.after_cr = chunk[end] == b'\r';
                self.text.consume(end + 1);
                break;
            }
            let length = chunk.len();
            if length == 0 {
                break;
            }
            self.bytes.extend_from_slice(chunk);
            self.text.consume(length);
        }
        Ok(())
    }

    fn error(&self, message: &str) -> Error {
        Error::Line {
            line: self.number,
            message: message.to_owned(),
        }
    }
}

/// A comment need not be UTF-8.
fn is_blank_or_comment(line: &[u8]) -> bool {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start();
    text.is_empty() || text.starts_with('#')
}
