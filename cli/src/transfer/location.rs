//! `HOSTS:PATH` or a local path, as `convoy cp` takes it.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use super::hosts::expand;

/// What `{host}` and `{to}` stand for, where the path is on this machine.
const LOCAL: &str = "localhost";

/// One path on each of some hosts.
#[derive(Debug, Clone)]
pub(super) struct Location {
    pub(super) hosts: Vec<String>,
    /// It is on this machine, and then its path is absolute.
    pub(super) is_local: bool,
    path: Vec<u8>,
}

impl Location {
    /// As with scp, a slash before any colon makes a path local.
    pub(super) fn parse(text: OsString) -> Result<Self, String> {
        let text = text.as_bytes();
        let first = text.iter().position(|byte| b":/".contains(byte));
        let Some(colon) = first.filter(|&first| text[first] == b':') else {
            return Self::local(OsStr::from_bytes(text));
        };
        let hosts = String::from_utf8_lossy(&text[..colon]);
        let path = OsStr::from_bytes(&text[colon + 1..]);
        Self::new(&hosts, path)
    }

    pub(super) fn new(hosts: &str, path: &OsStr) -> Result<Self, String> {
        let path = if path.is_empty() {
            b"."
        } else {
            path.as_bytes()
        };
        Ok(Self {
            hosts: expand(hosts)?,
            is_local: false,
            path: path.to_vec(),
        })
    }

    fn local(path: &OsStr) -> Result<Self, String> {
        if path.is_empty() {
            return Err("a path cannot be empty".into());
        }
        let here = env::current_dir().map_err(|error| format!("no current directory: {error}"))?;
        Ok(Self {
            hosts: vec![LOCAL.into()],
            is_local: true,
            path: here.join(path).into_os_string().into_vec(),
        })
    }

    pub(super) fn is_absolute(&self) -> bool {
        self.path.starts_with(b"/")
    }

    /// The path in the flow from `source` to `destination`, which `{host}` and `{to}` stand for.
    pub(super) fn path(&self, source: &str, destination: &str) -> PathBuf {
        let mut path = Vec::new();
        let mut rest = &self.path[..];
        while let [byte, after_byte @ ..] = rest {
            if let Some(after) = rest.strip_prefix(b"{host}") {
                path.extend(source.as_bytes());
                rest = after;
            } else if let Some(after) = rest.strip_prefix(b"{to}") {
                path.extend(destination.as_bytes());
                rest = after;
            } else {
                path.push(*byte);
                rest = after_byte;
            }
        }
        OsString::from_vec(path).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_and_other_bytes_kept() {
        let location =
            Location::parse(OsString::from_vec(b"a:x:\xff{host}/{to}{other}".into())).unwrap();
        assert_eq!(
            location.path("w1", "w2").as_os_str().as_bytes(),
            b"x:\xffw1/w2{other}"
        );
    }
}
