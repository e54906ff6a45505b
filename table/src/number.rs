//! Numbers with either decimal mark, and with marks between thousands.
//!
//! `1,234.5` and `1.234,5` can be read only one way. `1,234` can be read both ways, so what it
//! means depends on the rest of the file.

use std::borrow::Cow;

/// What parts thousands whichever the decimal mark is: spaces and apostrophes.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MINUS_SIGNS: [char; 2] = ['-', '−'];

/// Which decimal marks a file is seen to use, in cells that can be read only one way.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct DecimalMarks {
    point: bool,
    comma: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fault {
    NotANumber,
    Ambiguous,
}

impl DecimalMarks {
    pub(crate) fn observe(&mut self, cell: &str) {
        // An IPv4 address can look like grouped thousands.
        if cell.matches('.').count() == 3 {
            return;
        }
        match (by_decimal_point(cell), by_decimal_comma(cell)) {
            (Some(_), None) => self.point = true,
            (None, Some(_)) => self.comma = true,
            _ => {}
        }
    }

    /// Whether a count such as `1.000` could be a thousand as well as one, with nothing in the file
    /// to settle it.
    pub(crate) fn may_group_with_points(self, cell: &str) -> bool {
        !self.point
            && cell.contains('.')
            && by_decimal_point(cell).is_some()
            && by_decimal_comma(cell).is_some()
    }

    /// The number as Rust's parsers take it.
    pub(crate) fn normalize(self, cell: &str) -> Result<Cow<'_, str>, Fault> {
        if self.is_normal(cell) {
            return Ok(cell.into());
        }
        let number = match (by_decimal_point(cell), by_decimal_comma(cell)) {
            (None, None) => return Err(Fault::NotANumber),
            (Some(only), None) | (None, Some(only)) => only,
            (Some(by_point), Some(by_comma)) => self.choose(cell, by_point, by_comma)?,
        };
        Ok(number.into())
    }

    /// Whether the cell is only digits, with at most a decimal point. Most cells are.
    fn is_normal(self, cell: &str) -> bool {
        let points = cell.bytes().filter(|&byte| byte == b'.').count();
        let digits = cell.bytes().filter(u8::is_ascii_digit).count();
        let allowed_points = if self.comma { 0 } else { 1 };
        digits + points == cell.len() && points <= allowed_points
    }

    /// Picks one of a cell's two readings. `1,234` needs the rest of the file to settle it, and
    /// `1.234` has a decimal point unless the file says otherwise.
    fn choose(self, cell: &str, by_point: String, by_comma: String) -> Result<String, Fault> {
        let only_points = self.point && !self.comma;
        let only_commas = self.comma && !self.point;
        let neither = !self.point && !self.comma;
        if by_point == by_comma || only_points || (neither && cell.contains('.')) {
            Ok(by_point)
        } else if only_commas && cell.contains(',') {
            Ok(by_comma)
        } else {
            Err(Fault::Ambiguous)
        }
    }
}

fn by_decimal_point(cell: &str) -> Option<String> {
    read(cell, '.', ',')
}

fn by_decimal_comma(cell: &str) -> Option<String> {
    read(cell, ',', '.')
}

/// The cell without grouping and with a decimal point, if it is a number in this convention.
fn read(cell: &str, decimal: char, thousands: char) -> Option<String> {
    let mut number = String::new();
    let mut digits = cell;
    if let Some(rest) = cell.strip_prefix(MINUS_SIGNS) {
        number.push('-');
        digits = rest;
    }
    match digits.split_once(decimal) {
        Some((whole, fraction)) => {
            number += &ungrouped(whole, thousands)?;
            number.push('.');
            number += fraction;
        }
        None => number += &ungrouped(digits, thousands)?,
    }
    let value: f64 = number.parse().ok()?;
    value.is_finite().then_some(number)
}

/// The whole part without its marks, if those are where marks between thousands belong.
fn ungrouped(whole: &str, thousands: char) -> Option<String> {
    let is_mark = |char| char == thousands || SPACERS.contains(&char);
    let Some((first, rest)) = whole.split_once(is_mark) else {
        return Some(whole.to_owned());
    };
    let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
    (starts_well && rest.split(is_mark).all(is_group)).then(|| whole.replace(is_mark, ""))
}
