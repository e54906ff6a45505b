//! What a host offers to jobs, and its CPU's use. None of it is stored: daemons keep their windows.

use std::collections::BTreeMap;

use convoy_placement::{Formula, Rank, RunQueue, Window, check_resources};

use crate::Refusal;

/// The most samples in a window.
pub const MAX_SAMPLES: usize = 1_000;
const MAX_CORES: f64 = 100_000.0;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct HostLoad {
    pub name: String,
    /// Usable cores; a quota may make this a fraction.
    pub cores: f64,
    pub ghz: Option<f64>,
    /// The most workers that it runs at once, if there is a limit.
    pub slots: Option<u32>,
    /// Percent, oldest first.
    pub utilization: Vec<f32>,
    /// The same samples without the daemon's workers.
    pub background: Vec<f32>,
    /// The cores that the daemon's workers used during the last sample.
    pub workers: f64,
    /// MB, if that is known.
    pub memory: Option<f64>,
    pub resources: BTreeMap<String, f64>,
    pub run_queue: Option<RunQueue>,
}

impl HostLoad {
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if !(is_window(&self.utilization) && is_window(&self.background)) {
            return Err(Refusal::Invalid(format!(
                "a window is at most {MAX_SAMPLES} percentages"
            )));
        }
        let possible = 0.0..=MAX_CORES;
        if !(self.cores > 0.0 && possible.contains(&self.cores) && possible.contains(&self.workers))
        {
            return Err(Refusal::Invalid(format!(
                "cores must be above 0 and at most {MAX_CORES}"
            )));
        }
        let is_count = |threads: f64| threads >= 0.0 && threads.is_finite();
        if !self
            .run_queue
            .is_none_or(|queue| is_count(queue.now) && is_count(queue.mean))
        {
            return Err(Refusal::Invalid("a run queue is a count of threads".into()));
        }
        Ok(check_resources(self.memory, &self.resources, &"the host")?)
    }

    /// Its rank by all of its use, as `convoy rank` shows it.
    pub fn rank(&self, formula: Formula) -> Rank {
        self.window(&self.utilization).rank(formula)
    }

    /// Its use apart from all workers.
    pub(crate) fn background_window(&self) -> Window {
        self.window(&self.background)
    }

    /// Its rank for placing a job that reserves `own` cores here, beside `others` that other jobs
    /// reserve.
    ///
    /// Other jobs count as a steady load, so that jobs starting and ending never make a host
    /// erratic. That load is what they reserve or, if it is more, their part of what all workers
    /// use.
    pub(crate) fn rank_beside(&self, others: f64, own: f64) -> Rank {
        let used_by_others = if others > 0.0 {
            self.workers * others / (others + own)
        } else {
            0.0
        };
        let window = self.background_window().plus(others.max(used_by_others));
        window.rank(Formula::Scaled)
    }

    fn window(&self, samples: &[f32]) -> Window {
        Window {
            cores: self.cores,
            ghz: self.ghz,
            samples: samples.iter().copied().map(f64::from).collect(),
        }
    }
}

fn is_window(samples: &[f32]) -> bool {
    let is_percentage = |sample| (0.0..=100.0).contains(sample);
    samples.len() <= MAX_SAMPLES && samples.iter().all(is_percentage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_charged_for_other_jobs_but_not_for_itself() {
        let host = HostLoad {
            cores: 4.0,
            ghz: Some(1.0),
            utilization: vec![0.0, 75.0, 0.0, 75.0, 0.0, 75.0],
            background: vec![0.0; 6],
            workers: 3.0,
            ..Default::default()
        };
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
