//! Which coflow a request means.

use convoy_control::{Cluster, CoflowId, Refusal, coordinator::Expectation};
use convoy_proto::{convert::submitted, v1};
use convoy_scheduler::Timestamp;
use tonic::Request;

use crate::api::caller::Caller;

/// The coflow that a request is about, who asks, and what they know of it.
#[derive(Clone)]
pub(in crate::api) struct Subject {
    caller: Caller,
    id: CoflowId,
    expected: Expectation,
}

impl Subject {
    pub(in crate::api) fn new(
        caller: Caller,
        id: u64,
        submitted_ns: u64,
        known_flows: u32,
    ) -> Self {
        let expected = Expectation {
            submitted: submitted(submitted_ns),
            flows: known_flows,
        };
        Self {
            caller,
            id: CoflowId(id),
            expected,
        }
    }

    pub(super) fn of(request: &Request<v1::CoflowRequest>) -> Self {
        let coflow = request.get_ref();
        Self::new(
            Caller::of(request),
            coflow.id,
            coflow.submitted_ns,
            coflow.known_flows,
        )
    }

    pub(super) fn verify(
        &self,
        cluster: &mut Cluster,
        now: Timestamp,
    ) -> Result<CoflowId, Refusal> {
        // This comes first, since a wrong expectation can fail the coflow.
        cluster.check_visible(self.id, self.caller.tenant())?;
        cluster.verify(self.id, self.expected, now)?;
        Ok(self.id)
    }

    /// For a request to put bytes into the coflow, or to take them out. What an administrator has
    /// submitted for a tenant may reach more than the tenant is granted.
    pub(super) fn verify_access(
        &self,
        cluster: &mut Cluster,
        now: Timestamp,
    ) -> Result<CoflowId, Refusal> {
        let id = self.verify(cluster, now)?;
        if self.caller.tenant().is_some()
            && cluster.owner_of(id).is_some_and(|owner| !owner.confined)
        {
            return Err(Refusal::Conflict(format!(
                "coflow {id} was not submitted with this certificate, which may therefore not take part in it"
            )));
        }
        Ok(id)
    }
}
