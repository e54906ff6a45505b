//! Noticing that the store has gone back in time.
//!
//! A store that is restored from a backup has forgotten coflows, and flows that were added to
//! others. Clients and daemons have not, and their word keeps new work from being taken for old:
//!
//! - Daemons tell the highest number that they have seen, and numbering goes on from there.
//! - A client says when its coflow was submitted, which tells it from another of that number.
//! - An open coflow fails if a client or a daemon knows of more flows in it than the store does.
//! - A restored shared coflow takes no new connections, so its flows' indexes are not used again.

use std::time::Duration;

use convoy_scheduler::{HostId, Timestamp};

use super::Cluster;
use crate::{
    CoflowId, Failure, FailureCode, FlowId, Refusal, Token,
    numbers::{Absence, lost_message},
};

/// What a client knows of a coflow that it asks about. The default is nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Expectation {
    /// When it was submitted, since the Unix epoch.
    pub submitted: Option<Duration>,
    /// It has at least this many flows.
    pub flows: u32,
}

impl Cluster {
    /// Refuses a request about a coflow that is not the one that the client means.
    #[doc(hidden)]
    pub fn verify(
        &mut self,
        id: CoflowId,
        expected: Expectation,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let is_lost = match (expected.submitted, self.submitted(id)) {
            (None, _) => false,
            (Some(expected), Ok(submitted)) => submitted != expected,
            (Some(_), Err(_)) => self.numbers.absence(id.0) != Absence::Expired,
        };
        if is_lost {
            return Err(Refusal::Conflict(lost_message(format_args!("coflow {id}"))));
        }
        let flows = match (self.running.get(&id), self.result(id)) {
            (Some(coflow), _) => coflow.flow_count(),
            (None, Some(result)) => result.summary.flows,
            (None, None) => return Ok(()),
        };
        if flows < expected.flows {
            let failure = lost_flows(id);
            self.end(id, Err(failure.clone()), now);
            return Err(Refusal::Conflict(failure.reason));
        }
        Ok(())
    }

    /// Compares the coflows that a joining daemon holds with the coordinator's.
    pub(super) fn check_held(&mut self, host: HostId, held: Vec<(FlowId, Token)>, now: Timestamp) {
        for (last_flow, token) in held {
            let id = last_flow.coflow();
            if let Some(ended) = self.history.get(id).filter(|ended| ended.token == token) {
                // It ended while the host was away, and its streams' clients must hear how.
                let outcome = ended.result.outcome();
                self.hosts
                    .tell(host, |outbox| outbox.ended.push((id, outcome)));
            } else if let Some(coflow) = self.running.get(&id)
                && coflow.header.token == token
                && coflow.is_open()
                && !coflow
                    .flow(last_flow)
                    .is_some_and(|flow| flow.touches(host))
            {
                self.end(id, Err(lost_flows(id)), now);
            }
        }
    }

    /// Deals with a flow that `host` reports on and its running coflow does not have. Daemons hear
    /// of added flows only once they are written, so the store has lost it.
    pub(super) fn found_lost_flow(&mut self, host: HostId, flow: FlowId, now: Timestamp) {
        let id = flow.coflow();
        let Some(coflow) = self
            .running
            .get(&id)
            .filter(|coflow| coflow.hosts.contains(&host))
        else {
            return;
        };
        if coflow.header.shared && !coflow.is_open() {
            // Its other connections do not depend on this one.
            self.hosts.tell(host, |outbox| {
                outbox.stopped.push((flow, Err(lost_flows(id))))
            });
        } else {
            self.end(id, Err(lost_flows(id)), now);
        }
    }
}

fn lost_flows(id: CoflowId) -> Failure {
    let reason = lost_message(format_args!("all the flows of coflow {id}"));
    Failure::new(FailureCode::StateLost, reason)
}
