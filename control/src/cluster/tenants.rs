//! Tenants: their weights and caps, and what they use.

use std::sync::Arc;

use convoy_scheduler::{Bytes, Guarantee, HostId, Rate, Share, Timestamp};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Cluster, agenda, coflow::Coflow};
use crate::{
    CoflowId, Failure, FailureCode, Refusal, features, limits,
    log::{Entry, StoredTenant},
    terms::{Change, DEFAULT_TENANT, Owner, Terms, check_tenant_name, unknown_tenant},
};

/// By name. A tenant's place here is its number in a round, and the default one is first.
pub(crate) struct Tenants(IndexMap<Arc<str>, Tenant, FxBuildHasher>);

#[derive(Default)]
struct Tenant {
    share: Share,
    /// By its coflows that have ended since the coordinator started.
    sent: Bytes,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TenantView {
    pub name: String,
    pub share: Share,
    pub running: usize,
    /// To all its flows, in the last round.
    pub granted: Rate,
    /// By its running coflows, and by those that have ended since the coordinator started.
    pub sent: Bytes,
}

/// What an administrator changes of a tenant.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ShareChange {
    pub weight: Option<f64>,
    pub cap: Option<Option<Rate>>,
}

impl Tenants {
    pub(super) fn restore(stored: Vec<StoredTenant>) -> Self {
        let mut tenants = Self(IndexMap::default());
        tenants.set(DEFAULT_TENANT, Share::default());
        for tenant in stored {
            tenants.set(&tenant.name, tenant.share);
        }
        tenants
    }

    fn set(&mut self, name: &str, share: Share) {
        self.0.entry(name.into()).or_default().share = share;
    }

    pub(super) fn names(&self) -> Vec<Arc<str>> {
        self.0.keys().cloned().collect()
    }

    pub(super) fn shares(&self) -> impl Iterator<Item = Share> {
        self.0.values().map(|tenant| tenant.share)
    }

    /// Work of a tenant that does not exist counts as the default one's.
    pub(super) fn number_of(&self, owner: &Owner) -> usize {
        match owner.is_default() {
            true => 0,
            false => self.0.get_index_of(owner.tenant()).unwrap_or(0),
        }
    }

    pub(super) fn share_of(&self, owner: &Owner) -> Share {
        self.0[self.number_of(owner)].share
    }

    pub(super) fn guarantee_of(&self, owner: &Owner) -> Guarantee {
        self.share_of(owner).guarantee(self.shares())
    }

    pub(super) fn count_ended(&mut self, owner: &Owner, sent: Bytes) {
        let number = self.number_of(owner);
        self.0[number].sent += sent;
    }

    /// Refuses one that does not exist.
    pub(crate) fn check(&self, name: &str) -> Result<(), Refusal> {
        check_tenant_name(name)?;
        if self.0.contains_key(name) {
            return Ok(());
        }
        Err(Refusal::NotFound(unknown_tenant(name)))
    }
}

impl Cluster {
    /// Makes a tenant, or changes one. Running coflows follow at once, but for admitted deadlines.
    #[doc(hidden)]
    pub fn set_tenant(
        &mut self,
        name: &str,
        change: ShareChange,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        check_tenant_name(name)?;
        let known = self.tenants.0.get(name).map(|tenant| tenant.share);
        let mut share = known.unwrap_or_default();
        share.weight = change.weight.unwrap_or(share.weight);
        share.cap = change.cap.unwrap_or(share.cap);
        share
            .validate()
            .map_err(|error| Refusal::Invalid(error.to_string()))?;
        if known.is_none() && self.tenants.0.len() >= limits::TENANTS {
            return Err(Refusal::Limit(format!(
                "the cluster is at its limit of {} tenants",
                limits::TENANTS
            )));
        }
        self.tenants.set(name, share);
        let name = name.to_owned();
        self.log.append(Entry::Tenant(StoredTenant { name, share }));
        self.note_tenants_changed(now);
        Ok(())
    }

    /// Removing one that is not there changes nothing, so that the call can be repeated.
    pub(crate) fn remove_tenant(&mut self, name: &str, now: Timestamp) -> Result<(), Refusal> {
        check_tenant_name(name)?;
        if name == DEFAULT_TENANT {
            return Err(Refusal::Invalid(
                "the default tenant cannot be removed".into(),
            ));
        }
        let mut running = self.running.values();
        if let Some(coflow) = running.find(|coflow| coflow.terms.owner.tenant() == name) {
            let id = coflow.header.id;
            return Err(Refusal::Conflict(format!(
                "tenant {name:?} still runs coflow {id}"
            )));
        }
        if self.tenants.0.swap_remove(name).is_some() {
            self.log.append(Entry::TenantForgotten(name.to_owned()));
            self.note_tenants_changed(now);
        }
        Ok(())
    }

    fn note_tenants_changed(&mut self, now: Timestamp) {
        self.agenda.hurry(agenda::Change::Everything, now);
        for id in self.hosts.ids() {
            if let Some(shaping) = self.hosts[id].shaping_mut() {
                shaping.knows_tenants = false;
                self.hosts.wake(id);
            }
        }
    }

    /// In order of name.
    #[doc(hidden)]
    pub fn tenants(&self) -> Vec<TenantView> {
        let view = |(name, tenant): (&Arc<str>, &Tenant)| TenantView {
            name: name.to_string(),
            share: tenant.share,
            running: 0,
            granted: Rate(0.0),
            sent: tenant.sent,
        };
        let mut views: Vec<TenantView> = self.tenants.0.iter().map(view).collect();
        for coflow in self.running.values() {
            let view = &mut views[self.tenants.number_of(&coflow.terms.owner)];
            view.sent += coflow.sent;
            if !coflow.has_ended() {
                view.running += 1;
                view.granted.0 += coflow.footprint.rate.0;
            }
        }
        views.sort_by(|one, other| one.name.cmp(&other.name));
        views
    }

    /// Whose a coflow is, if it is running or its result is kept.
    #[doc(hidden)]
    pub fn owner_of(&self, id: CoflowId) -> Option<Owner> {
        match self.running.get(&id) {
            Some(coflow) => Some(coflow.terms.owner.clone()),
            None => Some(self.result(id)?.owner()),
        }
    }

    /// A daemon that has gone back to an older release would let tenants reach all that it can.
    pub(super) fn check_confined_on(&mut self, id: HostId, now: Timestamp) {
        let host = &self.hosts[id];
        if host.has(features::TENANTS) {
            return;
        }
        let daemon = format!("the daemon on host {:?}", host.name);
        let failure = Failure::new(
            FailureCode::Other,
            features::lacking(&daemon, features::TENANTS),
        );
        let is_exposed =
            |coflow: &&Coflow| coflow.terms.owner.confined && coflow.hosts.contains(&id);
        let exposed = self.running.values().filter(is_exposed);
        for coflow in Vec::from_iter(exposed.map(|coflow| coflow.header.id)) {
            self.end(coflow, Err(failure.clone()), now);
        }
    }

    /// Changes a coflow's priority or its limit. One that has ended stays as it is.
    #[doc(hidden)]
    pub fn change(&mut self, id: CoflowId, change: Change, now: Timestamp) -> Result<(), Refusal> {
        self.submitted(id)?;
        let Some(coflow) = self
            .running
            .get_mut(&id)
            .filter(|coflow| !coflow.has_ended())
        else {
            return Ok(());
        };
        let terms = Terms {
            priority: change.priority.unwrap_or(coflow.terms.priority),
            limit: change.limit.unwrap_or(coflow.terms.limit),
            ..coflow.terms.clone()
        };
        terms.check()?;
        terms.check_limit(coflow.header.unpaced)?;
        let is_lower = |new| coflow.terms.limit.is_none_or(|old| new < old);
        if coflow.promise.is_some() && terms.limit.is_some_and(is_lower) {
            return Err(Refusal::Conflict(format!(
                "coflow {id} has been promised its deadline, so its limit cannot be lowered"
            )));
        }
        coflow.terms = terms;
        coflow.store_terms(&mut self.log);
        self.agenda.hurry(agenda::Change::Coflow(id), now);
        Ok(())
    }
}
