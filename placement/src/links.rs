//! What is free on the links of nodes and racks.

use std::collections::BTreeMap;

use crate::{Node, layout::Bin};

/// A link that others fill still counts as having this share free. The job would get something
/// there, and where every link is full it must still be spread.
const LEAST_FREE: f64 = 0.05;
/// A link with less than this share to spare may be holding its traffic back.
const LITTLE_SPARE: f64 = 0.2;

/// One link, in MB/s.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Link {
    /// Each way.
    pub(crate) rate: f64,
    pub(crate) free_out: f64,
    pub(crate) free_in: f64,
}

impl Link {
    pub(crate) fn idle(rate: f64) -> Self {
        Self::carrying(rate, 0.0, 0.0)
    }

    pub(crate) fn carrying(rate: f64, sent: f64, received: f64) -> Self {
        let free = |busy: f64| (rate - busy).max(rate * LEAST_FREE);
        Self {
            rate,
            free_out: free(sent),
            free_in: free(received),
        }
    }

    pub(crate) fn is_nearly_full(&self) -> bool {
        self.is_little(self.free())
    }

    /// Whether it is nearly full with this much to spare.
    pub(crate) fn is_little(&self, spare: f64) -> bool {
        spare < self.rate * LITTLE_SPARE
    }

    /// What is free in its fuller direction.
    pub(crate) fn free(&self) -> f64 {
        self.free_out.min(self.free_in)
    }
}

/// The racks whose uplinks are limited. Rack 0 stands for all other nodes, and has no limit. With
/// no such rack, both lists are empty.
#[derive(Debug, Clone, Default)]
pub(crate) struct Racks {
    pub(crate) names: Vec<String>,
    pub(crate) bins: Vec<Bin>,
}

impl Racks {
    pub(crate) fn of(nodes: &[Node]) -> Self {
        let mut members = BTreeMap::<&String, Vec<&Node>>::new();
        for node in nodes {
            if let Some(rack) = &node.rack {
                members.entry(rack).or_default().push(node);
            }
        }
        let mut racks = Self::default();
        for (name, nodes) in members {
            let Some(uplink) = uplink_of(&nodes) else {
                continue;
            };
            if racks.bins.is_empty() {
                racks.push("", Link::idle(f64::INFINITY));
            }
            racks.push(name, uplink);
        }
        racks
    }

    fn push(&mut self, name: &str, uplink: Link) {
        self.names.push(name.to_owned());
        self.bins.push(Bin::rack(uplink));
    }

    pub(crate) fn index_of(&self, node: &Node) -> usize {
        let rack = node.rack.as_ref();
        let index = rack.and_then(|rack| self.names.binary_search(rack).ok());
        index.unwrap_or(0)
    }
}

fn uplink_of(nodes: &[&Node]) -> Option<Link> {
    let rates = nodes.iter().filter_map(|node| node.rack_uplink);
    let sent = nodes.iter().map(|node| node.busy.rack_sent);
    let received = nodes.iter().map(|node| node.busy.rack_received);
    Some(Link::carrying(
        rates.reduce(f64::min)?,
        sent.fold(0.0, f64::max),
        received.fold(0.0, f64::max),
    ))
}
