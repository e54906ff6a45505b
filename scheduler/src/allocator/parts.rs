//! What it takes to hand out the ports part by part, as among tenants.

use super::Allocator;
use crate::{PortId, Topology, coflow::Observed, tally::Load};

impl Allocator {
    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(crate) fn free(&self, port: PortId) -> f64 {
        self.ports.free[port.index()]
    }

    pub(crate) fn set_free(&mut self, port: PortId, free: f64) {
        self.ports.set_free(port, free);
    }

    /// Has the next policy to run take `room` for all that the port has.
    pub(crate) fn set_room(&mut self, port: PortId, room: f64) {
        self.ports.set_free(port, room);
        self.ports.room[port.index()] = self.free(port);
    }

    /// Each port that any of the coflows uses, once.
    pub(crate) fn ports_of<'a>(
        &mut self,
        coflows: impl Iterator<Item = &'a Observed<'a>>,
    ) -> Vec<PortId> {
        for count in coflows.flat_map(|coflow| coflow.counts) {
            self.tally.add(count.port, 1.0);
        }
        self.tally.drain().map(|load| load.port).collect()
    }

    /// The ports of those of the coflow's flows that have room on all of theirs.
    pub(crate) fn ports_with_open_flows(
        &mut self,
        coflow: &Observed,
    ) -> impl Iterator<Item = PortId> {
        self.open.clear();
        if self.ports.may_have_room_for(coflow) {
            self.open.add(coflow, &self.ports.free, &self.topology);
        }
        for &path in self.open.paths() {
            self.tally.add_flow(path, 1.0, &self.topology);
        }
        self.tally.drain().map(|load| load.port)
    }

    /// The sum of the flows' `weights` on each of the coflow's ports.
    pub(crate) fn loads(
        &mut self,
        coflow: &Observed,
        weights: impl Iterator<Item = f64>,
    ) -> Vec<Load> {
        for (&path, weight) in coflow.paths.iter().zip(weights) {
            if weight > 0.0 {
                self.tally.add_flow(path, weight, &self.topology);
            }
        }
        let load = |count: &Load| Load {
            port: count.port,
            weight: self.tally.get(count.port),
        };
        let loads = coflow.counts.iter().map(load).collect();
        self.tally.clear();
        loads
    }

    pub(crate) fn has_granted_to(&self, coflow: &Observed) -> bool {
        let rates = &self.rates[coflow.first_flow..][..coflow.paths.len()];
        rates.iter().any(|rate| rate.0 > 0.0)
    }

    /// The coflow's rate so far on each of its ports.
    pub(crate) fn granted_to(&mut self, coflow: &Observed) -> Vec<Load> {
        let rates = std::mem::take(&mut self.rates);
        let loads = self.loads(coflow, rates[coflow.first_flow..].iter().map(|rate| rate.0));
        self.rates = rates;
        loads
    }

    /// Slows the coflow's flows on each port where it has more than its allowance, and frees what
    /// they give up. Says whether there was such a port.
    pub(crate) fn cut_back(
        &mut self,
        coflow: &Observed,
        allowance: impl Fn(PortId) -> f64,
    ) -> bool {
        let mut has_excess = false;
        for load in self.granted_to(coflow) {
            let excess = load.weight - allowance(load.port);
            if excess > 0.0 {
                self.tally.add(load.port, excess / load.weight);
                has_excess = true;
            }
        }
        for (&path, rate) in coflow
            .paths
            .iter()
            .zip(&mut self.rates[coflow.first_flow..])
        {
            let mut part = 0.0_f64;
            self.topology
                .for_ports(path, |port| part = part.max(self.tally.get(port)));
            let cut = rate.0 * part;
            rate.0 -= cut;
            self.topology
                .for_ports(path, |port| self.ports.free[port.index()] += cut);
        }
        self.tally.clear();
        has_excess
    }

    /// Gives each flow its weight times `scale`, out of capacity that was never freed.
    pub(crate) fn add_rates(&mut self, coflow: &Observed, weights: &[f64], scale: f64) {
        for (rate, weight) in self.rates[coflow.first_flow..].iter_mut().zip(weights) {
            rate.0 += weight * scale;
        }
    }
}
