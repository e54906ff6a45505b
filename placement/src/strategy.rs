//! The strategies, and the nodes that each may use.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Assignment, Error, Problem, Seat,
    error::{choose, rounded},
    graph::{Graph, Load, to_cores},
    layout::{Bin, Layout, NOWHERE},
    online::{online, round_robin},
    search::{complete, effort, even_links, least_cut},
    t3::t3,
    workers,
};

/// A way to place a job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// T3, then a search for the least cut. Never worse than T3.
    #[default]
    Refine,
    /// A search for the least use of the busiest link, and then the least cut.
    Balanced,
    /// Fills one node after another with the operators that talk most.
    T3,
    /// Takes task pairs by falling traffic.
    Online,
    /// Deals tasks to nodes in turn.
    RoundRobin,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: &[Self] = &[
        Self::Refine,
        Self::Balanced,
        Self::T3,
        Self::Online,
        Self::RoundRobin,
    ];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Refine => "refine",
            Self::Balanced => "balanced",
            Self::T3 => "t3",
            Self::Online => "online",
            Self::RoundRobin => "round-robin",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(
            text,
            &Self::ALL
                .iter()
                .map(|&one| (one.name(), one))
                .collect::<Vec<_>>(),
            "strategy",
        )
    }
}

impl Problem {
    /// Gives every task a node and a worker. The same problem always gets the same answer.
    ///
    /// This can take seconds for thousands of tasks, so keep it off threads that must stay responsive.
    pub fn place(&self, strategy: Strategy) -> Result<Assignment, Error> {
        Ok(self.assignment(&self.nodes_for(strategy)?, strategy))
    }

    /// Level 1: each task's node.
    pub(crate) fn nodes_for(&self, strategy: Strategy) -> Result<Vec<usize>, Error> {
        self.check_room()?;
        let found = match strategy {
            Strategy::RoundRobin => Some(round_robin(&self.graph, &self.bins).bin_of),
            Strategy::Online => {
                complete(online(&self.graph, &self.bins)).map(|layout| layout.bin_of)
            }
            _ => self.on_preferred_nodes(strategy),
        };
        found
            .filter(|node_of| !node_of.contains(&NOWHERE))
            .ok_or_else(|| Error::no_gaps(strategy))
    }

    pub(crate) fn check_room(&self) -> Result<(), Error> {
        let tasks = &self.graph.tasks;
        let usable = || {
            self.nodes
                .iter()
                .zip(&self.bins)
                .filter(|(_, bin)| bin.max_tasks > 0)
        };
        let Some((largest, bin)) = usable().max_by_key(|(_, bin)| bin.capacity) else {
            return Err(Error::NoRoom(
                "there is no node with a free slot to place the job on".into(),
            ));
        };
        let load = tasks.iter().map(|task| task.load).sum();
        let slots = usable().fold(0, |sum: usize, (_, bin)| sum.saturating_add(bin.max_tasks));
        let fault = if let Some(task) = tasks.iter().position(|task| task.load > bin.capacity) {
            let (name, need) = (&self.task_names[task], rounded(to_cores(tasks[task].load)));
            let free = rounded(largest.capacity);
            format!(
                "task {name:?} needs {need} cores, but the most that is free is {free}, on {:?}",
                largest.name
            )
        } else if load > usable().map(|(_, bin)| bin.capacity).sum() {
            let free = rounded(usable().map(|(node, _)| node.capacity).sum());
            format!(
                "the job needs {} cores, but only {free} are free",
                rounded(to_cores(load))
            )
        } else if tasks.len() > slots {
            format!(
                "the job has {} tasks, but the nodes' slots hold {slots}; raise tasks_per_worker",
                tasks.len()
            )
        } else {
            return Ok(());
        };
        Err(Error::NoRoom(fault))
    }

    /// Uses the steady nodes, and erratic ones in rank order only as they are needed.
    fn on_preferred_nodes(&self, strategy: Strategy) -> Option<Vec<usize>> {
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by(|&a, &b| {
            let (a, b) = (&self.nodes[a], &self.nodes[b]);
            let by_rank = b.rank.unwrap_or(-1.0).total_cmp(&a.rank.unwrap_or(-1.0));
            a.erratic
                .cmp(&b.erratic)
                .then(by_rank)
                .then(b.capacity.total_cmp(&a.capacity))
        });
        let bins: Vec<Bin> = order.iter().map(|&node| self.bins[node]).collect();
        let steady = self.nodes.iter().filter(|node| !node.erratic).count();
        let (mut count, mut more) = (steady.max(fewest_bins(&self.graph, &bins)), 1);
        let start = loop {
            match complete(t3(&self.graph, &bins[..count])) {
                Some(layout) => break layout,
                None if count == bins.len() => return None,
                None => (count, more) = (bins.len().min(count + more), more * 2),
            }
        };
        let work = effort(self.graph.tasks.len());
        let mut layout = match strategy {
            Strategy::Refine => least_cut(start, work),
            Strategy::Balanced => even_links(
                self.least_busy(least_cut(start, work / 2), &order),
                work / 2,
            ),
            _ => start,
        };
        if strategy != Strategy::T3 && self.nodes.iter().any(|node| node.rank.is_some()) {
            layout = promote(&layout, strategy == Strategy::Balanced);
        }
        Some(layout.bin_of.iter().map(|&bin| order[bin]).collect())
    }

    /// Whichever of `refined` and the greedy strategies' layouts on the same bins loads its links least.
    fn least_busy<'a>(&self, refined: Layout<'a>, order: &[usize]) -> Layout<'a> {
        let mut bin_of_node = vec![NOWHERE; order.len()];
        (0..refined.bins.len()).for_each(|bin| bin_of_node[order[bin]] = bin);
        let baselines = [Strategy::T3, Strategy::Online, Strategy::RoundRobin];
        let baselines = baselines
            .into_iter()
            .filter_map(|strategy| self.nodes_for(strategy).ok());
        baselines.fold(refined, |best, node_of| {
            let bin_of: Vec<usize> = node_of.iter().map(|&node| bin_of_node[node]).collect();
            let layout = Layout::new(best.graph, best.bins, &bin_of);
            if !bin_of.contains(&NOWHERE) && layout.busiest_link() < best.busiest_link() {
                layout
            } else {
                best
            }
        })
    }

    /// Level 2, and names for the result.
    pub(crate) fn assignment(&self, node_of: &[usize], strategy: Strategy) -> Assignment {
        let mut members = vec![Vec::new(); self.nodes.len()];
        node_of
            .iter()
            .enumerate()
            .for_each(|(task, &node)| members[node].push(task));
        let work_per_task = effort(node_of.len()) / node_of.len() / 5;
        let mut assignment = Assignment::new();
        for (node, members) in self.nodes.iter().zip(&members) {
            let work = work_per_task * members.len();
            let workers =
                workers::split(&self.graph, members, self.tasks_per_worker, strategy, work);
            for (&task, worker) in members.iter().zip(workers) {
                assignment.insert(
                    self.task_names[task].clone(),
                    Seat {
                        node: node.name.clone(),
                        worker,
                    },
                );
            }
        }
        assignment
    }
}

/// How many of the first bins it takes to have enough capacity and slots in all.
fn fewest_bins(graph: &Graph, bins: &[Bin]) -> usize {
    let (mut load, mut tasks) = (
        graph.tasks.iter().map(|task| task.load).sum::<Load>(),
        graph.tasks.len(),
    );
    let enough = bins.iter().position(|bin| {
        load -= bin.capacity;
        tasks = tasks.saturating_sub(bin.max_tasks);
        load <= 0 && tasks == 0
    });
    enough.map_or(bins.len(), |last| last + 1)
}

/// Swaps whole bins' tasks so that earlier bins hold more, which leaves the cut as it is.
fn promote<'a>(layout: &Layout<'a>, keep_links: bool) -> Layout<'a> {
    let ceiling = if keep_links {
        layout.busiest_link()
    } else {
        f64::INFINITY
    };
    let suits = |content: usize, bin: usize| {
        let (totals, bin) = (&layout.totals[content], &layout.bins[bin]);
        bin.holds(totals.load, totals.tasks) && totals.link_use(bin) <= ceiling
    };
    let size = |content: usize| (layout.totals[content].load, layout.totals[content].tasks);
    let mut contents: Vec<usize> = (0..layout.bins.len()).collect();
    let mut bin_of = layout.bin_of.clone();
    for bin in 0..contents.len() {
        for later in bin + 1..contents.len() {
            let (here, there) = (contents[bin], contents[later]);
            if size(there) > size(here) && suits(there, bin) && suits(here, later) {
                contents.swap(bin, later);
            }
        }
        layout.members[contents[bin]]
            .iter()
            .for_each(|&task| bin_of[task] = bin);
    }
    Layout::new(layout.graph, layout.bins, &bin_of)
}
