//! Clients' terms, and the clients that wait for other coflows or ask for deadlines.

use std::time::Duration;

use convoy_control::{
    Cluster, CoflowSpec, FailureCode, FlowSpec, Payload, Refusal,
    coordinator::Extras,
    terms::{NOT_PROMISED, Owner, Terms},
};
use convoy_scheduler::{Policy, Priority, Rate};

use super::{Client, Setback};
use crate::{faults::Harm, sim::Sim};

/// Each with its weight and its cap.
pub(crate) const TENANTS: [(&str, f64, Option<Rate>); 2] =
    [("a", 3.0, None), ("b", 1.0, Some(Rate::mbit(70.0)))];

const IMPOSSIBLE: Duration = Duration::from_millis(1);
/// It may be refused, and a fault may make it late.
const TIGHT: Duration = Duration::from_millis(600);
const AMPLE: Duration = Duration::from_secs(1000);

/// Half are plain.
pub(super) fn pick(sim: &Sim) -> Terms {
    if sim.chance(0.5) {
        return Terms::default();
    }
    let (tenant, ..) = sim.choose(&TENANTS);
    let mut owner = Owner::new(tenant);
    owner.confined = sim.chance(0.5);
    Terms {
        owner,
        priority: sim.choose(&[Priority::High, Priority::Normal, Priority::Background]),
        limit: sim.choose(&[None, Some(Rate::mbit(60.0))]),
        ..Terms::default()
    }
}

impl Client {
    pub(super) fn extras(&self) -> Extras {
        Extras {
            terms: self.terms.clone(),
            ..Extras::default()
        }
    }

    pub(super) async fn submit_sequence(&self) -> Result<(), Setback> {
        let first = self.submit(&self.spec(self.pick_flows())).await?;
        let spec = CoflowSpec {
            key: format!("{} second", self.name),
            ..self.spec(self.pick_flows())
        };
        let mut extras = self.extras();
        extras.terms.after.push(first.receipt.coflow);
        let second = self.submit_with(&spec, &extras).await?;
        if self.quits() {
            self.about(&first, Cluster::cancel).await?;
        }

        let later = self.wait(&second).await;
        let earlier = self.wait(&first).await;
        if self.suffered(Harm::StateLost) {
            // The first one's number may have come to stand for another.
            return Ok(());
        }
        assert!(
            earlier.is_ok() || later.is_err(),
            "it ran after {earlier:?}"
        );
        let (earlier, later) = (earlier?, later?);
        self.check_arrival(&spec.flows, &later);
        let [first_end, second_end] =
            [earlier, later].map(|result| result.submitted + result.cct.unwrap());
        assert!(first_end <= second_end, "it did not wait");
        Ok(())
    }

    pub(super) async fn submit_with_deadline(&self) -> Result<(), Setback> {
        let spec = self.spec(self.pick_flows());
        let deadline = self.sim().choose(&[IMPOSSIBLE, TIGHT, AMPLE]);
        let mut extras = self.extras();
        extras.terms.deadline = Some(deadline);
        let outcome = match self.submit_with(&spec, &extras).await {
            Ok(known) => self.wait(&known).await,
            Err(refusal) => Err(refusal.into()),
        };
        let is_refused = match &outcome {
            Err(Setback::Refused(Refusal::Conflict(why))) => why.contains(NOT_PROMISED),
            Err(Setback::Failed(failure)) => failure.code == FailureCode::DeadlineRefused,
            _ => false,
        };
        if is_refused && (deadline != AMPLE || self.env().settings.policy == Policy::Tcp) {
            // A store that goes back may forget that it admitted a copy.
            if !self.suffered(Harm::StateLost) {
                self.check_nothing_was_copied(&spec);
            }
            return Ok(());
        }
        self.check_arrival(&spec.flows, &outcome?);
        let crosses = |flow: &FlowSpec| flow.source != flow.destination;
        assert!(
            deadline != IMPOSSIBLE || !spec.flows.iter().any(crosses),
            "the impossible was promised"
        );
        Ok(())
    }

    fn check_nothing_was_copied(&self, spec: &CoflowSpec) {
        let truth = self.env().truth.borrow();
        let copies = spec
            .flows
            .iter()
            .filter(|flow| matches!(flow.payload, Payload::Files { .. }));
        for flow in copies.filter(|flow| flow.source != flow.destination) {
            assert!(
                !truth.has_arrived(flow),
                "a refused copy was made: {flow:?}"
            );
        }
    }
}
