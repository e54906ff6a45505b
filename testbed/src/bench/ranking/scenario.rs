//! The experiment of the entropy paper (its Tables IV and V), shrunk to fit two cores.

use std::{ops::RangeInclusive, time::Duration};

/// Names and quotas: the paper's 8 × 3, 8 × 2.8 and 4 × 1.8 GHz, over 40.
pub(super) const HOSTS: [(&str, f64); 3] = [("large", 0.6), ("medium", 0.56), ("small", 0.18)];
/// The host that would otherwise be the best.
pub(super) const NOISY_HOST: usize = 0;
pub(super) const SAMPLE_INTERVAL: &str = "500ms";
pub(super) const WARM_UP: Duration = Duration::from_secs(5);

/// Bursts and lulls take turns, each of a length drawn from this.
pub(super) const PHASE_MS: RangeInclusive<u64> = 300..=1500;
/// A burst runs up to one busy process for each core of the paper's node.
pub(super) const BURST: RangeInclusive<usize> = 1..=8;

pub(super) const TASKS: usize = 2;
/// Millions of terms in each task, which take some 40 ms of CPU.
pub(super) const WORK: f64 = 25.0;
/// What a task reserves. Ten queries then hold about half of the cluster, which leaves a choice.
pub(super) const TASK_LOAD: f64 = 0.03;
/// A slower query counts as failed.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);

/// Clients that each send a query as soon as their last is answered. The paper's figures are for
/// 10.
pub(super) const CONCURRENCY: [usize; 3] = [1, 3, 10];
/// The first is the baseline.
pub(super) const CHOOSERS: [&str; 5] = ["random", "least-utilised", "paper", "scaled", "soonest"];
/// How long queries are started for in each trial.
pub(super) const TRIAL: Duration = Duration::from_secs(20);

/// Queries also arrive at random, whether or not others have been answered, at these percentages of
/// what the most clients get through under noise.
pub(super) const LOADS: [u32; 3] = [30, 60, 80];
pub(super) const CHOOSERS_FOR_ARRIVALS: [&str; 4] =
    ["random", "least-utilised", "scaled", "soonest"];

/// The paper's margins over random, as ratios.
pub(super) const MEAN: f64 = 0.77;
pub(super) const DEVIATION: f64 = 0.65;
pub(super) const THROUGHPUT: f64 = 1.3;
