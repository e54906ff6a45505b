//! Numbers with either decimal mark, and with marks between thousands.

use std::borrow::Cow;

const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Which decimal marks a file is seen to use, in cells that can be read only one way.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Marks {
    point: bool,
    comma: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fault {
    NotANumber,
    Ambiguous,
}

impl Marks {
    pub(crate) fn observe(&mut self, cell: &str) {
        // An IPv4 address can look like grouped thousands.
        if cell.matches('.').count() == 3 {
            return;
        }
        match (read(cell, '.', ','), read(cell, ',', '.')) {
            (Some(_), None) => self.point = true,
            (None, Some(_)) => self.comma = true,
            _ => {}
        }
    }

    /// Whether a count could be `1.000` for a thousand as well as for one, with nothing in the file to settle it.
    pub(crate) fn may_group_with_points(self, cell: &str) -> bool {
        !self.point
            && cell.contains('.')
            && read(cell, '.', ',').and(read(cell, ',', '.')).is_some()
    }

    /// The number as Rust's parsers take it. `1,234` needs the rest of the file to settle it;
    /// `1.234` has a decimal point unless the file says otherwise.
    pub(crate) fn plain(self, cell: &str) -> Result<Cow<'_, str>, Fault> {
        if cell
            .bytes()
            .all(|byte| byte.is_ascii_digit() || (byte == b'.' && !self.comma))
            && cell.bytes().filter(|&byte| byte == b'.').count() < 2
        {
            return Ok(cell.into());
        }
        match (read(cell, '.', ','), read(cell, ',', '.')) {
            (None, None) => Err(Fault::NotANumber),
            (Some(only), None) | (None, Some(only)) => Ok(only.into()),
            (Some(by_point), Some(by_comma)) => match (self.point, self.comma) {
                _ if by_point == by_comma => Ok(by_point.into()),
                (true, false) => Ok(by_point.into()),
                (false, true) if cell.contains(',') => Ok(by_comma.into()),
                (false, false) if cell.contains('.') => Ok(by_point.into()),
                _ => Err(Fault::Ambiguous),
            },
        }
    }
}

/// The cell without grouping and with a decimal point, if it is a number in this convention.
fn read(cell: &str, decimal: char, thousands: char) -> Option<String> {
    let (sign, digits) = match cell.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", cell),
    };
    let (whole, fraction) = digits
        .split_once(decimal)
        .map_or((digits, None), |(a, b)| (a, Some(b)));
    let groups: Vec<&str> = whole
        .split(|c| c == thousands || SPACERS.contains(&c))
        .collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_group =
            |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !(1..=3).contains(&first.len()) || first.starts_with('0') || !rest.iter().all(is_group) {
            return None;
        }
    }
    let point = if fraction.is_some() { "." } else { "" };
    let plain = [sign, &groups.concat(), point, fraction.unwrap_or("")].concat();
    plain
        .parse::<f64>()
        .is_ok_and(f64::is_finite)
        .then_some(plain)
}
