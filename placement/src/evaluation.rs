//! What an assignment costs.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Assignment, Error, Problem, Seat,
    layout::{Bin, Layout},
    load::to_cores,
};

/// A rate below this share of all traffic is shown as none. Totals are differences of sums, which
/// leave a trace where they should leave nothing.
const NOISE: f64 = 1e-12;

/// What an assignment costs. Rates are MB/s.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Traffic between tasks on different nodes.
    pub cut: f64,
    /// Traffic between different workers of the same node.
    pub worker_cut: f64,
    /// All traffic between tasks.
    pub total_rate: f64,
    /// The largest share of what is free on a link that is asked of it, either way. May pass 1.
    pub busiest_link: f64,
    /// Which link that is, unless nothing crosses one.
    #[serde(default)]
    pub bottleneck: Option<Bottleneck>,
    /// One for each of the problem's nodes, in order.
    pub nodes: Vec<NodeUse>,
}

/// The link that limits a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// The node's name, if it is a node's link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The rack's name, if it is a rack's uplink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// It is the direction out of the node or rack.
    pub outbound: bool,
    /// The traffic between all tasks at which the link is full, with every stream scaled alike.
    pub throughput: f64,
}

/// What an assignment asks of one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeUse {
    /// The node's name.
    pub name: String,
    /// Cores needed, which pass the capacity if the assignment was made for other loads.
    pub load: f64,
    /// Cores available.
    pub capacity: f64,
    /// How many tasks it runs.
    pub tasks: usize,
    /// How many workers it runs.
    pub workers: usize,
    /// MB/s to other nodes.
    pub sent: f64,
    /// MB/s from other nodes.
    pub received: f64,
}

impl Problem {
    /// Costs an assignment of every task to known nodes, whether or not it is within their
    /// capacity.
    pub fn evaluate(&self, assignment: &Assignment) -> Result<Evaluation, Error> {
        let seats = self.seats(assignment)?;
        let node_of = self.node_indices(&seats).map_err(|unknown| {
            Error::Invalid(format!("the assignment names the unknown node {unknown:?}"))
        })?;
        let by_node = self.layout(&node_of);
        let workers = Workers::new(&seats, &node_of, self.nodes.len());
        let worker_bins = vec![Bin::worker(self.tasks_per_worker); workers.per_node.iter().sum()];
        let by_worker = Layout::new(&self.graph, &worker_bins, &workers.worker_of);

        // Adding zero turns -0 into 0.
        let total_rate = self.graph.total_rate() + 0.0;
        let denoise = |rate: f64| if rate > total_rate * NOISE { rate } else { 0.0 };
        let nodes = self.nodes.iter().enumerate().map(|(index, node)| {
            let totals = &by_node.totals[index];
            NodeUse {
                name: node.name.clone(),
                load: to_nine_decimals(to_cores(totals.load)),
                capacity: node.capacity,
                tasks: totals.tasks,
                workers: workers.per_node[index],
                sent: denoise(totals.sent),
                received: denoise(totals.received),
            }
        });
        let cut = denoise(by_node.cut());
        let busiest_link = if cut > 0.0 {
            by_node.busiest_link()
        } else {
            0.0
        };
        let bottleneck = self.bottleneck(&by_node, busiest_link, total_rate);
        Ok(Evaluation {
            cut,
            worker_cut: denoise(by_worker.cut() - cut),
            total_rate,
            busiest_link,
            bottleneck,
            nodes: nodes.collect(),
        })
    }

    fn bottleneck(&self, layout: &Layout, link_use: f64, total_rate: f64) -> Option<Bottleneck> {
        let mut links = layout.links().enumerate();
        let (index, (bin, totals)) =
            links.find(|(_, (bin, totals))| link_use > 0.0 && totals.link_use(bin) >= link_use)?;
        let rack = index.checked_sub(self.nodes.len());
        Some(Bottleneck {
            node: self.nodes.get(index).map(|node| node.name.clone()),
            rack: rack.map(|rack| self.racks.names[rack].clone()),
            outbound: totals.sent / bin.link.free_out >= link_use,
            throughput: total_rate / link_use,
        })
    }
}

/// The workers of an assignment, numbered across all nodes in the order of their first tasks.
struct Workers {
    /// Each task's worker.
    worker_of: Vec<usize>,
    /// How many workers each node has.
    per_node: Vec<usize>,
}

impl Workers {
    fn new(seats: &[&Seat], node_of: &[usize], node_count: usize) -> Self {
        let mut numbers = FxHashMap::default();
        let mut worker_of = Vec::new();
        let mut per_node = vec![0; node_count];
        for (seat, &node) in seats.iter().zip(node_of) {
            let unused = numbers.len();
            let number = *numbers.entry((node, seat.worker)).or_insert(unused);
            if number == unused {
                per_node[node] += 1;
            }
            worker_of.push(number);
        }
        Self {
            worker_of,
            per_node,
        }
    }
}

/// Hides that loads are held in fixed point.
fn to_nine_decimals(cores: f64) -> f64 {
    (cores * 1e9).round() / 1e9
}
