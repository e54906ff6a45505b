//! Offering a client's flows to the cluster.

use std::time::{Duration, Instant};

use convoy_control::{CoflowSpec, FlowSpec, Receipt, Refusal, Token, coordinator::Extras};
use convoy_proto::{convert::nanos, v1};
use convoy_scheduler::Timestamp;
use tonic::Response;

use super::Subject;
use crate::{
    api::{HOST_POLL, Reply},
    driver::{Driver, StateHandle},
};

/// Flows that a client wants carried, in a new coflow or an open one.
pub(super) struct Submission {
    pub(super) flows: Vec<FlowSpec>,
    pub(super) requires: Vec<String>,
    pub(super) into: Target,
}

pub(super) enum Target {
    New(CoflowSpec, Extras, Token),
    Open(Subject, String),
}

/// What came of offering a submission to the cluster.
enum Offered {
    Accepted(v1::Accepted),
    /// Some of its hosts are still finding their way back to the coordinator.
    TooEarly(Box<Submission>),
}

impl Submission {
    /// Answers once the flows are on disk.
    pub(super) async fn commit(self, state: &StateHandle) -> Reply<v1::Accepted> {
        let mut submission = self;
        let requested = Instant::now();
        let mut waited = Duration::ZERO;
        loop {
            let offer = state.commit_on_driver(move |driver, now| {
                submission.offer(driver, requested, waited, now)
            });
            match offer.await? {
                Offered::Accepted(accepted) => return Ok(Response::new(accepted)),
                Offered::TooEarly(returned) => submission = *returned,
            }
            tokio::time::sleep(HOST_POLL).await;
            waited += HOST_POLL;
        }
    }

    fn offer(
        self,
        driver: &mut Driver,
        requested: Instant,
        waited: Duration,
        now: Timestamp,
    ) -> Result<Offered, Refusal> {
        let cluster = &mut driver.state.cluster;
        if cluster.awaits_hosts(&self.flows, waited, now) {
            return Ok(Offered::TooEarly(Box::new(self)));
        }
        let Self {
            flows,
            requires,
            into,
        } = self;
        cluster.check_features(&requires, &flows)?;
        let receipt: Receipt = match into {
            Target::New(spec, extras, token) => {
                let count = flows.len();
                let starts_now = extras.terms.after.is_empty();
                let spec = CoflowSpec { flows, ..spec };
                let receipt = cluster.submit_with(spec, extras, token, now)?;
                let is_new = cluster.submitted(receipt.coflow)? == now.0;
                if is_new && starts_now {
                    driver
                        .daemons
                        .arrivals
                        .begin(receipt.coflow, count, requested);
                }
                receipt
            }
            Target::Open(subject, key) => {
                let id = subject.verify_access(cluster, now)?;
                cluster.add_flows(id, flows, key, now)?
            }
        };
        let submitted_ns = nanos(cluster.submitted(receipt.coflow)?);
        Ok(Offered::Accepted(v1::Accepted {
            submitted_ns,
            ..receipt.into()
        }))
    }
}
