//! From the users of a round's ports to what hosts and racks are told and show.

use convoy_scheduler::{HostId, Owner, PortId, Rate};

use crate::cluster::Cluster;

impl Cluster {
    /// Records what is granted on the ports of a round's scope.
    pub(super) fn publish_ports(&mut self, ports: &[PortId]) {
        let topology = self.rounds.links.topology().clone();
        let mut leavers = Vec::new();
        for &port in ports {
            let users = self.rounds.users.of(port);
            let granted = Rate(users.iter().fold(0.0, |sum, user| sum + user.rate));
            match topology.owner(port) {
                Owner::Host(id) => {
                    let host = &mut self.hosts[id];
                    *host.granted.of_mut(port) = granted;
                    if port.is_uplink() {
                        host.sends_out = users.iter().any(|user| user.leaves_rack);
                        leavers.extend(host.sends_out.then_some(id));
                        self.publish_order(id);
                    }
                }
                Owner::Rack(rack) => {
                    let uplink = &mut self.hosts.uplinks[rack];
                    *uplink.granted.of_mut(port) = granted;
                    if port.is_uplink() {
                        uplink.senders = 0;
                    }
                }
            }
        }
        // A scope that has a rack's uplink has all the hosts that send through it.
        for host in leavers {
            self.hosts.count_rack_sender(host);
        }
    }

    /// Has a host told if its order has changed.
    pub(super) fn publish_order(&mut self, id: HostId) {
        let users = self.rounds.users.of(PortId::uplink(id)).iter();
        let order = users.filter(|user| user.is_granted).map(|user| user.place);
        let is_sending = order.clone().next().is_some();
        if is_sending {
            self.rounds.senders.insert(id);
        } else {
            self.rounds.senders.remove(&id);
        }
        let Some(session) = &mut self.hosts[id].session else {
            return;
        };
        if !order.clone().eq(session.order.iter().copied()) {
            session.order = order.collect();
            session.outbox.order_changed = true;
            if is_sending {
                self.hosts.wake(id);
            }
        }
        self.check_bulk_pace(id);
    }

    /// Notes that the grants allow for all that a host has reported.
    pub(in crate::cluster) fn reflect_reports(&mut self, id: HostId) {
        let Some(session) = &mut self.hosts[id].session else {
            return;
        };
        let must_hear = session.handed_over && !session.order.is_empty();
        session.reflects = session.last_report;
        session.handed_over = false;
        if must_hear {
            self.hosts.wake(id);
        }
    }
}
