//! Each coflow's place in the order of the policy in force, as people are shown it.
//!
//! An order means something only among one tenant's coflows that share a port. So a coflow has 1 if
//! none of those is ahead of it, and otherwise one more than the last that is.

use rustc_hash::FxHashMap;

use super::{Cluster, coflow::Coflow};

/// The last coflow so far on a port.
#[derive(Clone, Copy)]
struct Ahead {
    order: u32,
    is_in_fair_queue: bool,
}

impl Cluster {
    pub(super) fn number_order(&mut self) {
        let settings = self.scheduler.settings();
        let mut coflows: Vec<&mut Coflow> = self.running.values_mut().collect();
        coflows.sort_by_key(|coflow| coflow.rank);
        let mut last_on = FxHashMap::<_, Ahead>::default();
        for coflow in coflows {
            coflow.order = None;
            if !settings.policy.has_order() || coflow.has_ended() {
                continue;
            }
            let tenant = self.tenants.number_of(&coflow.terms.owner);
            let stakes = coflow.footprint.stakes().iter();
            let ports = stakes
                .filter(|stake| stake.flows > 0)
                .map(|stake| (tenant, stake.port));
            let is_in_fair_queue = settings.is_fair_queue(coflow.history.queue());
            let order_on = |port| match last_on.get(&port) {
                None => 1,
                Some(ahead) if ahead.is_in_fair_queue && is_in_fair_queue => ahead.order,
                Some(ahead) => ahead.order + 1,
            };
            let Some(order) = ports.clone().map(order_on).max() else {
                continue;
            };
            let ahead = Ahead {
                order,
                is_in_fair_queue,
            };
            last_on.extend(ports.map(|port| (port, ahead)));
            coflow.order = Some(order);
        }
    }
}
