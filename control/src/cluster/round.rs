//! One round: from the flows that want bandwidth to the grants that daemons are told.

mod demand;

use convoy_scheduler::{Fabric, Flow, Rate, Timestamp};

use self::demand::{Claim, Claims};
use super::{Cluster, coflow::Coflow, host::Presence};
use crate::{CoflowId, Record};

/// A grant is sent again when it falls at all, or rises by more than this share.
const NOTICEABLE_RISE: f64 = 0.002;

impl Cluster {
    pub(super) fn round(&mut self, now: Timestamp) {
        let capacity: Vec<Rate> = (self.hosts.iter())
            .map(|host| {
                if host.presence == Presence::Member {
                    host.usable
                } else {
                    Rate(0.0)
                }
            })
            .collect();
        let fabric = Fabric {
            uplinks: capacity.clone(),
            downlinks: capacity,
        };
        let responsive: Vec<bool> = self.hosts.iter().map(|host| host.is_responsive()).collect();

        let mut coflows: Vec<&mut Coflow> = self
            .running
            .values_mut()
            .filter(|coflow| !coflow.live.is_empty())
            .collect();
        coflows.sort_by_key(|coflow| coflow.history.arrival());
        let mut claims = Claims::default();
        for coflow in &mut coflows {
            claim(coflow, &responsive, &mut claims, now);
        }
        let histories = coflows
            .iter_mut()
            .map(|coflow| &mut coflow.history)
            .collect();
        let allocation = claims.allocate(&mut self.scheduler, now, fabric, histories);
        self.alpha = allocation.alpha;

        let mut orders: Vec<Vec<(CoflowId, u8)>> = vec![Vec::new(); self.hosts.len()];
        self.hosts
            .iter_mut()
            .for_each(|host| host.load = (0.0, 0.0));
        let mut widened = Vec::new();
        for position in allocation.order {
            let coflow = &mut *coflows[position];
            let entry = (coflow.header.id, coflow.history.queue());
            let mut granted = claims.of(position).peekable();
            for &index in &coflow.live {
                let flow = &mut coflow.flows[index as usize];
                let rate = granted
                    .next_if(|claim| claim.index == index)
                    .map_or(0.0, |claim| claim.rate);
                self.hosts[flow.route.destination.0 as usize].load.1 += rate;
                let sender = &mut self.hosts[flow.route.source.0 as usize];
                sender.load.0 += rate;
                let order = &mut orders[flow.route.source.0 as usize];
                if order.last() != Some(&entry) {
                    order.push(entry);
                }
                let unchanged = |old: Rate| {
                    rate >= old.0 * (1.0 - 1e-9) && rate <= old.0 * (1.0 + NOTICEABLE_RISE)
                };
                if !flow.grant.is_some_and(unchanged) {
                    flow.grant = Some(Rate(rate));
                    if !std::mem::replace(&mut flow.grant_queued, true) {
                        sender.tell(&mut self.effects, |line| {
                            line.grants.push(entry.0.flow(index))
                        });
                    }
                }
            }
            if coflow.history.is_wide() && !std::mem::replace(&mut coflow.header.wide, true) {
                widened.push(Record::Coflow(coflow.header.clone()));
            }
        }
        widened.into_iter().for_each(|record| self.record(record));

        self.cadence
            .allow_for(orders.iter().filter(|order| !order.is_empty()).count());
        for (host, order) in self.hosts.iter_mut().zip(orders) {
            let Some(line) = &mut host.line else { continue };
            line.reflects = line.last_report;
            let changed = line.order != order;
            line.reordered |= changed;
            line.order = order;
            if (std::mem::take(&mut line.lent) || changed) && !line.order.is_empty() {
                host.wake(&mut self.effects);
            }
        }
    }
}

/// Lists the flows of `coflow` that could move bytes through ports now.
fn claim(coflow: &mut Coflow, responsive: &[bool], claims: &mut Claims, now: Timestamp) {
    coflow
        .live
        .retain(|&index| coflow.flows[index as usize].is_running());
    let mut backlog = false;
    for &index in &coflow.live {
        let flow = &coflow.flows[index as usize];
        let (source, destination) = (
            flow.route.source.0 as usize,
            flow.route.destination.0 as usize,
        );
        if flow.drained || source == destination || !responsive[source] || !responsive[destination]
        {
            continue;
        }
        backlog |= flow.demand.is_none();
        claims.push(Claim {
            index,
            flow: Flow {
                route: flow.route,
                sent: flow.sent - flow.forgiven,
                size: flow.size,
            },
            demand: flow.demand.map(|rate| rate.0),
            floored: flow.payload.is_stream() || flow.demand.is_some(),
            rate: 0.0,
        });
    }
    claims.next_coflow();
    if backlog {
        coflow.observe_backlog(now);
    }
}
