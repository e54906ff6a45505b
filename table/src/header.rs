//! Finds the header, and with it the separator and the order of the columns.

use crate::{
    Error,
    records::{Record, Records},
    text::{Line, filled_lines},
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines that are not empty are searched for the header.
const MAX_LINES: usize = 50;

/// The columns that a caller asks for.
#[derive(Debug)]
pub(crate) struct Columns<'a> {
    /// The required ones come first.
    pub(crate) names: Vec<&'a str>,
    pub(crate) required: usize,
}

impl Columns<'_> {
    /// The shortest header that would do.
    fn expected(&self) -> String {
        self.names[..self.required].join(",")
    }
}

#[derive(Debug)]
pub(crate) struct Header {
    pub(crate) separator: u8,
    pub(crate) line: u64,
    /// Where the header's line end is, in bytes.
    pub(crate) end: usize,
    /// The file's columns, up to the last that has a name.
    titles: Vec<String>,
    /// Where each wanted column is in the file.
    pub(crate) positions: Vec<Option<usize>>,
}

/// How many of the wanted columns a line has. More is better, and required ones count first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    required: usize,
    wanted: usize,
}

impl Header {
    /// Takes the first line of `start` that has all of the required columns.
    pub(crate) fn find(start: &[u8], columns: &Columns) -> Result<Self, Error> {
        let header = Self::best_match(start, columns).ok_or_else(|| no_header(start, columns))?;
        header.check_titles(columns)?;
        Ok(header)
    }

    /// The first line with all of the required columns, or else the nearest to that, so that an
    /// error can say what it lacks.
    fn best_match(start: &[u8], columns: &Columns) -> Option<Self> {
        let mut separators = SEPARATORS.to_vec();
        let mut best = None;
        let mut best_score = Score::default();
        for line in filled_lines(start).take(MAX_LINES) {
            if let Some(separator) = declared_separator(line.text) {
                separators = vec![separator];
                continue;
            }
            for &separator in &separators {
                if let Some(header) = Self::parse(&line, separator, columns)
                    && header.score(columns) > best_score
                {
                    best_score = header.score(columns);
                    best = Some(header);
                }
            }
            if best.is_some() && best_score.required == columns.required {
                break;
            }
        }
        best
    }

    fn parse(line: &Line, separator: u8, columns: &Columns) -> Option<Self> {
        let text = [line.text, b"\n"].concat();
        let mut records = Records::new(text.as_slice(), separator, line.number);
        records.advance().ok()?;
        let mut titles: Vec<String> = records.current().ok()?.cells().map(String::from).collect();
        let last_named = titles.iter().rposition(|title| !title.is_empty())?;
        titles.truncate(last_named + 1);
        let position = |name: &&str| titles.iter().position(|title| is_same_title(title, name));
        Some(Self {
            separator,
            line: line.number,
            end: line.end,
            positions: columns.names.iter().map(position).collect(),
            titles,
        })
    }

    fn score(&self, columns: &Columns) -> Score {
        Score {
            required: self.positions[..columns.required].iter().flatten().count(),
            wanted: self.positions.iter().flatten().count(),
        }
    }

    /// Refuses a header that lacks a required column, or has a wanted one twice.
    fn check_titles(&self, columns: &Columns) -> Result<(), Error> {
        for (index, name) in columns.names.iter().enumerate() {
            let matching = self
                .titles
                .iter()
                .filter(|title| is_same_title(title, name));
            let count = matching.count();
            if count == 0 && index < columns.required {
                let expected = columns.expected();
                let cause = format!("the header has no column {name:?}; expected {expected}");
                return Err(Error::at(self.line, cause));
            }
            if count > 1 {
                let cause = format!("the header has the column {name:?} more than once");
                return Err(Error::at(self.line, cause));
            }
        }
        Ok(())
    }

    /// False for a blank row, a `#` comment, and the header again, as in files that were joined.
    pub(crate) fn is_data(&self, record: Record) -> bool {
        let is_blank = record.cells().all(str::is_empty);
        let is_comment =
            record.cell(0).starts_with('#') && record.cells().skip(1).all(str::is_empty);
        let mut beside_titles = record.cells().zip(&self.titles);
        let is_header = self.titles.len() > 1 && beside_titles.all(|(cell, title)| cell == title);
        !(is_blank || is_comment || is_header)
    }

    /// A row may leave out optional columns at its end, and may have empty cells past the header's.
    pub(crate) fn check_width(&self, record: Record, columns: &Columns) -> Result<(), Error> {
        let cells = record.len();
        let width = self.titles.len();
        let is_optional = |position| self.positions[columns.required..].contains(&Some(position));
        let is_too_short = !(cells..width).all(is_optional);
        let is_too_long = (width..cells).any(|position| !record.cell(position).is_empty());
        if !is_too_short && !is_too_long {
            return Ok(());
        }
        let mut cause = format!("the row has {cells} cells, but the header has {width}");
        if is_too_long {
            cause += "; put a value that holds the separator in quotes";
        }
        Err(Error::at(record.line, cause))
    }
}

/// Why a file has no line with any of the wanted columns.
fn no_header(start: &[u8], columns: &Columns) -> Error {
    let expected = columns.expected();
    match filled_lines(start).next() {
        None => Error::File(format!("the file is empty; expected the header {expected}")),
        Some(line) if line.text.contains(&0) => Error::not_text(line.number),
        Some(line) => Error::at(line.number, format!("found no header; expected {expected}")),
    }
}

/// Titles match whatever their case, spaces and punctuation.
fn is_same_title(one: &str, other: &str) -> bool {
    fn letters(title: &str) -> impl Iterator<Item = char> {
        title
            .chars()
            .filter(|char| char.is_alphanumeric())
            .flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}

/// The separator that a line such as Excel's `sep=;` gives.
fn declared_separator(line: &[u8]) -> Option<u8> {
    const KEY: &[u8] = b"sep=";
    let unquoted = line.strip_prefix(b"\"").unwrap_or(line);
    let (key, rest) = unquoted.split_at_checked(KEY.len())?;
    let &separator = rest.first()?;
    (key.eq_ignore_ascii_case(KEY) && separator.is_ascii()).then_some(separator)
}
