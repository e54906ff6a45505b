//! The built-in workload.

use std::{path::Path, time::Duration};

use convoy_scheduler::{Bytes, Policy, Rate};
use convoy_simulator::{Fit, Trace, Workload};

use super::{Fresh, Replay, Venue};
use crate::{Error, Net};

const LINK: Rate = Rate::mbit(100.0);
const HOSTS: usize = 12;
/// A tenth of the default, as the links are a tenth of the gigabit that it was chosen for.
const FIRST_THRESHOLD: Bytes = Bytes(1_000_000);

/// A seeded workload of a few seconds that a small machine can carry, and a replay of it that needs
/// no root.
#[non_exhaustive]
pub struct Demo {
    pub trace: Trace,
    pub link: Rate,
    pub replay: Replay,
}

impl Demo {
    pub fn new(binary: &Path) -> Result<Self, Error> {
        let venue = Venue::Fresh(Fresh::new(binary, Net::Loopback, LINK));
        let mut replay = Replay::new(venue, &[Policy::Fair, Policy::Ostb, Policy::Forecast]);
        replay.settings.first_threshold = Some(FIRST_THRESHOLD.0);
        Ok(Self {
            trace: workload(LINK, Duration::from_secs(3))?,
            link: LINK,
            replay,
        })
    }
}

/// Coflows that arrive within `duration`, with as many bytes as all the links carry in that time.
pub(crate) fn workload(link: Rate, duration: Duration) -> Result<Trace, Error> {
    let workload = Workload {
        hosts: HOSTS,
        coflows: 60,
        seed: 1,
        ..Workload::default()
    };
    let fit = Fit {
        hosts: HOSTS,
        link,
        load: 1.0,
        duration,
    };
    let trace = workload.generate().map_err(Error::invalid)?;
    trace.fit(&fit).map_err(Error::invalid)
}

#[cfg(test)]
mod tests {
    use convoy_simulator::Simulation;

    use super::*;

    #[test]
    fn the_workload_is_short_and_tells_the_policies_apart() {
        let Demo { trace, replay, .. } = Demo::new(Path::new("convoy")).unwrap();
        let mut simulation = Simulation {
            link: Rate(LINK.0 * 0.92),
            ..Simulation::default()
        };
        simulation.settings.first_threshold = FIRST_THRESHOLD;
        let results = simulation.run(&trace, &replay.policies).unwrap();
        assert!(
            results
                .rows
                .iter()
                .all(|row| row.arrival_ms + row.cct_ms.unwrap() < 6000.0)
        );
        let means: Vec<_> = results
            .summaries()
            .iter()
            .map(|summary| summary.mean_ms.unwrap())
            .collect();
        assert!(
            means.windows(2).all(|pair| pair[0] > 1.2 * pair[1]),
            "{means:?}"
        );
    }
}
