//! How far an operator's tasks are kept from each other.

use serde::{Deserialize, Serialize};

use crate::{Error, check::parse_choice};

const NAMES: [(&str, Apart); 6] = [
    ("hosts", Apart::Hosts),
    ("racks", Apart::Racks),
    ("host", Apart::Hosts),
    ("rack", Apart::Racks),
    ("nodes", Apart::Hosts),
    ("node", Apart::Hosts),
];

/// What no two of an operator's tasks share.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Apart {
    /// Each is on a host of its own.
    Hosts,
    /// Each is in a rack of its own. A host that is in no rack counts as one.
    Racks,
}

impl TryFrom<String> for Apart {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        parse_choice(&name, &NAMES, "value of apart")
    }
}
