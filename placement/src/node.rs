//! A host, as placement sees it.

use convoy_scheduler::Rate;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::{
    Error,
    check::{check_amount, check_limit, index_names},
};

/// The most nodes that a job can be placed on.
pub const MAX_NODES: usize = 10_000;
/// 1 Gbit/s, in MB/s.
const DEFAULT_LINK: f64 = 125.0;
/// One byte a second, in MB/s.
const MIN_LINK: f64 = 1e-6;

/// A host that can take tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Node {
    /// Unique among the nodes.
    pub name: String,
    /// The load that it can take from this job, in cores.
    pub capacity: f64,
    /// The most workers that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<usize>,
    /// Its link's rate each way, in MB/s; 1 Gbit/s if absent. A file may write `"250Mbit"`.
    #[serde(
        default,
        deserialize_with = "deserialize_link",
        skip_serializing_if = "Option::is_none"
    )]
    pub link: Option<f64>,
    /// Nodes of higher rank are taken first, and those with none last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<f64>,
    /// Used only when the steady nodes cannot hold the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erratic: bool,
}

impl Node {
    /// A steady, unranked node with no limit on workers.
    pub fn new(name: impl Into<String>, capacity: f64) -> Self {
        Self {
            name: name.into(),
            capacity,
            slots: None,
            link: None,
            rank: None,
            erratic: false,
        }
    }

    pub(crate) fn link_rate(&self) -> f64 {
        self.link.unwrap_or(DEFAULT_LINK)
    }

    fn check(&self) -> Result<(), Error> {
        let name = &self.name;
        check_amount(self.capacity, format_args!("the capacity of node {name:?}"))?;
        if let Some(rank) = self.rank {
            check_amount(rank, format_args!("the rank of node {name:?}"))?;
        }
        check_amount(self.link_rate(), format_args!("the link of node {name:?}"))?;
        if self.link_rate() < MIN_LINK {
            return Err(Error::Invalid(format!(
                "the link of node {name:?} must carry at least 1B/s"
            )));
        }
        Ok(())
    }
}

pub(crate) fn validate(nodes: &[Node]) -> Result<(), Error> {
    check_limit(nodes.len(), MAX_NODES, "nodes")?;
    index_names(nodes.iter().map(|node| node.name.as_str()), "node")?;
    for node in nodes {
        node.check()?;
    }
    Ok(())
}

/// Reads a link's rate in MB/s, from a number of those or from a rate with a unit.
fn deserialize_link<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "a link is a number of MB/s, or a rate such as \"1Gbit\""
    )]
    enum Written {
        Megabytes(f64),
        WithUnit(String),
    }
    match Option::deserialize(deserializer)? {
        None => Ok(None),
        Some(Written::Megabytes(rate)) => Ok(Some(rate)),
        Some(Written::WithUnit(text)) => {
            let Rate(bytes) = text.parse().map_err(D::Error::custom)?;
            Ok(Some(bytes / 1e6))
        }
    }
}
