//! The flows that a daemon has a part in, and how each ended here.
//!
//! An outcome is kept until its coflow is over, so that a coordinator that restarts can be told
//! again.

use std::collections::BTreeMap;

use convoy_scheduler::Bytes;

use crate::{CoflowId, Failure, FlowId, Payload, Token, copy::Notes, sync::Report};

/// The bytes of paths in one report. Past that, only their totals are told.
const NOTES_PER_REPORT: usize = 2 << 20;

#[derive(Debug, Clone, PartialEq)]
enum State {
    /// It is sent from here, and has not arrived.
    Outgoing,
    /// It is to arrive here.
    Expected,
    /// It was sent from here, and has arrived.
    Delivered,
    /// It has arrived, but was being sent again, and that has failed.
    ResendFailed(Box<Failure>),
    Received(Bytes),
    Failed(Box<Failure>),
}

impl State {
    fn is_pending(&self) -> bool {
        matches!(self, Self::Outgoing | Self::Expected)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    tokens: BTreeMap<CoflowId, Token>,
    flows: BTreeMap<FlowId, State>,
    notes: BTreeMap<FlowId, Notes>,
    /// Flows with an outcome that the coordinator has not heard.
    unreported: Vec<FlowId>,
}

impl Ledger {
    /// Says whether the flow is new.
    pub(super) fn enter(&mut self, flow: FlowId, token: Token, is_receiver: bool) -> bool {
        self.tokens.insert(flow.coflow(), token);
        if self.flows.contains_key(&flow) {
            return false;
        }
        let state = if is_receiver {
            State::Expected
        } else {
            State::Outgoing
        };
        self.flows.insert(flow, state);
        true
    }

    /// Drops a flow that was sent from here, as if it had never been.
    pub(super) fn release(&mut self, flow: FlowId) {
        self.flows.remove(&flow);
    }

    pub(super) fn keep_notes(&mut self, flow: FlowId, notes: Notes) {
        if !notes.is_empty() {
            self.notes.insert(flow, notes);
        }
    }

    pub(super) fn holds(&self, coflow: CoflowId, token: Token) -> bool {
        self.tokens.get(&coflow) == Some(&token)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub(super) fn expects_any(&self) -> bool {
        self.flows.values().any(|state| *state == State::Expected)
    }

    /// A flow that has arrived may have to be sent again, but a stream cannot be.
    pub(super) fn may_send(&self, flow: FlowId, payload: &Payload) -> bool {
        match self.flows.get(&flow) {
            Some(State::Outgoing | State::Expected) => true,
            Some(State::Delivered | State::Received(_)) => !payload.is_stream(),
            Some(State::Failed(_) | State::ResendFailed(_)) | None => false,
        }
    }

    pub(super) fn note_received(&mut self, flow: FlowId, length: Bytes) {
        self.end(flow, State::Received(length));
    }

    pub(super) fn note_failed(&mut self, flow: FlowId, failure: Failure) {
        let failure = Box::new(failure);
        if let Some(state @ State::Delivered) = self.flows.get_mut(&flow) {
            *state = State::ResendFailed(failure);
            self.unreported.push(flow);
        } else {
            self.end(flow, State::Failed(failure));
        }
    }

    /// Has a flow reported again if it was delivered, and says whether it was.
    pub(super) fn repeat_if_delivered(&mut self, flow: FlowId) -> bool {
        let was_delivered = self.flows.get(&flow) == Some(&State::Delivered);
        if was_delivered {
            self.unreported.push(flow);
        }
        was_delivered
    }

    /// This is not news, since the receiver reports the flow itself.
    pub(super) fn note_delivered(&mut self, flow: FlowId) {
        if let Some(state @ State::Outgoing) = self.flows.get_mut(&flow) {
            *state = State::Delivered;
        }
    }

    /// The first outcome stands.
    fn end(&mut self, flow: FlowId, outcome: State) {
        if let Some(state) = self.flows.get_mut(&flow).filter(|state| state.is_pending()) {
            *state = outcome;
            self.unreported.push(flow);
        }
    }

    /// The last flow of each coflow, with that coflow's token.
    pub(super) fn last_flows(&self) -> Vec<(FlowId, Token)> {
        let last_flow = |(coflow, &token): (&CoflowId, &Token)| {
            let (&flow, _) = self.flows.range(coflow.flows()).next_back()?;
            Some((flow, token))
        };
        self.tokens.iter().filter_map(last_flow).collect()
    }

    /// The coflows held here that are not among `keep`. A number with another token is another
    /// coflow: a coordinator that has lost a write may give a number out again.
    pub(super) fn not_among(&self, keep: &[(CoflowId, Token)]) -> Vec<CoflowId> {
        let keep: BTreeMap<CoflowId, Token> = keep.iter().copied().collect();
        let others = self
            .tokens
            .iter()
            .filter(|(id, token)| keep.get(id) != Some(token));
        others.map(|(&id, _)| id).collect()
    }

    /// Drops a coflow, and returns its flows.
    pub(super) fn forget(&mut self, coflow: CoflowId) -> Vec<FlowId> {
        self.tokens.remove(&coflow);
        self.notes
            .extract_if(coflow.flows(), |_, _| true)
            .for_each(drop);
        let flows = self.flows.extract_if(coflow.flows(), |_, _| true);
        flows.map(|(flow, _)| flow).collect()
    }

    /// Adds the outcomes that the coordinator has not heard, or `all` of them.
    pub(super) fn add_outcomes(&mut self, all: bool, report: &mut Report) {
        let mut flows = std::mem::take(&mut self.unreported);
        if all {
            flows = self.flows.keys().copied().collect();
        }
        let mut room = NOTES_PER_REPORT;
        for flow in flows {
            if let Some(notes) = self.notes.get(&flow) {
                let fits = notes.size() <= room;
                let told = if fits {
                    notes.clone()
                } else {
                    notes.without_paths()
                };
                room -= told.size();
                report.notes.push((flow, told));
            }
            match self.flows.get(&flow) {
                Some(State::Delivered) => report.delivered.push(flow),
                Some(State::ResendFailed(failure)) => {
                    // A coordinator that knows of deliveries takes the first, and an older one the
                    // second.
                    report.delivered.push(flow);
                    report.failed.push((flow, Failure::clone(failure)));
                }
                Some(State::Received(length)) => report.received.push((flow, *length)),
                Some(State::Failed(failure)) => report.failed.push((flow, Failure::clone(failure))),
                Some(State::Outgoing | State::Expected) | None => {}
            }
        }
    }
}
