//! Keeps a written cell from being run as a spreadsheet formula.

use std::borrow::Cow;

fn looks_like_formula(cell: &str) -> bool {
    let bare = cell.trim_start_matches('\'');
    bare.starts_with(['\t', '\r']) || bare.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Puts an apostrophe before text that a spreadsheet would take for a formula. Not for numbers.
pub fn guard(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Undoes [`guard`]. A [`Row`](crate::Row) does this itself.
pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .unwrap_or(cell)
}
