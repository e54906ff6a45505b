//! Whether a running job should move.

use crate::{
    Assignment, Error, Problem, Strategy,
    error::check_amount,
    graph::{Load, to_cores, to_load},
    layout::Layout,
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
    /// The cut (for `balanced`, the use of the busiest link) falls by this share.
    Gain(f64),
    /// This node is more than a tenth over its capacity.
    Overloaded(String),
    /// This node holds tasks but is no longer among the problem's nodes.
    Lost(String),
}

impl Problem {
    /// A better placement than `current`, if a node is lost or overloaded, or if the gain is more than
    /// the share `threshold` (such as 0.1). Nodes' capacities must include what this job holds.
    ///
    /// The gain has to survive loads a tenth heavier than measured. Otherwise noise that lets one more
    /// task squeeze onto a node would move a job that had settled.
    pub fn review(
        &self,
        current: &Assignment,
        strategy: Strategy,
        threshold: f64,
    ) -> Result<Option<Move>, Error> {
        check_amount(threshold, "the threshold")?;
        let node_of = match self.node_numbers(&self.seats(current)?) {
            Ok(node_of) => node_of,
            Err(seat) => {
                let reason = Reason::Lost(seat.node.clone());
                return Ok(Some(Move {
                    assignment: self.place(strategy)?,
                    reason,
                }));
            }
        };
        let now = Layout::new(&self.graph, &self.bins, &node_of);
        let tolerated = |node: usize| scaled(self.bins[node].capacity, 1.0 + LOAD_NOISE);
        if let Some(node) =
            (0..self.nodes.len()).find(|&node| now.totals[node].load > tolerated(node))
            && let Ok(assignment) = self.place(strategy)
        {
            return Ok(Some(Move {
                assignment,
                reason: Reason::Overloaded(self.nodes[node].name.clone()),
            }));
        }
        let plan = |share: f64| {
            let mut problem = self.clone();
            for (node, bin) in problem.bins.iter_mut().enumerate() {
                let held = now.totals[node].load;
                let kept = scaled(held, 1.0 + TRADE_SLACK)
                    .min(tolerated(node))
                    .max(held);
                bin.capacity = scaled(bin.capacity, share).max(kept);
            }
            let node_of = problem.nodes_for(strategy).ok()?;
            Some((self.gain(&now, &node_of, strategy), node_of))
                .filter(|(gain, _)| *gain > threshold)
        };
        let Some(cautious) = plan(1.0 / (1.0 + LOAD_NOISE)) else {
            return Ok(None);
        };
        let (gain, node_of) = plan(1.0)
            .filter(|full| full.0 > cautious.0)
            .unwrap_or(cautious);
        Ok(Some(Move {
            assignment: self.assignment(&node_of, strategy),
            reason: Reason::Gain(gain),
        }))
    }

    fn gain(&self, now: &Layout, node_of: &[usize], strategy: Strategy) -> f64 {
        let next = Layout::new(&self.graph, &self.bins, node_of);
        let negligible = self.graph.total_rate() * MIN_SAVING;
        match strategy {
            Strategy::Balanced if now.cut() > negligible => {
                1.0 - next.busiest_link() / now.busiest_link()
            }
            _ if now.cut() - next.cut() > negligible => 1.0 - next.cut() / now.cut(),
            _ => 0.0,
        }
    }
}

fn scaled(load: Load, factor: f64) -> Load {
    to_load(to_cores(load) * factor)
}
