//! Which ports a coflow's flows cross, and how many cross each.

use std::collections::BTreeMap;

use crate::{Route, Topology, port::Path, tally::Load};

/// A coflow's unfinished flows, indexed once so that allocations need not count them again.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub(crate) paths: Vec<Path>,
    /// How many flows cross each port that has any, sorted by port.
    pub(crate) counts: Vec<Load>,
    topology: Topology,
}

impl Layout {
    /// Indexes one flow for each route. Flows are numbered in this order, from 0.
    pub fn new(routes: impl IntoIterator<Item = Route>) -> Self {
        Self::within(&Topology::default(), routes)
    }

    /// As [`new`](Self::new), for links that may have racks.
    #[doc(hidden)]
    pub fn within(topology: &Topology, routes: impl IntoIterator<Item = Route>) -> Self {
        let paths: Vec<Path> = routes.into_iter().map(Path::from).collect();
        let mut counts = BTreeMap::new();
        for &path in &paths {
            topology.for_ports(path, |port| *counts.entry(port).or_insert(0.0) += 1.0);
        }
        let counts = counts
            .into_iter()
            .map(|(port, weight)| Load { port, weight })
            .collect();
        Self {
            paths,
            counts,
            topology: topology.clone(),
        }
    }

    pub fn route(&self, flow: usize) -> Route {
        self.paths[flow].route()
    }

    /// Removes flows, given in ascending order. The others keep their order.
    pub fn remove(&mut self, flows: &[usize]) {
        for &flow in flows {
            self.topology.for_ports(self.paths[flow], |port| {
                if let Ok(at) = self.counts.binary_search_by_key(&port, |load| load.port) {
                    self.counts[at].weight -= 1.0;
                }
            });
        }
        self.counts.retain(|load| load.weight > 0.0);
        Self::remove_from(&mut self.paths, flows);
    }

    /// Does to a list with an item per flow what [`remove`](Self::remove) does to a layout.
    pub fn remove_from<T: Copy>(items: &mut Vec<T>, flows: &[usize]) {
        for (removed, &flow) in flows.iter().enumerate() {
            // The items up to the next removal move down, over all the gaps so far.
            let end = flows.get(removed + 1).copied().unwrap_or(items.len());
            items.copy_within(flow + 1..end, flow - removed);
        }
        items.truncate(items.len() - flows.len());
    }
}
