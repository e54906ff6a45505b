//! What workers report, and the bounded log that keeps it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Assignment, Error, Measurements, PairRate, error::check_amount};

/// Starts a line of a worker's standard output that holds a [`Report`] in JSON.
pub const REPORT_PREFIX: &str = "@convoy ";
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
        let seat = tasks.first().and_then(|task| assignment.get(task));
        let senders = report.rates.iter().map(|pair| (&pair.from, pair.rate));
        for (task, amount) in report
            .loads
            .iter()
            .map(|(task, &load)| (task, load))
            .chain(senders)
        {
            if seat.is_none() || assignment.get(task) != seat {
                return Err(Error::Invalid(format!(
                    "{task:?} is not one of this worker's tasks"
                )));
            }
            check_amount(amount, format_args!("a load or rate of {task:?}"))?;
        }
        match report
            .rates
            .iter()
            .find(|pair| !assignment.contains_key(&pair.to))
        {
            Some(pair) => Err(Error::Invalid(format!("the job has no task {:?}", pair.to))),
            None => Ok(report),
        }
    }
}

/// Whether every tuple has been processed and no more can appear, given each worker's counts in order of index.
///
/// The counts may be from different times. A worker could only resume on a tuple sent after its sender was
/// counted, and none can be the first to do so while every pair of workers agrees.
pub fn is_drained(workers: &[&Counts]) -> bool {
    workers.iter().enumerate().all(|(index, counts)| {
        let taken = |peer: usize| {
            workers
                .get(peer)
                .and_then(|peer| peer.taken.get(&index))
                .copied()
        };
        let sent = |peer: usize| {
            workers
                .get(peer)
                .and_then(|peer| peer.sent.get(&index))
                .copied()
        };
        counts.draining
            && counts
                .sent
                .iter()
                .all(|(&peer, &count)| taken(peer).unwrap_or(0) == count)
            && counts
                .taken
                .iter()
                .all(|(&peer, &count)| sent(peer).unwrap_or(0) == count)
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
        let entries = |log: &Self| {
            log.reports
                .iter()
                .map(|one| one.loads.len() + one.rates.len())
                .sum::<usize>()
        };
        while self.reports.len() > MAX_REPORTS
            || (self.reports.len() > 1 && entries(self) > MAX_ENTRIES)
        {
            self.reports.pop_front();
        }
    }

    /// Whether it holds no report.
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    /// Adds the mean of its reports to `measurements`. A pair that a report leaves out carried nothing.
    pub fn add_mean_to(&self, measurements: &mut Measurements) {
        let (mut loads, mut rates) = (BTreeMap::<_, (f64, f64)>::new(), BTreeMap::<_, f64>::new());
        for report in &self.reports {
            for (task, load) in &report.loads {
                let (sum, count) = loads.entry(task).or_default();
                (*sum, *count) = (*sum + load, *count + 1.0);
            }
            for PairRate { from, to, rate } in &report.rates {
                *rates.entry((from, to)).or_default() += rate / self.reports.len() as f64;
            }
        }
        measurements.loads.extend(
            loads
                .into_iter()
                .map(|(task, (sum, count))| (task.clone(), sum / count)),
        );
        let pair = |((from, to), rate): ((&String, &String), f64)| PairRate {
            from: from.clone(),
            to: to.clone(),
            rate,
        };
        measurements.rates.extend(rates.into_iter().map(pair));
    }

    /// Tuples a second that the task at `slot` has processed, over the whole log.
    pub fn tuple_rate(&self, slot: usize) -> Option<f64> {
        let (first, last) = (
            self.reports.front()?.counts.as_ref()?,
            self.reports.back()?.counts.as_ref()?,
        );
        let tuples = last
            .processed
            .get(slot)?
            .checked_sub(*first.processed.get(slot)?)?;
        (last.seconds > first.seconds).then(|| tuples as f64 / (last.seconds - first.seconds))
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
