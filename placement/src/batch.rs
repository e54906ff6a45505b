//! Batches of independent tasks, which have no traffic to keep local and end with their slowest
//! task.

use std::{cmp::Reverse, iter, str::FromStr};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    Assignment, Error, Formula, Job, Node, Problem, Rank, Strategy, Window,
    check::{check_amount, parse_variant},
    layout::Layout,
    load::to_cores,
    packing::complete,
};

/// A task counts as running unhindered if this share of what it wants is idle.
const UNHINDERED_SHARE: f64 = 0.75;
/// A batch's task runs as fast as it can, so it wants this many cores however little it reserves.
const MIN_WANTED_CORES: f64 = 1.0;
/// A host counts as having this many cores at least, so that shares of them are finite.
const MIN_HOST_CORES: f64 = 1e-6;

/// A lull may end while a task runs, so a host in one counts as having this share of its mean run
/// queue. Lower uses more lulls, and has more tasks caught by a burst.
const BURST_RISK: f64 = 0.75;

/// How a batch picks its hosts.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Chooser {
    /// By the `scaled` rank.
    #[default]
    Scaled,
    /// By the `paper` rank.
    Paper,
    /// The host whose latest utilisation, with what is running there, is lowest.
    LeastUtilised,
    /// Any free core, as Spark's fair scheduler does.
    Random,
    /// The host where a task can expect to finish first, beside the threads that run there now.
    /// While no other job's task runs, it is `scaled`.
    Soonest,
}

impl Chooser {
    /// Every chooser.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The chooser whose scores count. A job that has the hosts to itself gains little from a lull,
    /// and is held up by the burst that ends one.
    fn scoring_on(self, hosts: &[BatchHost]) -> Self {
        let is_alone = hosts.iter().all(|host| host.running == 0.0);
        match self {
            Self::Soonest if is_alone => Self::Scaled,
            _ => self,
        }
    }
}

impl FromStr for Chooser {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_variant(&text.replace("utilized", "utilised"), "chooser")
    }
}

/// A host that can take a batch's tasks.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchHost {
    /// Its `capacity` is what is still free, and is never exceeded. Its `rank` and `erratic` are
    /// not read.
    pub node: Node,
    /// The cores that other jobs' tasks there want; see [`BatchHost::wanted`].
    pub running: f64,
    /// Its CPU use apart from those tasks.
    pub window: Window,
}

impl BatchHost {
    /// The cores wanted by `tasks` tasks of a batch that reserve `load` together.
    pub fn wanted(tasks: usize, load: f64) -> f64 {
        load.max(tasks as f64 * MIN_WANTED_CORES)
    }
}

/// The threads of other programs that are running on a host, or waiting to.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[doc(hidden)]
pub struct RunQueue {
    pub now: f64,
    /// Over the last seconds.
    pub mean: f64,
}

/// Places a job as independent tasks, whole or not at all. Only `random` uses the seed.
///
/// By rank, tasks fill the idle cores of the best steady host and then of the next, so that one
/// job's hosts are neighbours in rank. What already runs on a host lowers its rank for the next
/// job. With no such core left, a task goes where it gets the largest share of a rank, in which
/// entropy counts for less the more the cluster is overloaded.
pub fn place_batch(
    job: &Job,
    hosts: &[BatchHost],
    chooser: Chooser,
    seed: u64,
) -> Result<Assignment, Error> {
    place_batch_beside(job, hosts, &[], chooser, seed)
}

/// Like [`place_batch`], with the run queue of each host that has measured it.
#[doc(hidden)]
pub fn place_batch_beside(
    job: &Job,
    hosts: &[BatchHost],
    run_queues: &[Option<RunQueue>],
    chooser: Chooser,
    seed: u64,
) -> Result<Assignment, Error> {
    let nodes: Vec<Node> = hosts.iter().map(|host| host.node.clone()).collect();
    let problem = Problem::new(job, &nodes)?;
    problem.check_room()?;
    let scoring = chooser.scoring_on(hosts);
    let run_queues = run_queues.iter().copied().chain(iter::repeat(None));
    let mut candidates = hosts
        .iter()
        .zip(run_queues)
        .map(|(host, run_queue)| Candidate::new(host, run_queue, scoring))
        .collect::<Result<Vec<_>, _>>()?;

    let tasks = &problem.graph.tasks;
    let wanted: Vec<f64> = tasks
        .iter()
        .map(|task| BatchHost::wanted(1, to_cores(task.load)))
        .collect();
    let entropy_weight = entropy_weight(&candidates, &wanted);
    let mut heaviest_first: Vec<usize> = (0..tasks.len()).collect();
    heaviest_first.sort_by_key(|&task| Reverse(tasks[task].load));

    let mut layout = Layout::empty(&problem.graph, &problem.bins);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    for task in heaviest_first {
        let mut best: Option<(usize, Score)> = None;
        for (host, candidate) in candidates.iter().enumerate() {
            if !layout.fits(task, host) {
                continue;
            }
            let score = match scoring {
                Chooser::Scaled | Chooser::Paper => candidate.score(wanted[task], entropy_weight),
                Chooser::LeastUtilised => Score::plain(-candidate.utilization()),
                Chooser::Soonest => candidate.speed(wanted[task]),
                Chooser::Random => {
                    // The largest of these falls on each host in proportion to its free capacity.
                    let free = to_cores(layout.free(host).max(1));
                    Score::plain(rng.random::<f64>().ln() / free)
                }
            };
            if best.is_none_or(|(_, best_score)| score > best_score) {
                best = Some((host, score));
            }
        }
        if let Some((host, _)) = best {
            layout.put(task, host);
            candidates[host].wanted_by_job += wanted[task];
        }
    }
    let layout = complete(layout).ok_or_else(|| problem.no_fit(chooser))?;
    Ok(problem.assign_workers(&layout.bin_of, Strategy::RoundRobin))
}

/// How much entropy counts against a host: 1, or less if more cores are wanted than there are.
/// Under overload, shunning an erratic host only lengthens the wait on the others.
fn entropy_weight(candidates: &[Candidate], wanted_by_tasks: &[f64]) -> f64 {
    let cores: f64 = candidates.iter().map(Candidate::cores).sum();
    let wanted_already = candidates.iter().map(Candidate::wanted);
    let wanted: f64 = wanted_already.chain(wanted_by_tasks.iter().copied()).sum();
    (cores / wanted).min(1.0)
}

/// How well a host suits a task. Larger is better, and the fields count in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Score {
    is_unhindered: bool,
    value: f64,
    idle_cores: f64,
}

impl Score {
    fn plain(value: f64) -> Self {
        Self {
            is_unhindered: false,
            value,
            idle_cores: 0.0,
        }
    }
}

/// A host while a batch is being placed.
struct Candidate {
    rank: Rank,
    /// The cores that other jobs' tasks want.
    wanted_by_others: f64,
    /// The cores that this job's tasks want, of those put here so far.
    wanted_by_job: f64,
    /// Whether it is passed over while another host can run a task unhindered.
    is_avoided: bool,
    /// The utilisation to expect from other programs while a task runs.
    expected_utilization: f64,
    /// The threads of other programs that a task can expect to share the cores with.
    expected_threads: f64,
}

impl Candidate {
    fn new(host: &BatchHost, run_queue: Option<RunQueue>, chooser: Chooser) -> Result<Self, Error> {
        let name = &host.node.name;
        check_amount(host.running, format_args!("the load running on {name:?}"))?;
        let formula = match chooser {
            Chooser::Scaled => Formula::Scaled,
            _ => Formula::Paper,
        };
        let rank = host.window.rank(formula);
        let is_avoided = formula == Formula::Scaled && rank.erratic;
        // An erratic host's last sample says little about its next.
        let expected_utilization = if is_avoided {
            host.window.mean_utilization()
        } else {
            rank.utilization
        };
        // A thread that has less than a core to itself still fills the host.
        let threads_when_full = rank.cores.max(1.0);
        let RunQueue { now, mean } = run_queue.unwrap_or(RunQueue {
            now: rank.utilization * threads_when_full,
            mean: host.window.mean_utilization() * threads_when_full,
        });
        Ok(Self {
            rank,
            expected_threads: now.max(BURST_RISK * mean),
            wanted_by_others: host.running,
            wanted_by_job: 0.0,
            is_avoided,
            expected_utilization,
        })
    }

    fn cores(&self) -> f64 {
        self.rank.cores.max(MIN_HOST_CORES)
    }

    /// The cores that all jobs' tasks want.
    fn wanted(&self) -> f64 {
        self.wanted_by_others + self.wanted_by_job
    }

    /// The latest utilisation, with what jobs' tasks want on top.
    fn utilization(&self) -> f64 {
        self.rank.utilization + self.wanted() / self.cores()
    }

    /// The score by speed, for one more task that wants `wanted` cores. The kernel gives each thread
    /// an even share of the cores.
    fn speed(&self, wanted: f64) -> Score {
        let threads = self.expected_threads + self.wanted() + wanted;
        Score {
            is_unhindered: false,
            value: self.rank.ghz * (self.cores() / threads).min(1.0),
            idle_cores: self.cores() - threads,
        }
    }

    /// The score by rank, for one more task that wants `wanted` cores.
    fn score(&self, wanted: f64, entropy_weight: f64) -> Score {
        let rank = &self.rank;
        let cores = self.cores();
        let idle_cores = cores * (1.0 - rank.utilization) - self.wanted();
        let is_unhindered = !self.is_avoided && idle_cores >= wanted * UNHINDERED_SHARE;
        let value = if is_unhindered {
            rank.rank * (1.0 - self.wanted_by_others / cores)
        } else {
            let steadiness = 1.0 - entropy_weight * rank.entropy * rank.swing;
            let spare = cores * rank.ghz * (1.0 - self.expected_utilization) * steadiness;
            let sharers = cores.max(self.wanted() + wanted);
            spare / sharers
        };
        Score {
            is_unhindered,
            value,
            idle_cores,
        }
    }
}
