//! Which tasks a stream's tuples go to.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, check::parse_choice};

/// The names that a file may use. Storm's other groupings depend on the data or on user code, so
/// they count as even.
const NAMES: [(&str, Grouping); 10] = [
    ("all", Grouping::All),
    ("global", Grouping::Global),
    ("forward", Grouping::Forward),
    ("shuffle", Grouping::Shuffle),
    ("fields", Grouping::Shuffle),
    ("partial-key", Grouping::Shuffle),
    ("local-or-shuffle", Grouping::Shuffle),
    ("none", Grouping::Shuffle),
    ("direct", Grouping::Shuffle),
    ("custom", Grouping::Shuffle),
];

/// How a task's output is spread over the next operator's tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum Grouping {
    /// Evenly over all of them.
    Shuffle,
    /// A copy to each.
    All,
    /// All to the first.
    Global,
    /// Task `i` to task `i` modulo their number.
    Forward,
}

impl Grouping {
    /// Which of the next operator's `tasks` tasks receive from task number `sender`.
    pub fn receivers(self, sender: usize, tasks: usize) -> Range<usize> {
        match self {
            Self::Shuffle | Self::All => 0..tasks,
            Self::Global => 0..tasks.min(1),
            Self::Forward => match sender.checked_rem(tasks) {
                Some(task) => task..task + 1,
                None => 0..0,
            },
        }
    }
}

impl TryFrom<String> for Grouping {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        parse_choice(&name, &NAMES, "grouping")
    }
}
