//! Each host's CPU, as its daemon last reported it. None of it is stored: daemons keep their windows.

mod service;

use std::{collections::BTreeMap, sync::Arc};

use convoy_control::HostState;
use convoy_placement::{Formula, Rank, Window};
use convoy_proto::v1;
use parking_lot::Mutex;

use crate::engine::Engine;

/// Clones share one registry.
#[derive(Clone)]
pub(crate) struct Loads {
    engine: Arc<Engine>,
    hosts: Arc<Mutex<BTreeMap<String, HostLoad>>>,
}

/// One report, which is cheap to clone.
#[derive(Debug, Clone)]
pub(crate) struct HostLoad(Arc<v1::HostLoad>);

impl Loads {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            hosts: Arc::default(),
        }
    }

    /// The hosts that are up, in order of name.
    pub(crate) fn live(&self) -> Vec<HostLoad> {
        let mut hosts: Vec<HostLoad> = self.hosts.lock().values().cloned().collect();
        self.engine
            .read(|cluster| hosts.retain(|host| cluster.host_state(host.name()) == HostState::Up));
        hosts
    }
}

impl HostLoad {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn cores(&self) -> f64 {
        self.0.cores
    }

    /// By all of its use, as `convoy rank` shows it.
    pub(crate) fn rank(&self, formula: Formula) -> Rank {
        self.window(&self.0.utilization).rank(formula)
    }

    /// The most workers that it runs at once, if there is a limit.
    pub(crate) fn slots(&self) -> Option<usize> {
        self.0.slots.map(|slots| slots as usize)
    }

    /// Its use apart from all workers, which is the window of a `BatchHost`.
    pub(crate) fn background(&self) -> Window {
        self.window(&self.0.background)
    }

    /// The rank for placing a job that reserves `own` cores here, beside `others` reserved by other jobs.
    ///
    /// Other jobs count as a steady load, so that jobs starting and ending never make a host erratic. That load
    /// is what they reserve or, if it is more, their part of what all workers use.
    pub(crate) fn rank_beside(&self, others: f64, own: f64) -> Rank {
        let part = if others > 0.0 {
            self.0.workers * others / (others + own)
        } else {
            0.0
        };
        self.background()
            .plus(others.max(part))
            .rank(Formula::Scaled)
    }

    fn window(&self, samples: &[f32]) -> Window {
        let samples = samples.iter().copied().map(f64::from).collect();
        Window {
            cores: self.cores(),
            ghz: self.0.ghz,
            samples,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_charged_for_other_jobs_but_not_for_itself() {
        let host = HostLoad(Arc::new(v1::HostLoad {
            cores: 4.0,
            ghz: Some(1.0),
            utilization: vec![0.0, 75.0, 0.0, 75.0, 0.0, 75.0],
            background: vec![0.0; 6],
            workers: 3.0,
            ..Default::default()
        }));
        assert!(host.rank(Formula::Scaled).erratic);
        for (others, own, expected) in [
            (0.0, 0.1, 4.0),
            (0.0, 0.0, 4.0),
            (1.0, 0.0, 1.0),
            (0.5, 1.0, 3.0),
            (2.0, 2.0, 2.0),
        ] {
            let rank = host.rank_beside(others, own);
            assert_eq!(
                (rank.rank, rank.erratic),
                (expected, false),
                "{own} beside {others}"
            );
        }
    }
}
