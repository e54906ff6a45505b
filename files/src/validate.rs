//! What a stream's records must satisfy before they touch the disk. Each check returns why not.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use convoy_control::copy::has_wildcard;

use crate::format::{Entry, Header, Kind, MAX_ENTRIES, MAX_PATH, Position};
use crate::listing::name_of;
use crate::paths::{as_path, is_plain, is_reserved};
use crate::writer::Terms;

const NANOSECONDS_PER_SECOND: u32 = 1_000_000_000;

type Verdict = Result<(), &'static str>;

/// `held` is what this side has from earlier attempts.
pub(crate) fn header(header: &Header, held: Position, terms: &Terms) -> Verdict {
    let is_requested = |source: &Path| match header.is_pattern {
        true => has_wildcard(source.as_os_str().as_bytes()) && header.name.is_empty(),
        false => header.name == name_of(source),
    };
    if !terms.requested.as_deref().is_none_or(is_requested) {
        return Err("it is not what was asked for");
    }
    if header.is_surveyed != terms.options.needs_survey() {
        return Err("it was not made with this copy's options");
    }
    if header.is_surveyed && !(1..=MAX_ENTRIES).contains(&header.entries) {
        return Err("its survey is empty or too long");
    }
    let is_contents = header.name.is_empty() && header.kind() == Kind::Directory;
    if !is_contents && !is_allowed(&header.name) {
        return Err("the source's name is not allowed");
    }
    if ![held, held.without_prefix(), Position::default()].contains(&header.start) {
        return Err("it resumes from a point that this side does not hold");
    }
    Ok(())
}

/// `index` is the entry's place in a survey.
pub(crate) fn listed(entry: &Entry, index: usize, header: &Header) -> Verdict {
    fields(entry)?;
    if index as u64 >= header.entries || !is_in_order(entry, index as u64, header) {
        return Err("its survey contradicts the header");
    }
    Ok(())
}

fn is_in_order(entry: &Entry, index: u64, header: &Header) -> bool {
    if index == 0 {
        entry.path.is_empty() && entry.kind == header.kind
    } else {
        !entry.path.is_empty() && header.kind() == Kind::Directory
    }
}

/// `position` is what has arrived before `entry`.
pub(crate) fn entry(entry: &Entry, header: &Header, position: Position) -> Verdict {
    fields(entry)?;
    let in_order = is_in_order(entry, position.entries, header);
    let room = match entry.kind() {
        Kind::File => header.total.saturating_sub(position.bytes),
        Kind::Directory | Kind::Link => 0,
        Kind::Omitted => return Err("it omits an entry unasked"),
    };
    let continues_prefix = position
        .prefix
        .is_none_or(|prefix| prefix.stamp == entry.stamp && prefix.length <= entry.size);
    if !in_order || entry.size > room || !continues_prefix {
        return Err("an entry contradicts the header");
    }
    Ok(())
}

pub(crate) fn seal(entry: &Entry, header: &Header) -> Verdict {
    fields(entry)?;
    if header.kind() != Kind::Directory {
        return Err("it seals a directory that it does not have");
    }
    Ok(())
}

/// `position` is all that has arrived.
pub(crate) fn end(header: &Header, position: Position) -> Verdict {
    let has_all_entries = position.entries >= header.entries.max(1);
    if !has_all_entries || position.bytes != header.total || position.prefix.is_some() {
        return Err("it holds less than its header says");
    }
    Ok(())
}

fn fields(entry: &Entry) -> Verdict {
    let mut names = entry.path.split(|byte| *byte == b'/');
    let inside = entry.path.is_empty() || names.all(is_allowed);
    if !inside || entry.path.len() > MAX_PATH {
        return Err("an entry's path is not allowed");
    }
    if Kind::try_from(entry.kind).is_err() || entry.nanoseconds >= NANOSECONDS_PER_SECOND {
        return Err("an entry has an unknown kind or an impossible time");
    }
    Ok(())
}

fn is_allowed(name: &[u8]) -> bool {
    is_plain(name) && !is_reserved(as_path(name).as_os_str())
}
