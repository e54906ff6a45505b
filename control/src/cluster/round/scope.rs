//! From what has changed to what a round must compute again.

use convoy_scheduler::{HostId, Owner, PortId, Reach};

use super::users::{Scope, Users};
use crate::{
    cluster::{Cluster, agenda::Changes, footprint::Footprint},
    hosts::Host,
};

impl Cluster {
    /// Also returns the senders for which nothing has changed but some coflow's queue.
    pub(super) fn scope_of(&mut self, mut changes: Changes) -> (Scope, Vec<HostId>) {
        self.refresh_links(&mut changes);
        changes.coflows.extend(&self.deadlines);
        let mut ports = std::mem::take(&mut changes.ports);
        if changes.everything {
            self.forget_users();
            changes.coflows.extend(self.running.keys());
            ports = self.rounds.links.topology().all_ports().collect();
        }
        for &host in &changes.hosts {
            ports.extend([PortId::uplink(host), PortId::downlink(host)]);
        }
        let reordered = self.change_queues(&mut changes);
        let reach = self.update_reaches(&changes);
        let changed = Scope {
            coflows: changes.coflows.into_iter().collect(),
            ports,
        };
        let topology = self.rounds.links.topology();
        let users = &mut self.rounds.users;
        let scope = users.take_scope(changed, reach, &self.running, topology);
        (scope, reordered)
    }

    /// Reads the hosts again, if any has changed.
    fn refresh_links(&mut self, changes: &mut Changes) {
        let rounds = &mut self.rounds;
        let has_new_hosts = self.hosts.slots().len() != rounds.responsive.len();
        if changes.hosts.is_empty() && !changes.everything && !has_new_hosts {
            return;
        }
        let links = self.hosts.links();
        let present_hosts = links.present_hosts();
        // Among fewer hosts, any coflow may count as wide.
        changes.everything |= present_hosts < rounds.present_hosts;
        changes.everything |= !links.topology().extends(rounds.links.topology());
        rounds.users.resize(links.topology());
        rounds.responsive = self.hosts.slots().iter().map(Host::is_responsive).collect();
        rounds.present_hosts = present_hosts;
        rounds.links = links;
    }

    /// For a round that has every port in its scope. Racks' ports may have other numbers now.
    fn forget_users(&mut self) {
        self.rounds.users = Users::default();
        self.rounds.users.resize(self.rounds.links.topology());
        for coflow in self.running.values_mut() {
            coflow.footprint = Footprint::empty(coflow.flows.len());
        }
    }

    /// Moves coflows to their new queues. Those for which that can alter a rate count as changed,
    /// and the others' senders are returned.
    fn change_queues(&mut self, changes: &mut Changes) -> Vec<HostId> {
        let settings = self.scheduler.settings();
        let users = &mut self.rounds.users;
        let mut reordered = Vec::new();
        for id in std::mem::take(&mut changes.queues) {
            let Some(coflow) = self.running.get_mut(&id) else {
                continue;
            };
            coflow.requeue(settings, self.rounds.present_hosts);
            let footprint = &coflow.footprint;
            let shares_ports = footprint.ports().any(|port| users.of(port).len() > 1);
            if settings.queue_matters(&coflow.history, shares_ports) {
                changes.coflows.insert(id);
                continue;
            }
            for port in footprint.ports().filter(|port| port.is_uplink()) {
                let mut on_port = users.of_mut(port).iter_mut();
                if let Owner::Host(host) = self.rounds.links.topology().owner(port)
                    && let Some(user) = on_port.find(|user| user.place.coflow == id)
                {
                    user.place.queue = coflow.history.queue();
                    reordered.push(host);
                }
            }
        }
        reordered
    }

    /// Returns the widest reach that a changed coflow has or had.
    fn update_reaches(&mut self, changes: &Changes) -> Reach {
        let settings = self.scheduler.settings();
        let mut widest = Reach::Ports;
        for &id in &changes.coflows {
            let mut reach = Reach::Ports;
            let coflow = self.running.get_mut(&id);
            if let Some(coflow) = coflow.filter(|coflow| coflow.has_running_flows()) {
                coflow.requeue(settings, self.rounds.present_hosts);
                reach = settings.reach(&coflow.history, coflow.declares_sizes());
            }
            widest = widest.max(self.rounds.users.set_reach(id, reach));
        }
        widest
    }
}
