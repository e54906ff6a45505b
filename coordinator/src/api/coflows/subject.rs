//! Which coflow a request means.

use convoy_control::{Cluster, CoflowId, Refusal, coordinator::Expectation};
use convoy_proto::{convert::submitted, v1};
use convoy_scheduler::Timestamp;
use tonic::Request;

/// The coflow that a request is about, and what its client knows of it.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub(super) id: CoflowId,
    expected: Expectation,
}

impl Subject {
    pub(super) fn new(id: u64, submitted_ns: u64, known_flows: u32) -> Self {
        let expected = Expectation {
            submitted: submitted(submitted_ns),
            flows: known_flows,
        };
        Self {
            id: CoflowId(id),
            expected,
        }
    }

    pub(super) fn of(request: &Request<v1::CoflowRequest>) -> Self {
        let request = request.get_ref();
        Self::new(request.id, request.submitted_ns, request.known_flows)
    }

    pub(super) fn verify(self, cluster: &mut Cluster, now: Timestamp) -> Result<CoflowId, Refusal> {
        cluster.verify(self.id, self.expected, now)?;
        Ok(self.id)
    }
}
