//! Whether a running job should move.

use crate::{
    Assignment, Error, Problem, Strategy,
    check::check_amount,
    layout::Layout,
    load::{Load, to_cores, to_load},
};

/// How far measured loads may wander without that being a reason to move.
const LOAD_NOISE: f64 = 0.1;
/// Lets a full node trade a task for one that was measured a little heavier.
const TRADE_SLACK: f64 = 0.025;
/// A gain of less than this share of the job's traffic is not worth a move.
const MIN_SAVING: f64 = 0.01;

/// A placement that is worth moving to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Move {
    /// Where the tasks should go.
    pub assignment: Assignment,
    /// Why.
    pub reason: Reason,
}

/// Why a job should move.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// The cut, or the use of the busiest link, falls by this share.
    Gain(f64),
    /// This node is more than a tenth over its capacity.
    Overloaded(String),
    /// This node holds tasks but is no longer among the problem's nodes.
    Lost(String),
}

/// A node for each task, and what moving there would gain.
struct Candidate {
    node_of: Vec<usize>,
    gain: f64,
}

impl Problem {
    /// A better placement than `current`, if a node is lost or overloaded, or if the gain is more
    /// than the share `threshold` (such as 0.1). Nodes' capacities must include what this job
    /// holds.
    ///
    /// The gain has to survive loads a tenth heavier than measured. Otherwise noise that lets one
    /// more task squeeze onto a node would move a job that had settled.
    pub fn review(
        &self,
        current: &Assignment,
        strategy: Strategy,
        threshold: f64,
    ) -> Result<Option<Move>, Error> {
        check_amount(threshold, "the threshold")?;
        let seats = self.seats(current)?;
        let node_of = match self.node_indices(&seats) {
            Ok(node_of) => node_of,
            Err(lost) => {
                let assignment = self.place(strategy)?;
                let reason = Reason::Lost(lost.to_owned());
                return Ok(Some(Move { assignment, reason }));
            }
        };
        let now = self.layout(&node_of);
        if let Some(node) = self.overloaded_node(&now)
            && let Ok(assignment) = self.place(strategy)
        {
            let reason = Reason::Overloaded(self.nodes[node].name.clone());
            return Ok(Some(Move { assignment, reason }));
        }
        Ok(self.move_for_gain(&now, strategy, threshold))
    }

    fn overloaded_node(&self, now: &Layout) -> Option<usize> {
        (0..self.nodes.len()).find(|&node| now.totals[node].load > self.tolerated_load(node))
    }

    fn tolerated_load(&self, node: usize) -> Load {
        scaled(self.bins[node].capacity, 1.0 + LOAD_NOISE)
    }

    fn move_for_gain(&self, now: &Layout, strategy: Strategy, threshold: f64) -> Option<Move> {
        // Less capacity stands for heavier loads.
        let cautious = self.candidate(now, strategy, 1.0 / (1.0 + LOAD_NOISE));
        let cautious = cautious.filter(|cautious| cautious.gain > threshold)?;
        let best = match self.candidate(now, strategy, 1.0) {
            Some(full) if full.gain > cautious.gain => full,
            _ => cautious,
        };
        Some(Move {
            assignment: self.assign_workers(&best.node_of, strategy),
            reason: Reason::Gain(best.gain),
        })
    }

    /// A placement within a share of each node's capacity. Any node may keep the load it has now.
    fn candidate(&self, now: &Layout, strategy: Strategy, share: f64) -> Option<Candidate> {
        let mut problem = self.clone();
        for (node, bin) in problem.bins.iter_mut().enumerate() {
            let held = now.totals[node].load;
            let after_trade = scaled(held, 1.0 + TRADE_SLACK).min(self.tolerated_load(node));
            bin.capacity = scaled(bin.capacity, share).max(held).max(after_trade);
        }
        let node_of = problem.assign_nodes(strategy).ok()?;
        let gain = self.gain(now, &node_of, strategy);
        Some(Candidate { node_of, gain })
    }

    /// The share by which the strategy's cost would fall, or 0 if too little traffic is at stake.
    fn gain(&self, now: &Layout, node_of: &[usize], strategy: Strategy) -> f64 {
        let next = self.layout(node_of);
        let negligible = self.graph.total_rate() * MIN_SAVING;
        let saving = now.cut() - next.cut();
        let link_gain = 1.0 - next.busiest_link() / now.busiest_link();
        let cut_gain = if saving > negligible {
            1.0 - next.cut() / now.cut()
        } else {
            0.0
        };
        match strategy {
            _ if now.cut() <= negligible => 0.0,
            Strategy::Balanced | Strategy::Refine if is_crowded(now, negligible) => link_gain,
            // Others' traffic comes and goes, which is no reason to move while there is room.
            Strategy::Balanced => link_gain.min(1.0 - share_of_rate(&next) / share_of_rate(now)),
            Strategy::Refine if is_crowded(&next, negligible) => 0.0,
            _ => cut_gain,
        }
    }
}

/// Whether the job shares a link with others, and that is nearly full.
fn is_crowded(layout: &Layout, negligible: f64) -> bool {
    layout.links().any(|(bin, totals)| {
        let is_tight = |own: f64, free: f64| {
            own > negligible && free < bin.link.rate && bin.link.is_little(free - own)
        };
        is_tight(totals.sent, bin.link.free_out) || is_tight(totals.received, bin.link.free_in)
    })
}

/// The use of the busiest link, were the job alone on the network.
fn share_of_rate(layout: &Layout) -> f64 {
    let links = layout.links();
    let shares = links.map(|(bin, totals)| totals.sent.max(totals.received) / bin.link.rate);
    shares.fold(0.0, f64::max)
}

fn scaled(load: Load, factor: f64) -> Load {
    to_load(to_cores(load) * factor)
}
