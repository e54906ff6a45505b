//! Which coflows use each port, and so whose rates a change can reach.

use std::collections::{BTreeMap, BTreeSet};

use convoy_scheduler::{PortId, Reach, Topology};
use rustc_hash::FxHashSet;

use crate::{CoflowId, cluster::coflow::Coflow, hosts::Place};

/// A coflow on one port.
#[derive(Clone, Copy)]
pub(super) struct User {
    pub(super) place: Place,
    /// Bytes a second.
    pub(super) rate: f64,
    /// As in its stake.
    pub(super) is_granted: bool,
    pub(super) leaves_rack: bool,
}

/// What one round computes again. No other coflow uses any of its ports.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) coflows: Vec<CoflowId>,
    pub(super) ports: Vec<PortId>,
}

#[derive(Default)]
pub(super) struct Users {
    /// By port, most urgent first.
    by_port: Vec<Vec<User>>,
    /// The coflows whose reach is [`Reach::Equals`], and those whose reach is [`Reach::Everyone`].
    equals: BTreeSet<CoflowId>,
    far_reaching: BTreeSet<CoflowId>,
}

impl Users {
    pub(super) fn of(&self, port: PortId) -> &[User] {
        &self.by_port[port.index()]
    }

    pub(super) fn of_mut(&mut self, port: PortId) -> &mut [User] {
        &mut self.by_port[port.index()]
    }

    pub(super) fn is_used(&self, port: PortId) -> bool {
        let users = self.by_port.get(port.index());
        users.is_some_and(|users| !users.is_empty())
    }

    pub(super) fn has_far_reaching(&self) -> bool {
        !self.far_reaching.is_empty()
    }

    pub(super) fn resize(&mut self, topology: &Topology) {
        self.by_port.resize_with(topology.port_count(), Vec::new);
    }

    /// Lists a coflow on its ports, after all that are more urgent.
    pub(super) fn add(&mut self, coflow: &Coflow, place: Place) {
        for stake in coflow.footprint.stakes() {
            self.by_port[stake.port.index()].push(User {
                place,
                rate: stake.rate,
                is_granted: stake.is_granted,
                leaves_rack: stake.leaves_rack,
            });
        }
    }

    /// Notes the reach of a coflow that has changed, and returns the wider of that and its last.
    pub(super) fn set_reach(&mut self, id: CoflowId, reach: Reach) -> Reach {
        let mut earlier = Reach::Ports;
        if self.equals.remove(&id) {
            earlier = Reach::Equals;
        }
        if self.far_reaching.remove(&id) {
            earlier = Reach::Everyone;
        }
        match reach {
            Reach::Ports => false,
            Reach::Equals => self.equals.insert(id),
            Reach::Everyone => self.far_reaching.insert(id),
        };
        reach.max(earlier)
    }

    /// Everything that these coflows and ports bear on, directly or through others. `reach` is the
    /// widest that one of the coflows has or had. The scope's ports are left with no users.
    pub(super) fn take_scope(
        &mut self,
        changed: Scope,
        reach: Reach,
        running: &BTreeMap<CoflowId, Coflow>,
        topology: &Topology,
    ) -> Scope {
        let mut search = Search::new(topology);
        for port in changed.ports {
            search.add_port(port, self);
        }
        search.unvisited.extend(changed.coflows);
        let reaches_any = reach != Reach::Ports || !search.unvisited.is_empty();
        if reaches_any && (reach == Reach::Everyone || self.has_far_reaching()) {
            search.unvisited.extend(running.keys());
        }

        let mut has_equals = reach == Reach::Equals;
        if has_equals {
            search.unvisited.extend(&self.equals);
        }
        while let Some(id) = search.next_coflow() {
            let Some(coflow) = running.get(&id).filter(|coflow| !coflow.has_ended()) else {
                continue;
            };
            search.scope.coflows.push(id);
            if !has_equals && self.equals.contains(&id) {
                has_equals = true;
                search.unvisited.extend(&self.equals);
            }
            for port in coflow.footprint.ports() {
                search.add_port(port, self);
            }
            for flow in &coflow.flows[coflow.footprint.flows_seen..] {
                topology.visit_ports(flow.route, |port| search.add_port(port, self));
            }
        }
        search.scope
    }
}

/// A walk from coflows to their ports, and from ports to their users.
struct Search {
    scope: Scope,
    unvisited: Vec<CoflowId>,
    visited: FxHashSet<CoflowId>,
    /// By port, whether it is in the scope.
    has_port: Vec<bool>,
}

impl Search {
    fn new(topology: &Topology) -> Self {
        Self {
            scope: Scope::default(),
            unvisited: Vec::new(),
            visited: FxHashSet::default(),
            has_port: vec![false; topology.port_count()],
        }
    }

    fn next_coflow(&mut self) -> Option<CoflowId> {
        loop {
            let id = self.unvisited.pop()?;
            let is_new = self.visited.insert(id);
            if is_new {
                return Some(id);
            }
        }
    }

    fn add_port(&mut self, port: PortId, users: &mut Users) {
        if self.has_port[port.index()] {
            return;
        }
        self.has_port[port.index()] = true;
        self.scope.ports.push(port);
        let former = users.by_port[port.index()].drain(..);
        self.unvisited.extend(former.map(|user| user.place.coflow));
    }
}
