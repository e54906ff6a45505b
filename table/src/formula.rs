//! Keeps a written cell from being run as a spreadsheet formula.

use std::borrow::Cow;

/// Leading apostrophes are looked past, so that guarding can always be undone.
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
    match cell.strip_prefix('\'') {
        Some(rest) if looks_like_formula(rest) => rest,
        _ => cell,
    }
}
