//! Which running host stands for each host of a trace.

use std::collections::HashSet;

use crate::Error;

/// A host that has a trace host's name stands for it. The others are taken in order.
pub(super) fn assign(wanted: &[String], up: &[&str]) -> Result<Vec<String>, Error> {
    if up.len() < wanted.len() {
        return Err(Error::Invalid(format!(
            "the trace has {} hosts, and the cluster has {} up; start more daemons, or fold \
             the trace with `convoy trace fit`",
            wanted.len(),
            up.len()
        )));
    }
    let named: HashSet<&str> = wanted.iter().map(String::as_str).collect();
    let present: HashSet<&str> = up.iter().copied().collect();
    let mut spare = up.iter().copied().filter(|name| !named.contains(name));
    let mut assigned = Vec::new();
    for name in wanted {
        if present.contains(name.as_str()) {
            assigned.push(name.clone());
        } else {
            assigned.extend(spare.next().map(String::from));
        }
    }
    Ok(assigned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_match_are_kept_and_no_host_plays_two() {
        for (wanted, expected) in [
            (["0", "1", "2"], ["a", "b", "c"]),
            (["d", "c", "a"], ["d", "c", "a"]),
            (["rack 1", "a", "rack 2"], ["b", "a", "c"]),
        ] {
            assert_eq!(
                assign(&wanted.map(String::from), &["a", "b", "c", "d"]).unwrap(),
                expected
            );
        }
    }
}
