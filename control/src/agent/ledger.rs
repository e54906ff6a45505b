//! The flows that a daemon has a part in, and how each ended here.
//!
//! An outcome is kept until its coflow is over, so that a coordinator that restarts can be told again.

use std::collections::BTreeMap;

use convoy_scheduler::Bytes;

use crate::{CoflowId, FlowId, Report, Token};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Outcome {
    Received(Bytes),
    Failed(String),
}

#[derive(Default)]
pub(super) struct Ledger {
    tokens: BTreeMap<CoflowId, Token>,
    flows: BTreeMap<FlowId, Option<Outcome>>,
    unreported: Vec<FlowId>,
}

impl Ledger {
    /// Says whether the flow is new.
    pub(super) fn enter(&mut self, flow: FlowId, token: Token) -> bool {
        self.tokens.insert(flow.coflow(), token);
        let known = self.flows.contains_key(&flow);
        self.flows.entry(flow).or_default();
        !known
    }

    pub(super) fn is_pending(&self, flow: FlowId) -> bool {
        self.flows.get(&flow) == Some(&None)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub(super) fn has_failed(&self, flow: FlowId) -> bool {
        matches!(self.flows.get(&flow), Some(Some(Outcome::Failed(_))))
    }

    /// The first outcome stands.
    pub(super) fn settle(&mut self, flow: FlowId, outcome: Outcome) {
        if self.is_pending(flow) {
            self.flows.insert(flow, Some(outcome));
            self.unreported.push(flow);
        }
    }

    /// Coflows held here that are not among `keep`. A number with another token is another coflow: a
    /// coordinator that crashed before saving a submission gives its number out again.
    pub(super) fn strangers(&self, keep: &[(CoflowId, Token)]) -> Vec<CoflowId> {
        let keep: BTreeMap<CoflowId, Token> = keep.iter().copied().collect();
        self.tokens
            .iter()
            .filter(|(id, token)| keep.get(id) != Some(token))
            .map(|(&id, _)| id)
            .collect()
    }

    /// Drops a coflow, and returns its flows.
    pub(super) fn forget(&mut self, coflow: CoflowId) -> Vec<FlowId> {
        self.tokens.remove(&coflow);
        let flows = self
            .flows
            .extract_if(coflow.flow(0)..=coflow.flow(u32::MAX), |_, _| true);
        flows.map(|(flow, _)| flow).collect()
    }

    /// Adds the outcomes that the coordinator has not heard, or `all` of them.
    pub(super) fn tell(&mut self, all: bool, report: &mut Report) {
        let mut flows = std::mem::take(&mut self.unreported);
        if all {
            flows = self.flows.keys().copied().collect();
        }
        for flow in flows {
            match self.flows.get(&flow) {
                Some(Some(Outcome::Received(length))) => report.received.push((flow, *length)),
                Some(Some(Outcome::Failed(reason))) => report.failed.push((flow, reason.clone())),
                _ => {}
            }
        }
    }
}
