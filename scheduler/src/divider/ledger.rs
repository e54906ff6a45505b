//! The rates that are settled before the policy runs, by who has them.

use rustc_hash::FxHashMap;

use crate::{Division, PortId, Topology};

pub(super) struct Ledger<'a> {
    division: &'a Division,
    by_tenant: FxHashMap<(usize, PortId), f64>,
    /// Only of coflows that have a limit.
    by_coflow: FxHashMap<(usize, PortId), f64>,
    /// What the caller has taken out of each port.
    held: FxHashMap<PortId, f64>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(division: &'a Division, topology: &Topology) -> Self {
        let mut ledger = Self {
            division,
            by_tenant: FxHashMap::default(),
            by_coflow: FxHashMap::default(),
            held: FxHashMap::default(),
        };
        for held in &division.held {
            for port in topology.ports(held.route) {
                ledger.add(held.coflow, port, held.rate.0);
                *ledger.held.entry(port).or_default() += held.rate.0;
            }
        }
        ledger
    }

    pub(super) fn add(&mut self, coflow: usize, port: PortId, rate: f64) {
        let standing = &self.division.coflows[coflow];
        *self.by_tenant.entry((standing.tenant, port)).or_default() += rate;
        if standing.limit.is_some() {
            *self.by_coflow.entry((coflow, port)).or_default() += rate;
        }
    }

    pub(super) fn of_tenant(&self, tenant: usize, port: PortId) -> f64 {
        self.by_tenant.get(&(tenant, port)).copied().unwrap_or(0.0)
    }

    pub(super) fn held(&self, port: PortId) -> f64 {
        self.held.get(&port).copied().unwrap_or(0.0)
    }

    /// What a coflow's limit, if it has one, leaves it of a port.
    pub(super) fn allowance(&self, coflow: usize, port: PortId) -> f64 {
        let Some(limit) = self.division.coflows[coflow].limit else {
            return f64::INFINITY;
        };
        let settled = self.by_coflow.get(&(coflow, port)).copied();
        (limit.0 - settled.unwrap_or(0.0)).max(0.0)
    }
}
