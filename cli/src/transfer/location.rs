//! `HOSTS:PATH`, as `convoy cp` takes it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use convoy_control::{check_host_name, limits};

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
        Self::new(
            &String::from_utf8_lossy(&text[..colon]),
            OsStr::from_bytes(&text[colon + 1..]),
        )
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
        let (mut path, mut rest) = (Vec::new(), &self.path[..]);
        while let [byte, after @ ..] = rest {
            let filled = [("{host}", source), ("{to}", destination)]
                .into_iter()
                .find_map(|(mark, name)| {
                    Some((name.as_bytes(), rest.strip_prefix(mark.as_bytes())?))
                });
            let piece;
            (piece, rest) = filled.unwrap_or((std::slice::from_ref(byte), after));
            path.extend(piece);
        }
        OsString::from_vec(path).into()
    }
}

/// The hosts of a list such as `head,w[01-08,12]`, each once.
fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut bracketed = false;
    let separates = |c| {
        bracketed = c == '[' || (bracketed && c != ']');
        c == ',' && !bracketed
    };
    let mut hosts = Vec::new();
    for pattern in list.split(separates).map(str::trim) {
        let Some((before, rest)) = pattern.split_once('[') else {
            hosts.push(pattern.to_owned());
            continue;
        };
        let malformed = || {
            format!("{pattern:?} is not a range of hosts; write one such as w[1-8] or w[01-04,09]")
        };
        let (ranges, after) = rest.split_once(']').ok_or_else(malformed)?;
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let width = first.trim().len();
            let [first, last] = [first, last].map(|end| end.trim().parse::<u64>().ok());
            let (first, last) = first
                .zip(last)
                .filter(|(first, last)| first <= last)
                .ok_or_else(malformed)?;
            if last - first >= limits::HOSTS.saturating_sub(hosts.len()) as u64 {
                return Err(format!(
                    "{list:?} is past the limit of {} hosts",
                    limits::HOSTS
                ));
            }
            check_host_name(&format!(
                "{before}{first:0>0$}{after}",
                width.min(limits::HOST_NAME + 1)
            ))
            .map_err(|refusal| refusal.to_string())?;
            hosts.extend((first..=last).map(|number| format!("{before}{number:0width$}{after}")));
        }
    }
    hosts
        .iter()
        .try_for_each(|host| check_host_name(host))
        .map_err(|refusal| refusal.to_string())?;
    let mut seen = std::collections::HashSet::new();
    hosts.retain(|host| seen.insert(host.clone()));
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_give_each_host_once() {
        for (list, expected) in [
            ("a", "a"),
            ("a, b,a", "a b"),
            ("w[8-10]", "w8 w9 w10"),
            (
                "head,w[08-10,15].eu,z",
                "head w08.eu w09.eu w10.eu w15.eu z",
            ),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn a_faulty_list_is_refused_with_its_cause() {
        for (list, cause) in [
            ("", "not a host name"),
            ("a,", "not a host name"),
            ("r[1-2]w[1-2]", "not a host name"),
            ("w[1-", "not a range"),
            ("w[]", "not a range"),
            ("w[3-1]", "not a range"),
            ("w[a-c]", "not a range"),
            ("w[0-10000]", "limit of 10000"),
            ("w[0-18446744073709551615]", "limit of 10000"),
        ] {
            assert!(expand(list).unwrap_err().contains(cause), "{list}");
        }
    }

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
