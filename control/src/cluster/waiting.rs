//! Coflows that start when others have completed.
//!
//! No daemon hears of such a coflow until the results of all that it waits for are on disk. It can
//! wait only for coflows that came before it, so there are no cycles.

use convoy_scheduler::Timestamp;

use super::Cluster;
use crate::{
    CoflowId, CoflowView, Failure, FailureCode, Refusal, Status, spec::printable, terms::Terms,
};

/// How much of the reason of a coflow that failed is passed on, so that a chain's does not grow.
const REASON_CHARS: usize = 1000;

impl Cluster {
    /// Refuses to wait for a coflow that is not there, or is another tenant's.
    pub(super) fn check_awaited(&self, terms: &Terms) -> Result<(), Refusal> {
        let tenant = terms.owner.tenant();
        for &id in &terms.after {
            self.check_visible(id, terms.owner.confined.then_some(tenant))?;
            self.submitted(id)?;
            if let Some(other) = self.owner_of(id).filter(|other| other.tenant() != tenant) {
                return Err(Refusal::Invalid(format!(
                    "coflow {id} belongs to tenant {:?}, so one of tenant {tenant:?} cannot wait for it",
                    other.tenant()
                )));
            }
        }
        Ok(())
    }

    /// Has a new or restored coflow follow those that it waits for, of which some may have ended.
    pub(super) fn begin_waiting(&mut self, id: CoflowId, now: Timestamp) {
        let Some(coflow) = self.running.get(&id) else {
            return;
        };
        for earlier in coflow.awaited.clone() {
            if self.running.contains_key(&earlier) {
                self.followers.entry(earlier).or_default().push(id);
            } else {
                let result = self.result(earlier).cloned();
                self.stop_waiting(id, earlier, result.as_ref(), now);
            }
        }
    }

    /// Tells those that wait for a coflow how it has ended.
    pub(super) fn release_followers(&mut self, result: &CoflowView, now: Timestamp) {
        let earlier = result.summary.id;
        for id in self.followers.remove(&earlier).unwrap_or_default() {
            self.stop_waiting(id, earlier, Some(result), now);
        }
    }

    fn stop_waiting(
        &mut self,
        id: CoflowId,
        earlier: CoflowId,
        result: Option<&CoflowView>,
        now: Timestamp,
    ) {
        let Some(coflow) = self
            .running
            .get_mut(&id)
            .filter(|coflow| !coflow.has_ended())
        else {
            return;
        };
        if let Some(failure) = failure_after(earlier, result) {
            return self.end(id, Err(failure), now);
        }
        coflow.awaited.remove(&earlier);
        // The result may leave the history before the others have come.
        coflow.store_terms(&mut self.log);
        let announceable = coflow.announceable;
        self.plan_relays_of(id, now);
        self.announce(id, announceable, now);
        self.end_if_done(id, now);
    }
}

/// Nothing if the earlier coflow has completed.
fn failure_after(earlier: CoflowId, result: Option<&CoflowView>) -> Option<Failure> {
    let fate = match result.map(|result| (result.summary.status, &result.summary.reason)) {
        Some((Status::Completed, _)) => return None,
        Some((Status::Cancelled, _)) => "was cancelled".to_owned(),
        Some((_, reason)) => format!("failed: {}", printable(reason, REASON_CHARS)),
        None => "is no longer known".to_owned(),
    };
    let reason = format!("it waited for coflow {earlier}, which {fate}");
    Some(Failure::new(FailureCode::AwaitedFailed, reason))
}
