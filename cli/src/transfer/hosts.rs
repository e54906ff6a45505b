//! Lists and ranges of hosts, such as `head,w[01-08,12]`.

use std::collections::HashSet;

use convoy_control::{check_host_name, limits};

/// The hosts of a list, each once.
pub(super) fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut hosts = Vec::new();
    for pattern in patterns(list) {
        let Some((prefix, rest)) = pattern.split_once('[') else {
            hosts.push(pattern.to_owned());
            continue;
        };
        let malformed = || {
            format!("{pattern:?} is not a range of hosts; write one such as w[1-8] or w[01-04,09]")
        };
        let (ranges, suffix) = rest.split_once(']').ok_or_else(malformed)?;
        for range in ranges.split(',') {
            let Range { first, last, width } = Range::parse(range).ok_or_else(malformed)?;
            let room = limits::HOSTS.saturating_sub(hosts.len());
            if last - first >= room as u64 {
                return Err(format!(
                    "{list:?} is past the limit of {} hosts",
                    limits::HOSTS
                ));
            }
            let name = |number: u64| format!("{prefix}{number:0width$}{suffix}");
            // A name that is too long is refused before memory is spent on thousands like it.
            check(&name(first))?;
            hosts.extend((first..=last).map(name));
        }
    }
    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for host in hosts {
        check(&host)?;
        if seen.insert(host.clone()) {
            distinct.push(host);
        }
    }
    Ok(distinct)
}

fn check(name: &str) -> Result<(), String> {
    check_host_name(name).map_err(|refusal| refusal.to_string())
}

/// Splits a list at the commas that are outside brackets.
fn patterns(list: &str) -> Vec<&str> {
    let mut patterns = Vec::new();
    let mut start = 0;
    let mut in_brackets = false;
    for (at, character) in list.char_indices() {
        match character {
            '[' => in_brackets = true,
            ']' => in_brackets = false,
            ',' if !in_brackets => {
                patterns.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    patterns.push(list[start..].trim());
    patterns
}

/// `FIRST-LAST`, or one number.
struct Range {
    first: u64,
    last: u64,
    /// Numbers are padded with zeros to the length of `FIRST`.
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = Self {
            first: first.trim().parse().ok()?,
            last: last.trim().parse().ok()?,
            // Any wider is as surely too long for a name, and `format!` panics on a huge width.
            width: first.trim().len().min(limits::HOST_NAME + 1),
        };
        (range.first <= range.last).then_some(range)
    }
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
}
