//! To learn a coflow's size early, `forecast` lets a few of its flows run ahead. These are its
//! pilots, whose lengths tell how long the other flows are.

use rustc_hash::FxHashSet;

use crate::{
    HostId, Route,
    port::{Path, PortId},
};

/// One coflow's pilots. No two share a port, so a heavy sender or receiver sways only one of them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pilots {
    /// The ports that have had a pilot.
    ports: FxHashSet<PortId>,
    unfinished: FxHashSet<Path>,
    /// Of those that have finished.
    routes: Vec<Route>,
    lengths: Vec<f64>,
}

impl Pilots {
    /// Makes a new flow a pilot if none of its ports has had one.
    pub(crate) fn flow_joined(&mut self, path: Path) {
        if !path.ports().iter().any(|port| self.ports.contains(port)) {
            self.ports.extend(path.ports());
            self.unfinished.insert(path);
        }
    }

    /// Of several flows on a pilot's path, the first to finish counts as the pilot.
    pub(crate) fn flow_finished(&mut self, path: Path, length: f64) {
        let was_pilot = self.unfinished.remove(&path);
        if was_pilot {
            self.routes.push(path.route());
            self.lengths.push(length);
        }
    }

    /// The lengths of the pilots that have finished, in bytes.
    pub(crate) fn lengths(&self) -> &[f64] {
        &self.lengths
    }

    pub(crate) fn finished(&self) -> impl Iterator<Item = (Route, f64)> {
        self.routes
            .iter()
            .copied()
            .zip(self.lengths.iter().copied())
    }
}

/// Picks out the pilots among a coflow's flows, without hashing every flow's path.
pub(crate) struct PilotFinder {
    /// By uplink, the downlink of the pilot that is being looked for there.
    wanted: Vec<PortId>,
}

impl PilotFinder {
    pub(crate) fn new(port_count: usize) -> Self {
        Self {
            wanted: vec![Self::no_pilot(); port_count],
        }
    }

    /// Appends to `found` the index of each unfinished pilot among `paths`.
    pub(crate) fn find(&mut self, pilots: &Pilots, paths: &[Path], found: &mut Vec<usize>) {
        if pilots.unfinished.is_empty() {
            return;
        }
        for pilot in &pilots.unfinished {
            self.set(pilot.uplink(), pilot.downlink());
        }
        let wanted = self.wanted.as_mut_slice();
        for (flow, path) in paths.iter().enumerate() {
            let downlink = &mut wanted[path.uplink().index()];
            if *downlink == path.downlink() {
                *downlink = Self::no_pilot();
                found.push(flow);
            }
        }
        for pilot in &pilots.unfinished {
            self.set(pilot.uplink(), Self::no_pilot());
        }
    }

    /// A pilot may be on a host that is not in the fabric now, and is then not looked for.
    fn set(&mut self, uplink: PortId, downlink: PortId) {
        if let Some(wanted) = self.wanted.get_mut(uplink.index()) {
            *wanted = downlink;
        }
    }

    /// An uplink, which matches no flow's downlink.
    fn no_pilot() -> PortId {
        PortId::uplink(HostId(0))
    }
}
