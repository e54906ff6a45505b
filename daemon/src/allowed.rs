//! The targets that a daemon may forward connections to.

use std::{ops::RangeInclusive, str::FromStr};

const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// Targets that a daemon may connect to: `HOST:PORT`, or `HOST:FIRST-LAST` for a range of ports.
///
/// The host is matched as written, and not by what it resolves to, so a client cannot reach more
/// by way of DNS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowed {
    host: String,
    ports: RangeInclusive<u16>,
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "{text:?} is not a target; write HOST:PORT or HOST:FIRST-LAST, such as \
                 127.0.0.1:873"
            )
        })
    }
}

impl Allowed {
    fn parse(text: &str) -> Option<Self> {
        let (host, ports) = text.rsplit_once(':')?;
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        convoy_transport::check_address(&format!("{host}:{first}")).ok()?;
        let ports = first.parse().ok()?..=last.parse().ok()?;
        if host.contains('*') || ports.is_empty() {
            return None;
        }
        Some(Self {
            host: host.to_owned(),
            ports,
        })
    }

    fn covers(&self, target: &str) -> bool {
        let Some((host, port)) = target.rsplit_once(':') else {
            return false;
        };
        host.eq_ignore_ascii_case(&self.host)
            && port.parse().is_ok_and(|port| self.ports.contains(&port))
    }
}

/// The listed target that stands for `target`. A daemon's own name also stands for its loopback
/// addresses.
pub(crate) fn permitted(allowed: &[&Allowed], own_name: &str, target: &str) -> Option<String> {
    let mut spellings = vec![target.to_owned()];
    if let Some((host, port)) = target.rsplit_once(':')
        && host.eq_ignore_ascii_case(own_name)
    {
        spellings.extend(LOOPBACK.map(|loopback| format!("{loopback}:{port}")));
    }
    let is_listed = |spelling: &String| allowed.iter().any(|listed| listed.covers(spelling));
    spellings.into_iter().find(is_listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_host_and_ports_are_covered() {
        let allowed: Allowed = "Store:8000-8002".parse().unwrap();
        for (target, expected) in [
            ("store:8000", true),
            ("STORE:8002", true),
            ("store:8003", false),
            ("store.other:8000", false),
            ("store", false),
            ("store:8000-8001", false),
        ] {
            assert_eq!(allowed.covers(target), expected, "{target}");
        }
    }

    #[test]
    fn a_daemons_own_name_reaches_only_its_listed_loopback_ports() {
        let allowed = ["127.0.0.1:80", "b:81", "other:82"].map(|text| text.parse().unwrap());
        for (target, expected) in [
            ("B:80", Some("127.0.0.1:80")),
            ("b:81", Some("b:81")),
            ("b:82", None),
            ("c:80", None),
        ] {
            assert_eq!(
                permitted(&allowed.each_ref(), "b", target).as_deref(),
                expected,
                "{target}"
            );
        }
    }

    #[test]
    fn a_target_needs_a_host_and_ports() {
        for text in [
            "",
            "store",
            ":80",
            "store:",
            "store:0",
            "store:9-8",
            "store:70000",
            "*:80",
        ] {
            assert!(text.parse::<Allowed>().is_err(), "{text}");
        }
    }
}
