//! A sample of a coflow's flows, whose lengths tell how long the others are.

use rustc_hash::FxHashSet;

use crate::fabric::{Path, Port};

/// No two pilots share a port, so one heavy sender or receiver sways only one of them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pilots {
    ports: FxHashSet<Port>,
    unfinished: FxHashSet<Path>,
    lengths: Vec<f64>,
}

impl Pilots {
    /// Makes a new flow a pilot if neither of its ports has had one.
    pub(crate) fn consider(&mut self, path: Path) {
        if !self.ports.contains(&path.up) && !self.ports.contains(&path.down) {
            self.ports.extend([path.up, path.down]);
            self.unfinished.insert(path);
        }
    }

    /// Of several flows on a pilot's path, the first to finish counts.
    pub(crate) fn finished(&mut self, path: Path, length: f64) {
        if self.unfinished.remove(&path) {
            self.lengths.push(length);
        }
    }

    /// The lengths of the pilots that have finished, in bytes.
    pub(crate) fn lengths(&self) -> &[f64] {
        &self.lengths
    }

    /// Appends the places of the unfinished pilots among `paths`. `peers` is scratch space, indexed by port,
    /// that is all zeros before and after.
    pub(crate) fn find(&self, paths: &[Path], peers: &mut [Port], places: &mut Vec<usize>) {
        if self.unfinished.is_empty() {
            return;
        }
        let mark = |peers: &mut [Port], peer: fn(&Path) -> Port| {
            for pilot in &self.unfinished {
                peers
                    .get_mut(pilot.up as usize)
                    .into_iter()
                    .for_each(|slot| *slot = peer(pilot));
            }
        };
        mark(peers, |pilot| pilot.down);
        for (place, path) in paths.iter().enumerate() {
            if peers[path.up as usize] == path.down {
                peers[path.up as usize] = 0;
                places.push(place);
            }
        }
        mark(peers, |_| 0);
    }
}
