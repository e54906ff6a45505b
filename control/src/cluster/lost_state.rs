//! Noticing that the store has gone back in time.
//!
//! A store that is restored from a backup has forgotten coflows, and flows that were added to
//! others. Clients and daemons have not, and their word keeps new work from being taken for old:
//!
//! - Daemons tell the highest number that they have seen, and numbering goes on from there.
//! - A client says when its coflow was submitted, which tells it from another of that number.
//! - An open coflow fails if a client or a daemon knows of more flows in it than the store does.
//! - A restored shared coflow takes no new connections, so its flows' indexes are not used again.
//!   Those of its connections that only daemons know of fail.

use std::time::Duration;

use convoy_scheduler::{HostId, Timestamp};

use super::Cluster;
use crate::{
    CoflowId, Failure, FailureCode, FlowId, Refusal, Token, limits,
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
            let running = self.running.get(&id);
            if running.is_some_and(|coflow| coflow.header.token == token) {
                self.check_last_flow(host, last_flow, now);
            } else if let Some(ended) = self.history.get(id).filter(|ended| ended.token == token) {
                // It ended while the host was away, and its streams' clients must hear how.
                let outcome = if last_flow.index() < ended.result.summary.flows {
                    ended.result.outcome()
                } else {
                    Err(lost_flows(id))
                };
                self.hosts
                    .tell(host, |outbox| outbox.ended.push((id, outcome)));
            }
        }
    }

    /// Daemons hear of added flows only once they are written, so if a host's last flow of a
    /// running coflow is not in it, the store has lost that flow.
    fn check_last_flow(&mut self, host: HostId, last_flow: FlowId, now: Timestamp) {
        let id = last_flow.coflow();
        let coflow = &self.running[&id];
        if coflow
            .flow(last_flow)
            .is_some_and(|flow| flow.touches(host) || flow.chain().is_some())
        {
            return;
        }
        if coflow.is_open() {
            self.end(id, Err(lost_flows(id)), now);
            return;
        }
        // A shared coflow's other connections go on, and their success must not pass for these.
        for index in (coflow.flow_count()..=last_flow.index()).take(limits::SHARED_FLOWS) {
            let lost = (id.flow(index), Err(lost_flows(id)));
            self.hosts.tell(host, |outbox| outbox.stopped.push(lost));
        }
    }
}

fn lost_flows(id: CoflowId) -> Failure {
    let reason = lost_message(format_args!("all the flows of coflow {id}"));
    Failure::new(FailureCode::StateLost, reason)
}
