//! What each coflow asks of a round.

use std::sync::Arc;

use convoy_scheduler::{
    Basis, Bytes, Policy, Precedent, Precedents, Priority, Standing, Timestamp,
};

use super::demand::{Claim, Claims};
use crate::cluster::{coflow::Coflow, deadlines::seconds, flow::Flow, tenants::Tenants};

/// The state of the cluster, as far as claims depend on it.
pub(super) struct Circumstances<'a> {
    /// By host.
    pub(super) responsive: &'a [bool],
    pub(super) tenants: &'a Tenants,
    pub(super) precedents: &'a Precedents,
    pub(super) policy: Policy,
    pub(super) now: Timestamp,
}

impl Circumstances<'_> {
    /// Lists the flows of `coflow` that could move bytes through ports now.
    pub(super) fn add_claims(&self, coflow: &mut Coflow, claims: &mut Claims) {
        let usual = self.usual(coflow);
        let is_being_measured = coflow.is_being_measured();
        let mut has_backlog = false;
        for &index in &coflow.live {
            let flow = &coflow.flows[index as usize];
            let may_move = index < coflow.announced && (!is_being_measured || flow.is_surveying());
            if may_move && flow.can_move(|host| self.responsive[host.0 as usize]) {
                has_backlog |= flow.demand.is_none();
                let declared = flow.size.filter(|_| !coflow.terms.hides_sizes);
                let size = declared.or_else(|| Some(usual.as_ref()?.size_of(flow)));
                claims.push(Claim::new(index, flow, size));
            }
        }
        let basis = usual.map_or(Basis::Declared, |_| Basis::Usual);
        coflow.history.set_basis(basis);
        claims.end_coflow(self.standing(coflow));
        coflow.observe_backlog(has_backlog, self.now);
    }

    /// Nothing unless it stands in for sizes that the coflow does not declare.
    fn usual(&self, coflow: &Coflow) -> Option<Usual> {
        let job = coflow
            .job
            .as_ref()
            .filter(|_| self.policy == Policy::Informed)?;
        let precedent = self.precedents.get(job)?;
        let lacks_size = |(_, flow): (_, &Flow)| flow.size.is_none();
        let is_needed = coflow.terms.hides_sizes || coflow.running_flows().any(lacks_size);
        let is_like_it = precedent.covers(coflow.flows.len(), coflow.history.sent());
        (is_needed && is_like_it).then(|| Usual {
            scale: precedent.scale(&coflow.history),
            precedent,
        })
    }

    fn standing(&self, coflow: &Coflow) -> Standing {
        let promise = coflow.promise.as_ref().filter(|_| !coflow.is_overdue);
        // Its promise had put it before its tenant's other work, which must not starve it now.
        let priority = if coflow.is_overdue {
            Priority::High
        } else {
            coflow.terms.priority
        };
        Standing {
            tenant: self.tenants.number_of(&coflow.terms.owner),
            priority,
            limit: coflow.terms.limit,
            reservation: promise.map(|promise| promise.reservation(seconds(self.now))),
        }
    }
}

/// What a coflow is expected to send, by earlier ones of its name.
struct Usual {
    precedent: Arc<Precedent>,
    scale: f64,
}

impl Usual {
    fn size_of(&self, flow: &Flow) -> Bytes {
        let sent = flow.sent_in_burst();
        let length = self.scale * self.precedent.length(flow.route);
        sent + Bytes(Precedent::remaining(length, sent.0 as f64) as u64)
    }
}
