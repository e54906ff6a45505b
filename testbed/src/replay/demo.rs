//! The built-in workload.

use std::{path::Path, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Fit, Trace, Workload};

use super::{Fresh, Replay, Venue};
use crate::{Error, Net};

const LINK: Rate = Rate::mbit(250.0);

/// A seeded workload of a few seconds that a small machine can carry, and a replay of it that needs no root.
#[non_exhaustive]
pub struct Demo {
    pub trace: Trace,
    pub link: Rate,
    pub replay: Replay,
}

impl Demo {
    pub fn new(binary: &Path) -> Result<Self, Error> {
        let venue = Venue::Fresh(Fresh::new(binary, Net::Loopback, LINK));
        let replay = Replay::new(venue, &[Policy::Fair, Policy::Ostb, Policy::Forecast]);
        Ok(Self { trace: workload(8, 60, 1, 1.8, 2000)?, link: LINK, replay })
    }
}

fn workload(hosts: usize, coflows: usize, seed: u64, load: f64, ms: u64) -> Result<Trace, Error> {
    let fit = Fit { hosts, link: LINK, load, duration: Duration::from_millis(ms) };
    Workload { coflows, seed, ..Workload::default() }
        .generate()
        .and_then(|trace| trace.fit(&fit))
        .map_err(Error::invalid)
}
