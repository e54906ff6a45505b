//! Finds flows of one request that would write over each other's files.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use crate::{
    FlowSpec, Payload, Refusal,
    copy::{Options, has_wildcard},
};

/// Stands for the destination of every copy to a client, whichever host it goes through.
const CLIENT: &str = "this machine";

/// Where one copy writes. Paths sort by component, so whatever lies under one comes straight
/// after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Footprint<'a> {
    destination: &'a str,
    /// The path at or under which it writes everything.
    top: PathBuf,
    source: &'a str,
    from: &'a [u8],
}

impl<'a> Footprint<'a> {
    fn of(flow: &'a FlowSpec, options: &Options) -> Option<Self> {
        let Payload::Files {
            from,
            to,
            into_directory,
        } = &flow.payload
        else {
            return None;
        };
        // What a wildcard matches is not known, and a deletion must not meet another source's files.
        let is_anywhere = options.delete && has_wildcard(from);
        Some(Self {
            destination: if options.is_clients(to) {
                CLIENT
            } else {
                &flow.destination
            },
            top: top(if is_anywhere { b"" } else { from }, to, *into_directory),
            source: &flow.source,
            from,
        })
    }

    fn contains(&self, other: &Self) -> bool {
        self.destination == other.destination && other.top.starts_with(&self.top)
    }

    /// The copy's source, as `convoy cp` names it.
    fn label(&self) -> String {
        format!("{}:{}", self.source, String::from_utf8_lossy(self.from))
    }
}

/// Only the hosts know what a tree holds or whether a target exists, so any overlap is refused.
pub(super) fn check(flows: &[FlowSpec], options: &Options) -> Result<(), Refusal> {
    let mut footprints: Vec<Footprint> = flows
        .iter()
        .filter_map(|flow| Footprint::of(flow, options))
        .collect();
    footprints.sort_unstable();
    let clash = footprints
        .array_windows()
        .find(|[outer, inner]| outer.contains(inner));
    let Some([outer, inner]) = clash else {
        return Ok(());
    };
    let (place, prefix) = match inner.destination {
        CLIENT => (CLIENT.into(), String::new()),
        host => (format!("host {host:?}"), format!("{host}:")),
    };
    Err(Refusal::Invalid(format!(
        "{:?} and {:?} could both write {:?} on {place}; give each a place of its own (in `convoy \
         cp`, a target such as {prefix}gathered/{{host}}/ has a directory for each sending host)",
        outer.label(),
        inner.label(),
        inner.top,
    )))
}

fn top(from: &[u8], to: &[u8], into_directory: bool) -> PathBuf {
    let target_has_name = components(to).next_back().is_some_and(is_name);
    let goes_inside = into_directory || !target_has_name;
    let source_name = components(from).rfind(|component| !component.is_empty());
    let appended = source_name.filter(|name| goes_inside && is_name(name));

    let mut top = PathBuf::new();
    for component in components(to).chain(appended) {
        if is_name(component) {
            top.push(OsStr::from_bytes(component));
        } else if component == b".." {
            top.pop();
        }
    }
    top
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

fn is_name(component: &[u8]) -> bool {
    !matches!(component, b"" | b"." | b"..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_clash_where_one_could_write_at_or_under_another() {
        let copy = |destination: &str, (from, to): (&str, &str)| FlowSpec {
            source: "a".into(),
            destination: destination.into(),
            payload: Payload::Files {
                from: from.as_bytes().into(),
                to: to.as_bytes().into(),
                into_directory: false,
            },
        };
        let check = |flows: &[FlowSpec]| check(flows, &Options::default());
        for (one, other, clashes) in [
            (("*.py", "out/"), ("*.txt", "out/"), false),
            (("x", "out/"), ("y", "out/"), false),
            (("x", "out/1"), ("x", "out/10"), false),
            (("x", "."), ("y", ""), false),
            (("x", "out/"), ("old/x/", "./out//"), true),
            (("x", "out"), ("y", "out"), true),
            (("x", "out/"), ("y", "out/z/../x"), true),
            (("x", "out/"), ("y", "out/x/"), true),
            (("x/.", "out/"), ("y", "out/"), true),
        ] {
            let between = copy("b", ("other", "out/x.other"));
            let near = [copy("b", one), copy("b", other), between];
            assert_eq!(check(&near).is_err(), clashes, "{one:?} {other:?}");
            assert_eq!(check(&[copy("b", one), copy("c", other)]), Ok(()));
        }
    }
}
