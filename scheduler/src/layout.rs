//! Which ports a coflow's flows cross, and how many cross each.

use std::collections::BTreeMap;

use crate::{
    Route,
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
        Self { paths, counts: counts.into_iter().map(|(port, weight)| Load { port, weight }).collect() }
    }

    /// Removes a flow as [`Vec::swap_remove`] does, and returns its route.
    pub fn swap_remove(&mut self, flow: usize) -> Route {
        let path = self.paths.swap_remove(flow);
        for port in [path.up, path.down] {
            if let Ok(at) = self.counts.binary_search_by_key(&port, |load| load.port) {
                self.counts[at].weight -= 1.0;
                if self.counts[at].weight == 0.0 {
                    self.counts.remove(at);
                }
            }
        }
        Route { source: crate::HostId(path.up / 2), destination: crate::HostId(path.down / 2) }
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
        self.touched.drain(..).map(|port| Load { port, weight: std::mem::take(&mut sums[port as usize]) })
    }

    pub(crate) fn clear(&mut self) {
        self.drain().for_each(drop);
    }
}
