//! Level 1: gives each task a node.

use std::cmp::Ordering;

use super::{online::online, regions::regional_layouts, round_robin::round_robin, t3::t3};
use crate::{
    Error, Node, Problem, Strategy,
    graph::Graph,
    layout::{Bin, Layout, NOWHERE},
    packing::complete,
    search,
};

impl Problem {
    /// Each task's node.
    pub(crate) fn assign_nodes(&self, strategy: Strategy) -> Result<Vec<usize>, Error> {
        self.check_room()?;
        let node_of = match strategy {
            Strategy::RoundRobin => {
                let layout = round_robin(&self.graph, &self.bins);
                // The tasks before it may have taken the only place that a task has.
                let layout = match layout.rules {
                    Some(_) => complete(layout),
                    None => Some(layout).filter(Layout::is_complete),
                };
                layout.map(|layout| layout.bin_of)
            }
            Strategy::Online => {
                let layout = complete(online(&self.graph, &self.bins));
                layout.map(|layout| layout.bin_of)
            }
            Strategy::T3 | Strategy::Refine | Strategy::Balanced => {
                self.assign_preferred_nodes(strategy)
            }
        };
        node_of.ok_or_else(|| self.no_fit(strategy))
    }

    /// Runs T3 and then the strategy's search, on bins in order of preference. It uses erratic
    /// nodes only as they are needed, and so does `refine` those whose links are nearly full.
    fn assign_preferred_nodes(&self, strategy: Strategy) -> Option<Vec<usize>> {
        let is_avoided = |&node: &usize| {
            let is_full = strategy == Strategy::Refine && self.bins[node].link.is_nearly_full();
            self.nodes[node].erratic || is_full
        };
        let mut node_of_bin: Vec<usize> = (0..self.nodes.len()).collect();
        node_of_bin.sort_by(|&a, &b| by_preference(&self.nodes[a], &self.nodes[b]));
        node_of_bin.sort_by_key(is_avoided);
        let bins: Vec<Bin> = node_of_bin.iter().map(|&node| self.bins[node]).collect();
        let welcome = node_of_bin.partition_point(|node| !is_avoided(node));
        let start = t3_on_first_bins(&self.graph, &bins, welcome)?;

        let work = search::work_for(self.graph.tasks.len());
        let has_ranks = self.nodes.iter().any(|node| node.rank.is_some());
        let layout = match strategy {
            Strategy::Refine => {
                let mut refined = search::least_cut(start, work);
                if has_ranks {
                    refined = favour_first_bins(refined, f64::INFINITY);
                }
                if self.has_uneven_links() {
                    refined = search::ease_links(refined.with_racks(&self.racks.bins), work / 4);
                }
                refined
            }
            Strategy::Balanced => {
                let refined = search::least_cut(start, work / 2).with_racks(&self.racks.bins);
                let even = search::even_links(self.least_busy(refined, &node_of_bin), work / 2);
                if has_ranks {
                    let busiest_link = even.busiest_link();
                    favour_first_bins(even, busiest_link)
                } else {
                    even
                }
            }
            _ => start,
        };
        Some(layout.bin_of.iter().map(|&bin| node_of_bin[bin]).collect())
    }

    /// Of `refined` and the greedy strategies' layouts that keep to its bins, the one whose busiest
    /// link is least busy. A search from there is never worse than any of them.
    fn least_busy<'a>(&self, refined: Layout<'a>, node_of_bin: &[usize]) -> Layout<'a> {
        let mut bin_of_node = vec![NOWHERE; self.nodes.len()];
        for (bin, &node) in node_of_bin[..refined.bins.len()].iter().enumerate() {
            bin_of_node[node] = bin;
        }
        let mut best = refined;
        for strategy in [Strategy::T3, Strategy::Online, Strategy::RoundRobin] {
            let Ok(node_of) = self.assign_nodes(strategy) else {
                continue;
            };
            let bin_of: Vec<usize> = node_of.iter().map(|&node| bin_of_node[node]).collect();
            let layout = best.rearranged(&bin_of);
            if layout.is_complete() && layout.busiest_link() < best.busiest_link() {
                best = layout;
            }
        }
        if self.has_uneven_links() {
            for layout in regional_layouts(&best) {
                if layout.busiest_link() < best.busiest_link() {
                    best = layout;
                }
            }
        }
        best
    }
}

/// Nodes of higher rank first, then those of more capacity.
fn by_preference(a: &Node, b: &Node) -> Ordering {
    let rank = |node: &Node| node.rank.unwrap_or(f64::NEG_INFINITY);
    rank(b)
        .total_cmp(&rank(a))
        .then(b.capacity.total_cmp(&a.capacity))
}

/// A complete layout on the first `at_least` bins, and on ever more until the tasks fit.
fn t3_on_first_bins<'a>(graph: &'a Graph, bins: &'a [Bin], at_least: usize) -> Option<Layout<'a>> {
    let mut count = at_least.max(fewest_bins(graph, bins));
    let mut increment = 1;
    loop {
        let layout = complete(t3(graph, &bins[..count]));
        if layout.is_some() || count == bins.len() {
            return layout;
        }
        count = bins.len().min(count + increment);
        increment *= 2;
    }
}

/// How many of the first bins it takes to have enough capacity and slots in all.
fn fewest_bins(graph: &Graph, bins: &[Bin]) -> usize {
    let mut load_left = graph.total_load();
    let mut tasks_left = graph.tasks.len();
    for (index, bin) in bins.iter().enumerate() {
        load_left -= bin.capacity;
        tasks_left = tasks_left.saturating_sub(bin.max_tasks);
        if load_left <= 0 && tasks_left == 0 {
            return index + 1;
        }
    }
    bins.len()
}

/// Swaps whole bins' tasks so that earlier bins hold more, which leaves the cut as it is. No swap
/// takes a link's use past `max_link_use`, or tasks out of a rack that the layout counts.
fn favour_first_bins(layout: Layout<'_>, max_link_use: f64) -> Layout<'_> {
    // A bin's tasks are known by the bin that `layout` has them in, their origin.
    let suits = |origin: usize, bin: usize| {
        let totals = &layout.totals[origin];
        let bin = &layout.bins[bin];
        let keeps_rack = layout.racks.is_none() || bin.rack == layout.bins[origin].rack;
        keeps_rack && bin.holds(totals.load, totals.tasks) && totals.link_use(bin) <= max_link_use
    };
    let size = |origin: usize| (layout.totals[origin].load, layout.totals[origin].tasks);
    let mut origins: Vec<usize> = (0..layout.bins.len()).collect();
    let mut bin_of = layout.bin_of.clone();
    for bin in 0..origins.len() {
        for later in bin + 1..origins.len() {
            let here = origins[bin];
            let there = origins[later];
            if size(there) > size(here) && suits(there, bin) && suits(here, later) {
                origins.swap(bin, later);
            }
        }
        for &task in &layout.members[origins[bin]] {
            bin_of[task] = bin;
        }
    }
    let swapped = layout.rearranged(&bin_of);
    if swapped.permits_all(0..bin_of.len()) {
        swapped
    } else {
        layout
    }
}
