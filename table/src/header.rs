//! Finds the header, and with it the separator and the order of the columns.

use crate::{
    Error,
    records::{Record, Records},
    text::{LineCounter, ends_line},
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines that are not empty are searched for the header.
const MAX_LINES: usize = 50;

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

fn letters(title: &str) -> impl Iterator<Item = char> {
    title
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
}

fn same_title(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

impl Header {
    /// Takes the first line of `start` that holds the first `required` of `names`.
    pub(crate) fn find(start: &[u8], names: &[&str], required: usize) -> Result<Self, Error> {
        let mut separators = SEPARATORS.to_vec();
        let mut closest: Option<Self> = None;
        for (line, end, text) in lines(start).take(MAX_LINES) {
            if let Some(separator) = declared_separator(text) {
                separators = vec![separator];
                continue;
            }
            for header in separators
                .iter()
                .filter_map(|&sep| Self::parse(text, sep, line, end, names))
            {
                if header.score(required)
                    > closest.as_ref().map_or((0, 0), |best| best.score(required))
                {
                    closest = Some(header);
                }
            }
            if closest
                .as_ref()
                .is_some_and(|header| header.score(required).0 == required)
            {
                break;
            }
        }
        let expected = names[..required].join(",");
        let header = closest.ok_or_else(|| match lines(start).next() {
            None => Error::File(format!("the file is empty; expected the header {expected}")),
            Some((line, _, text)) if text.contains(&0) => Error::not_text(line),
            Some((line, ..)) => Error::at(line, format!("found no header; expected {expected}")),
        })?;
        for (index, name) in names.iter().enumerate() {
            let fault = match header
                .titles
                .iter()
                .filter(|title| same_title(title, name))
                .count()
            {
                0 if index < required => {
                    format!("the header has no column {name:?}; expected {expected}")
                }
                0 | 1 => continue,
                _ => format!("the header has the column {name:?} more than once"),
            };
            return Err(Error::at(header.line, fault));
        }
        Ok(header)
    }

    fn parse(text: &[u8], separator: u8, line: u64, end: usize, names: &[&str]) -> Option<Self> {
        let text = [text, b"\n"].concat();
        let mut records = Records::new(&text[..], separator, line);
        records.advance().ok()?;
        let mut titles: Vec<String> = records.current().ok()?.cells().map(String::from).collect();
        titles.truncate(titles.iter().rposition(|title| !title.is_empty())? + 1);
        let position = |name: &&str| titles.iter().position(|title| same_title(title, name));
        let positions = names.iter().map(position).collect();
        Some(Self {
            separator,
            line,
            end,
            titles,
            positions,
        })
    }

    /// How many required columns it has, and how many wanted ones.
    fn score(&self, required: usize) -> (usize, usize) {
        (
            self.positions[..required].iter().flatten().count(),
            self.positions.iter().flatten().count(),
        )
    }

    /// False for a blank row, a `#` comment, and the header again, as in files that were joined.
    pub(crate) fn is_data(&self, record: Record) -> bool {
        let comment = record.cell(0).starts_with('#') && record.cells().skip(1).all(str::is_empty);
        let repeat =
            self.titles.len() > 1 && self.titles.iter().zip(record.cells()).all(|(a, b)| a == b);
        !(comment || repeat || record.cells().all(str::is_empty))
    }

    /// A row may leave out optional columns at its end, and may have empty cells past the header's.
    pub(crate) fn check_width(&self, record: Record, required: usize) -> Result<(), Error> {
        let (cells, width) = (record.len(), self.titles.len());
        let hint = if (cells..width).any(|at| !self.positions[required..].contains(&Some(at))) {
            ""
        } else if (width..cells).any(|at| !record.cell(at).is_empty()) {
            "; put a value that holds the separator in quotes"
        } else {
            return Ok(());
        };
        Err(Error::at(
            record.line,
            format!("the row has {cells} cells, but the header has {width}{hint}"),
        ))
    }
}

/// The number, end offset and text of each line that is not blank.
fn lines(text: &[u8]) -> impl Iterator<Item = (u64, usize, &[u8])> {
    let (mut counter, mut offset) = (LineCounter::at(1), 0);
    text.split_inclusive(ends_line).filter_map(move |whole| {
        let bare = whole.split(ends_line).next()?;
        let found = (counter.line, offset + bare.len(), bare);
        counter.pass(whole);
        offset += whole.len();
        (!bare.trim_ascii().is_empty()).then_some(found)
    })
}

/// Excel's `sep=;` line.
fn declared_separator(line: &[u8]) -> Option<u8> {
    let (key, rest) = line
        .strip_prefix(b"\"")
        .unwrap_or(line)
        .split_at_checked(4)?;
    rest.first()
        .copied()
        .filter(|byte| key.eq_ignore_ascii_case(b"sep=") && byte.is_ascii())
}
