//! Batches of independent tasks, which have no traffic to keep local and end with their slowest task.

use std::{fmt, str::FromStr};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};

use crate::{
    Assignment, Error, Formula, Job, Node, Problem, Rank, Strategy, Window,
    error::{check_amount, choose},
    graph::to_cores,
    layout::Layout,
    rank::mean,
    search::complete,
};

/// A task counts as running unhindered if this share of what it wants is idle.
const UNHINDERED: f64 = 0.75;
/// A batch's task runs as fast as it can, so it wants this many cores however little it reserves.
const LEAST_WANTED: f64 = 1.0;

/// How a batch picks its hosts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
}

impl Chooser {
    /// Every chooser.
    pub const ALL: &[Self] = &[Self::Scaled, Self::Paper, Self::LeastUtilised, Self::Random];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scaled => "scaled",
            Self::Paper => "paper",
            Self::LeastUtilised => "least-utilised",
            Self::Random => "random",
        }
    }
}

impl fmt::Display for Chooser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Chooser {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let names: Vec<_> = Self::ALL.iter().map(|&one| (one.name(), one)).collect();
        choose(&text.replace("utilized", "utilised"), &names, "chooser")
    }
}

/// A host that can take a batch's tasks.
#[derive(Debug, Clone, PartialEq)]
pub struct BatchHost {
    /// Its `capacity` is what is still free, and is never exceeded. Its `rank` and `erratic` are not read.
    pub node: Node,
    /// The cores that other jobs' tasks there want; see [`BatchHost::wanted`].
    pub running: f64,
    /// Its CPU use apart from those tasks.
    pub window: Window,
}

impl BatchHost {
    /// The cores wanted by `tasks` tasks of a batch that reserve `load` together.
    pub fn wanted(tasks: usize, load: f64) -> f64 {
        load.max(tasks as f64 * LEAST_WANTED)
    }
}

/// Places a job as independent tasks, whole or not at all. Only `random` uses the seed.
///
/// By rank, tasks fill the idle cores of the best steady host and then of the next, so that one job's
/// hosts are neighbours in rank. What already runs on a host lowers its rank for the next job. With no
/// such core left, a task goes where it gets the largest share of a rank, in which entropy counts for less
/// the more the cluster is overloaded.
pub fn place_batch(
    job: &Job,
    hosts: &[BatchHost],
    chooser: Chooser,
    seed: u64,
) -> Result<Assignment, Error> {
    let nodes: Vec<Node> = hosts.iter().map(|host| host.node.clone()).collect();
    let problem = Problem::new(job, &nodes)?;
    problem.check_room()?;
    let mut offers = hosts
        .iter()
        .map(|host| Offer::new(host, chooser))
        .collect::<Result<Vec<_>, _>>()?;
    let tasks = &problem.graph.tasks;
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    order.sort_by_key(|&task| std::cmp::Reverse(tasks[task].load));
    let mut layout = Layout::empty(&problem.graph, &problem.bins);
    let mut dice = Xoshiro256PlusPlus::seed_from_u64(seed);
    let wants = |task: usize| BatchHost::wanted(1, to_cores(tasks[task].load));
    let demand = offers
        .iter()
        .map(Offer::busy)
        .chain((0..tasks.len()).map(wants))
        .sum::<f64>();
    // Under overload, shunning an erratic host only lengthens the wait on the others.
    let caution = (offers.iter().map(Offer::cores).sum::<f64>() / demand).min(1.0);
    for task in order {
        let mut best = None;
        for host in (0..hosts.len()).filter(|&host| layout.fits(task, host)) {
            let offer = &offers[host];
            let score = match chooser {
                Chooser::Scaled | Chooser::Paper => offer.by_rank(wants(task), caution),
                Chooser::LeastUtilised => (
                    false,
                    -(offer.rank.utilization + offer.busy() / offer.cores()),
                    0.0,
                ),
                // The largest of these keys falls on each host in proportion to its free capacity.
                Chooser::Random => (
                    false,
                    dice.random::<f64>().ln() / to_cores(layout.free(host).max(1)),
                    0.0,
                ),
            };
            if best.is_none_or(|(_, best)| score > best) {
                best = Some((host, score));
            }
        }
        if let Some((host, _)) = best {
            layout.put(task, host);
            offers[host].own += wants(task);
        }
    }
    let layout = complete(layout).ok_or_else(|| Error::no_gaps(chooser))?;
    Ok(problem.assignment(&layout.bin_of, Strategy::RoundRobin))
}

struct Offer {
    rank: Rank,
    running: f64,
    /// What the tasks of this job that are here so far want.
    own: f64,
    avoided: bool,
    /// The utilisation to expect while a task runs.
    expected: f64,
}

impl Offer {
    fn new(host: &BatchHost, chooser: Chooser) -> Result<Self, Error> {
        check_amount(
            host.running,
            format_args!("the load running on {:?}", host.node.name),
        )?;
        let scaled = chooser == Chooser::Scaled;
        let rank = host.window.rank(if scaled {
            Formula::Scaled
        } else {
            Formula::Paper
        });
        let avoided = scaled && rank.erratic;
        // An erratic host's last sample says little about its next.
        let expected = if avoided {
            mean(&host.window.shares())
        } else {
            rank.utilization
        };
        Ok(Self {
            rank,
            running: host.running,
            own: 0.0,
            avoided,
            expected,
        })
    }

    fn cores(&self) -> f64 {
        self.rank.cores.max(1e-6)
    }

    fn busy(&self) -> f64 {
        self.running + self.own
    }

    /// Larger is better: whether the task runs unhindered, the rank it gets, and a tie-break.
    fn by_rank(&self, wants: f64, caution: f64) -> (bool, f64, f64) {
        let (cores, rank) = (self.cores(), &self.rank);
        let idle = cores * (1.0 - rank.utilization) - self.busy();
        if !self.avoided && idle >= wants * UNHINDERED {
            return (true, rank.rank * (1.0 - self.running / cores), idle);
        }
        let spare =
            cores * rank.ghz * (1.0 - self.expected) * (1.0 - caution * rank.entropy * rank.swing);
        (false, spare / cores.max(self.busy() + wants), idle)
    }
}
