//! How far an operator's tasks are kept from each other.

use serde::{Deserialize, Serialize};

use crate::{Error, Job, Node, check::parse_choice};

const NAMES: [(&str, Apart); 6] = [
    ("hosts", Apart::Hosts),
    ("racks", Apart::Racks),
    ("host", Apart::Hosts),
    ("rack", Apart::Racks),
    ("nodes", Apart::Hosts),
    ("node", Apart::Hosts),
];

/// What no two of an operator's tasks share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Apart {
    /// Each is on a host of its own.
    Hosts,
    /// Each is in a rack of its own. A host that is in no rack counts as one.
    Racks,
}

/// What two tasks that are kept apart must not share.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Home<'a> {
    Host(&'a str),
    Rack(&'a str),
}

impl<'a> Home<'a> {
    pub fn new(host: &'a str, rack: Option<&'a str>, apart: Apart) -> Self {
        match rack {
            Some(rack) if apart == Apart::Racks => Self::Rack(rack),
            _ => Self::Host(host),
        }
    }

    pub fn of(node: &'a Node, apart: Apart) -> Self {
        Self::new(&node.name, node.rack.as_deref(), apart)
    }
}

impl Job {
    /// The pairs of operators that share no host, each in both orders.
    #[doc(hidden)]
    pub fn kept_apart(&self) -> impl Iterator<Item = (&String, &String)> {
        self.operators.iter().flat_map(|operator| {
            let name = &operator.name;
            let others = operator.apart_from.iter();
            others.flat_map(move |other| [(name, other), (other, name)])
        })
    }
}

impl TryFrom<String> for Apart {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        parse_choice(&name, &NAMES, "value of apart")
    }
}
