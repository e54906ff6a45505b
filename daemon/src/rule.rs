//! Rules that put what is already running in a coflow.

use std::{
    net::IpAddr,
    ops::RangeInclusive,
    path::{Component, PathBuf},
    str::FromStr,
};

use convoy_control::terms::{Owner, Program, Terms};
use convoy_kernel::Selector;
use ipnet::IpNet;
use nix::unistd::User;

const FORMS: &str = "write NAME=cgroup:PATH, NAME=user:USER, NAME=port:PORT, NAME=port:FIRST-LAST \
                     or NAME=source:ADDRESS/BITS, such as backup=port:873";

/// Gives some of a host's traffic the name of its coflows, as `NAME=KIND:VALUE`. Any of
/// `,tenant=NAME`, `,priority=PRIORITY` and `,limit=RATE` may follow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShapeRule {
    /// The [label](Program) of its coflows.
    pub(crate) name: String,
    pub(crate) subject: Subject,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Subject {
    /// It need not exist yet, and is another each time its unit starts.
    Cgroup(PathBuf),
    Fixed(Selector),
}

impl FromStr for ShapeRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a rule; {FORMS}");
        let (name, subject) = text.split_once('=').ok_or_else(malformed)?;
        let (kind, value) = subject.split_once(':').ok_or_else(malformed)?;
        let (value, terms) = split_terms(value)?;
        let name = name.trim().to_owned();
        let program = Program { name, terms };
        program.check().map_err(|refusal| refusal.to_string())?;
        let subject = match &*kind.trim().to_lowercase() {
            _ if value.is_empty() => return Err(malformed()),
            "cgroup" => Subject::Cgroup(cgroup(value)?),
            "user" => Subject::Fixed(Selector::User(user(value)?)),
            "port" => Subject::Fixed(Selector::Ports(ports(value)?)),
            "source" => Subject::Fixed(Selector::Source(network(value)?)),
            _ => return Err(malformed()),
        };
        Ok(Self {
            name: program.label(),
            subject,
        })
    }
}

/// Takes the terms off the end of a rule. What comes before them may itself hold commas.
fn split_terms(mut text: &str) -> Result<(&str, Terms), String> {
    let mut terms = Terms::default();
    while let Some((rest, term)) = text.rsplit_once(',')
        && let Some((key, value)) = term.split_once('=')
    {
        match &*key.trim().to_lowercase() {
            "tenant" => terms.owner = Owner::new(value.trim()),
            "priority" => terms.priority = value.parse().map_err(|error| format!("{error}"))?,
            "limit" => terms.limit = Some(value.parse().map_err(|error| format!("{error}"))?),
            _ => {
                return Err(format!(
                    "{key:?} is not a term of a rule; use tenant, priority or limit"
                ));
            }
        }
        text = rest;
    }
    Ok((text.trim(), terms))
}

fn cgroup(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if path.starts_with("/sys") || path.components().any(|part| part == Component::ParentDir) {
        return Err(format!(
            "{text:?} is not a path from the root of the cgroup hierarchy, such as \
             /system.slice/spark.service"
        ));
    }
    Ok(path)
}

pub(crate) fn user(text: &str) -> Result<u32, String> {
    if let Ok(uid) = text.parse() {
        return Ok(uid);
    }
    match User::from_name(text) {
        Ok(Some(user)) => Ok(user.uid.as_raw()),
        _ => Err(format!(
            "there is no user {text:?} in /etc/passwd; give the user's number instead"
        )),
    }
}

fn ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err(format!(
            "{text:?} is not a port or a range of them, such as 873 or 7000-7099"
        )),
    }
}

fn network(text: &str) -> Result<IpNet, String> {
    let one_address = || text.parse::<IpAddr>().ok().map(IpNet::from);
    let network = text.parse().ok().or_else(one_address);
    network.ok_or_else(|| format!("{text:?} is not an address or a network, such as 172.17.0.0/16"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_read_as_people_type_them() {
        let fixed = Subject::Fixed;
        for (text, subject) in [
            ("a=port:873", fixed(Selector::Ports(873..=873))),
            (" a = Port : 70 - 79 ", fixed(Selector::Ports(70..=79))),
            ("a=user:root", fixed(Selector::User(0))),
            ("a=USER:1234", fixed(Selector::User(1234))),
            ("a=cgroup:/x/a=b:c", Subject::Cgroup("/x/a=b:c".into())),
            (
                "a=source:fd00::1",
                fixed(Selector::Source("fd00::1/128".parse().unwrap())),
            ),
        ] {
            let name = "a".to_owned();
            assert_eq!(text.parse(), Ok(ShapeRule { name, subject }), "{text}");
        }
    }

    #[test]
    fn a_bad_rule_is_refused_with_its_cause() {
        for (text, cause) in [
            ("port:873", "is not a rule"),
            ("a=unit:spark", "is not a rule"),
            ("a=cgroup:", "is not a rule"),
            ("=port:873", "needs a name"),
            ("a\u{1b}b=port:873", "control character"),
            ("a=port:1,weight=2", "is not a term"),
            ("a=port:1,priority=top", "is not a priority"),
            ("a=port:1,tenant=a/b", "is not a tenant name"),
            ("a=port:0", "is not a port"),
            ("a=port:9-8", "is not a port"),
            ("a=port:65536", "is not a port"),
            ("a=user:no such user", "there is no user"),
            ("a=cgroup:../x", "from the root"),
            ("a=cgroup:/sys/fs/cgroup/x", "from the root"),
            ("a=source:10.0.0.0/33", "is not an address"),
        ] {
            let error = text.parse::<ShapeRule>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
