//! Finds flows of one request that would write over each other's files.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use crate::{FlowSpec, Payload, Refusal};

/// Only the hosts know what a tree holds or whether a target exists, so any overlap is refused.
pub(super) fn check(flows: &[FlowSpec]) -> Result<(), Refusal> {
    let mut written: Vec<_> = (flows.iter())
        .filter_map(|flow| match &flow.payload {
            Payload::Files {
                from,
                to,
                into_directory,
            } => Some((
                &flow.destination,
                top(from, to, *into_directory),
                &flow.source,
                from,
            )),
            _ => None,
        })
        .collect();
    // Paths sort by component, so whatever lies under one comes straight after it.
    written.sort_unstable();
    let clash = written
        .array_windows()
        .find(|[one, other]| one.0 == other.0 && other.1.starts_with(&one.1));
    let Some([one, other @ (host, path, ..)]) = clash else {
        return Ok(());
    };
    let [one, other] = [one, other]
        .map(|(.., source, from)| format!("{source}:{}", String::from_utf8_lossy(from)));
    Err(Refusal::Invalid(format!(
        "{one:?} and {other:?} could both write {path:?} on host {host:?}; give each a place of its own \
         (in `convoy cp`, a target such as {host}:gathered/{{host}}/ has a directory for each sending host)"
    )))
}

/// The path at or under which a copy writes everything.
fn top(from: &[u8], to: &[u8], into_directory: bool) -> PathBuf {
    let parts = |path| <[u8]>::split(path, |&byte| byte == b'/');
    let plain = |name: &&[u8]| !matches!(*name, b"" | b"." | b"..");
    let into = into_directory || !parts(to).next_back().is_some_and(|name| plain(&name));
    let name = parts(from)
        .rfind(|name| !name.is_empty())
        .filter(|name| into && plain(name));
    let mut top = PathBuf::new();
    for part in parts(to).chain(name) {
        if plain(&part) {
            top.push(OsStr::from_bytes(part));
        } else if part == b".." {
            top.pop();
        }
    }
    top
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
        for (one, other, clashes) in [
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
