//! `HOSTS:PATH`, as `convoy cp` takes it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use super::hosts::expand;

/// One path on each of some hosts.
#[derive(Debug, Clone)]
pub(super) struct Location {
    pub(super) hosts: Vec<String>,
    path: Vec<u8>,
}

impl Location {
    pub(super) fn parse(text: OsString) -> Result<Self, String> {
        let text = text.as_bytes();
        let colon = text
            .iter()
            .position(|&byte| byte == b':')
            .ok_or("write HOST:PATH, such as w1:logs")?;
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
            path: path.to_vec(),
        })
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
