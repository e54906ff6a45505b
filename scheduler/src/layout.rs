//! Which ports a coflow's flows cross, and how many cross each.

use std::collections::BTreeMap;

use crate::{
    HostId, Route,
    fabric::{Path, Port},
};

/// The summed weight of a coflow's flows on one port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    pub port: Port,
    pub weight: f64,
}

/// A coflow's unfinished flows, indexed once so that allocations need not count them again.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub(crate) paths: Vec<Path>,
    /// Sorted by port.
    pub(crate) counts: Vec<Load>,
}

impl Layout {
    pub fn new(routes: impl IntoIterator<Item = Route>) -> Self {
        let paths: Vec<Path> = routes.into_iter().map(Path::from).collect();
        let mut counts = BTreeMap::new();
        for port in paths.iter().flat_map(|path| [path.up, path.down]) {
            *counts.entry(port).or_insert(0.0) += 1.0;
        }
        Self {
            paths,
            counts: counts
                .into_iter()
                .map(|(port, weight)| Load { port, weight })
                .collect(),
        }
    }

    pub fn route(&self, flow: usize) -> Route {
        let Path { up, down } = self.paths[flow];
        Route {
            source: HostId(up / 2),
            destination: HostId(down / 2),
        }
    }

    /// Removes flows, given in ascending order. The others keep their order.
    pub fn remove(&mut self, flows: &[usize]) {
        for port in flows
            .iter()
            .flat_map(|&flow| [self.paths[flow].up, self.paths[flow].down])
        {
            if let Ok(at) = self.counts.binary_search_by_key(&port, |load| load.port) {
                self.counts[at].weight -= 1.0;
            }
        }
        self.counts.retain(|load| load.weight > 0.0);
        Self::remove_from(&mut self.paths, flows);
    }

    /// Does to a list with an item per flow what [`remove`](Self::remove) does to a layout.
    pub fn remove_from<T: Copy>(items: &mut Vec<T>, flows: &[usize]) {
        for (gone, &flow) in flows.iter().enumerate() {
            let end = flows.get(gone + 1).copied().unwrap_or(items.len());
            items.copy_within(flow + 1..end, flow - gone);
        }
        items.truncate(items.len() - flows.len());
    }
}

/// Sums positive weights by port, at a cost that follows the flows and not the fabric.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    sums: Vec<f64>,
    touched: Vec<Port>,
}

impl Tally {
    pub(crate) fn cover(&mut self, ports: usize) {
        self.sums.resize(ports, 0.0);
    }

    pub(crate) fn add(&mut self, port: Port, weight: f64) {
        let sum = &mut self.sums[port as usize];
        if *sum == 0.0 {
            self.touched.push(port);
        }
        *sum += weight;
    }

    pub(crate) fn add_flow(&mut self, path: Path, weight: f64) {
        self.add(path.up, weight);
        self.add(path.down, weight);
    }

    pub(crate) fn get(&self, port: Port) -> f64 {
        self.sums[port as usize]
    }

    /// Yields the sums. The tally is empty once the iterator has been used up.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Load> {
        let sums = &mut self.sums;
        self.touched.drain(..).map(|port| Load {
            port,
            weight: std::mem::take(&mut sums[port as usize]),
        })
    }

    pub(crate) fn clear(&mut self) {
        self.drain().for_each(drop);
    }
}
