//! A host, as placement sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    check::{check_amount, check_limit, check_name, index_names},
    resources, units,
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
        deserialize_with = "units::link",
        skip_serializing_if = "Option::is_none"
    )]
    pub link: Option<f64>,
    /// Nodes of higher rank are taken first, and those with none last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<f64>,
    /// Used only when the steady nodes cannot hold the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erratic: bool,
    /// The memory that it can give this job, in MB; no limit if absent. A file may write `"16GiB"`.
    #[serde(
        default,
        deserialize_with = "units::memory",
        skip_serializing_if = "Option::is_none"
    )]
    pub memory: Option<f64>,
    /// How much it can give this job of each named resource, such as `gpu`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, f64>,
    /// The rack that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// The rate of that rack's uplink each way, in MB/s. The least that any of the rack's nodes
    /// gives counts, and a rack for which none does is not limited.
    #[serde(
        default,
        deserialize_with = "units::link",
        skip_serializing_if = "Option::is_none"
    )]
    pub rack_uplink: Option<f64>,
    /// What its link and its rack's uplink carry already.
    #[serde(default, skip_serializing_if = "Busy::is_idle")]
    pub busy: Busy,
}

/// Traffic that is not the job's own, in MB/s.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Busy {
    /// Out of the node.
    pub sent: f64,
    /// Into the node.
    pub received: f64,
    /// Out of its rack.
    pub rack_sent: f64,
    /// Into its rack.
    pub rack_received: f64,
}

impl Busy {
    pub(crate) fn is_idle(&self) -> bool {
        *self == Self::default()
    }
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
            memory: None,
            resources: BTreeMap::new(),
            rack: None,
            rack_uplink: None,
            busy: Busy::default(),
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
        resources::check(self.memory, &self.resources, &format_args!("node {name:?}"))?;
        self.check_links()
    }

    fn check_links(&self) -> Result<(), Error> {
        let name = &self.name;
        for (link, what) in [(self.link, "link"), (self.rack_uplink, "rack_uplink")] {
            let Some(rate) = link else {
                continue;
            };
            check_amount(rate, format_args!("the {what} of node {name:?}"))?;
            if rate < MIN_LINK {
                return Err(Error::Invalid(format!(
                    "the {what} of node {name:?} must carry at least 1B/s"
                )));
            }
        }
        if let Some(rack) = &self.rack {
            check_name(rack, format_args!("the rack of node {name:?}"))?;
        } else if self.rack_uplink.is_some() {
            return Err(Error::Invalid(format!(
                "node {name:?} has a rack_uplink, but no rack"
            )));
        }
        let busy = &self.busy;
        for rate in [busy.sent, busy.received, busy.rack_sent, busy.rack_received] {
            check_amount(rate, format_args!("the traffic of node {name:?}"))?;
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
