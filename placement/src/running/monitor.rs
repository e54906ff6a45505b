//! What workers report, and the bounded log that keeps it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Assignment, Error, Measurements, PairRate, check::check_amount};

/// Starts a line of a worker's standard output that holds a [`Report`] in JSON.
pub const REPORT_PREFIX: &str = "@convoy ";
/// Five seconds of the built-in worker's reports.
const MAX_REPORTS: usize = 20;
/// Loads and rates in one log, past which it keeps only the latest report.
const MAX_ENTRIES: usize = 20_000;

/// What all of one worker's tasks have done since its last report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// Cores, by task name.
    pub loads: BTreeMap<String, f64>,
    /// What its tasks sent.
    pub rates: Vec<PairRate>,
    /// Only the built-in worker counts.
    pub counts: Option<Counts>,
}

/// Tuples since a worker started, all read at one instant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Since its tasks started.
    pub seconds: f64,
    /// Its sources have stopped for good.
    pub draining: bool,
    /// Processed by each of its tasks, in order.
    pub processed: Vec<u64>,
    /// Sent to each worker, itself included, by index.
    pub sent: BTreeMap<usize, u64>,
    /// Processed, of those from each worker.
    pub taken: BTreeMap<usize, u64>,
}

impl Report {
    /// Reads the report of the worker that runs `tasks`.
    pub fn parse(json: &str, tasks: &[String], assignment: &Assignment) -> Result<Self, Error> {
        let report: Self = serde_json::from_str(json).map_err(Error::invalid)?;
        report.check(tasks, assignment)?;
        Ok(report)
    }

    pub(super) fn check(&self, tasks: &[String], assignment: &Assignment) -> Result<(), Error> {
        let own_seat = tasks.first().and_then(|task| assignment.get(task));
        let check = |task: &String, amount: f64| {
            if own_seat.is_none() || assignment.get(task) != own_seat {
                return Err(Error::Invalid(format!(
                    "{task:?} is not one of this worker's tasks"
                )));
            }
            check_amount(amount, format_args!("a load or rate of {task:?}"))
        };
        for (task, &load) in &self.loads {
            check(task, load)?;
        }
        for pair in &self.rates {
            check(&pair.from, pair.rate)?;
        }
        for pair in &self.rates {
            if !assignment.contains_key(&pair.to) {
                return Err(Error::Invalid(format!("the job has no task {:?}", pair.to)));
            }
        }
        Ok(())
    }

    /// How many loads and rates it holds.
    fn entries(&self) -> usize {
        self.loads.len() + self.rates.len()
    }
}

/// Whether every tuple has been processed and no more can appear, given each worker's counts in
/// order of index.
///
/// The counts may be from different times. A worker could only resume on a tuple sent after its
/// sender was counted, and none can be the first to do so while every pair of workers agrees.
pub fn is_drained(workers: &[&Counts]) -> bool {
    let agree = |sender: usize, receiver: usize| {
        let sent = workers
            .get(sender)
            .and_then(|counts| counts.sent.get(&receiver));
        let taken = workers
            .get(receiver)
            .and_then(|counts| counts.taken.get(&sender));
        sent.unwrap_or(&0) == taken.unwrap_or(&0)
    };
    workers.iter().enumerate().all(|(worker, counts)| {
        counts.draining
            && counts.sent.keys().all(|&receiver| agree(worker, receiver))
            && counts.taken.keys().all(|&sender| agree(sender, worker))
    })
}

/// One worker's latest reports.
#[derive(Debug, Clone, Default)]
pub struct MonitoringLog {
    reports: VecDeque<Report>,
}

impl MonitoringLog {
    /// Adds a report, and drops the oldest past the bounds.
    pub fn push(&mut self, report: Report) {
        self.reports.push_back(report);
        while self.is_over_bounds() {
            self.reports.pop_front();
        }
    }

    fn is_over_bounds(&self) -> bool {
        let entries: usize = self.reports.iter().map(Report::entries).sum();
        self.reports.len() > MAX_REPORTS || (self.reports.len() > 1 && entries > MAX_ENTRIES)
    }

    /// Whether it holds no report.
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    /// Adds the mean of its reports to `measurements`.
    pub fn add_mean_to(&self, measurements: &mut Measurements) {
        measurements.loads.extend(self.mean_loads());
        measurements.rates.extend(self.mean_rates());
    }

    /// Each task's mean load, over the reports that have it.
    fn mean_loads(&self) -> impl Iterator<Item = (String, f64)> {
        #[derive(Default)]
        struct Sum {
            load: f64,
            reports: f64,
        }
        let mut sums = BTreeMap::<&String, Sum>::new();
        for (task, load) in self.reports.iter().flat_map(|report| &report.loads) {
            let sum = sums.entry(task).or_default();
            sum.load += load;
            sum.reports += 1.0;
        }
        sums.into_iter()
            .map(|(task, sum)| (task.clone(), sum.load / sum.reports))
    }

    /// Each pair's mean rate, over all reports. A pair that a report leaves out carried nothing.
    fn mean_rates(&self) -> impl Iterator<Item = PairRate> {
        let mut means = BTreeMap::<(&String, &String), f64>::new();
        for pair in self.reports.iter().flat_map(|report| &report.rates) {
            let mean = means.entry((&pair.from, &pair.to)).or_default();
            *mean += pair.rate / self.reports.len() as f64;
        }
        means.into_iter().map(|((from, to), rate)| PairRate {
            from: from.clone(),
            to: to.clone(),
            rate,
        })
    }

    /// Tuples a second that the task at `slot` has processed, over the whole log.
    pub fn tuple_rate(&self, slot: usize) -> Option<f64> {
        let first = self.reports.front()?.counts.as_ref()?;
        let last = self.reports.back()?.counts.as_ref()?;
        let before = *first.processed.get(slot)?;
        let tuples = last.processed.get(slot)?.checked_sub(before)?;
        let seconds = last.seconds - first.seconds;
        (seconds > 0.0).then(|| tuples as f64 / seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_forgets_old_reports() {
        let mut log = MonitoringLog::default();
        for load in 0..100 {
            log.push(Report {
                loads: [("a:0".into(), f64::from(load))].into(),
                ..Report::default()
            });
        }
        let mut mean = Measurements::default();
        log.add_mean_to(&mut mean);
        assert_eq!(mean.loads["a:0"], 89.5);
    }

    #[test]
    fn equal_totals_are_not_enough_to_be_drained() {
        let counts = |peer, sent, taken| Counts {
            draining: true,
            sent: [(peer, sent)].into(),
            taken: [(peer, taken)].into(),
            ..Counts::default()
        };
        assert!(is_drained(&[&counts(1, 5, 3), &counts(0, 3, 5)]));
        assert!(!is_drained(&[&counts(1, 5, 4), &counts(0, 3, 4)]));
        assert!(!is_drained(&[
            &counts(1, 5, 3),
            &Counts {
                draining: false,
                ..counts(0, 3, 5)
            }
        ]));
    }
}
