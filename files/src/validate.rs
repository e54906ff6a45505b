//! What a stream's records must satisfy before they touch the disk. Each check returns why not.

use crate::format::{Entry, Header, Kind, MAX_PATH, Position};
use crate::paths::{as_path, is_plain, is_reserved};

const NANOSECONDS_PER_SECOND: u32 = 1_000_000_000;

type Verdict = Result<(), &'static str>;

/// `held` is what this side has from earlier attempts.
pub(crate) fn header(header: &Header, held: Position) -> Verdict {
    let is_contents = header.name.is_empty() && header.kind() == Kind::Directory;
    if !is_contents && !is_allowed(&header.name) {
        return Err("the source's name is not allowed");
    }
    if ![held, held.without_prefix(), Position::default()].contains(&header.start) {
        return Err("it resumes from a point that this side does not hold");
    }
    Ok(())
}

/// `position` is what has arrived before `entry`.
pub(crate) fn entry(entry: &Entry, header: &Header, position: Position) -> Verdict {
    fields(entry)?;
    let in_order = if position.entries == 0 {
        entry.path.is_empty() && entry.kind == header.kind
    } else {
        !entry.path.is_empty() && header.kind() == Kind::Directory
    };
    let room = match entry.kind() {
        Kind::File => header.total.saturating_sub(position.bytes),
        Kind::Directory | Kind::Link => 0,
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
    if position.entries == 0 || position.bytes != header.total || position.prefix.is_some() {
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
