//! Starting from what was stored.

use convoy_scheduler::{Route, Scheduler, Settings, Timestamp};

use super::{
    Cluster, Config, Receipt,
    agenda::{Agenda, Change},
    membership::Audience,
    tenants::Tenants,
};
use crate::{
    Batch, CoflowView, Header, Hello, Status,
    clock::ContactClock,
    copy,
    hosts::Host,
    log::{Entry, Log, Stored, StoredHost},
    numbers::Numbers,
    terms::StoredTerms,
};

impl Cluster {
    /// Running coflows come back with no progress and no hosts connected. Daemons' reports rebuild
    /// the rest.
    pub(crate) fn restore(
        config: Config,
        settings: Settings,
        mut stored: Stored,
        log: Log,
        now: Timestamp,
    ) -> Self {
        let mut cluster = Self {
            agenda: Agenda::new(config.sync),
            rounds: Default::default(),
            config,
            hosts: Default::default(),
            tenants: Tenants::restore(stored.tenants),
            clock: ContactClock::start(now),
            log,
            scheduler: Scheduler::new(settings),
            alpha: 0.0,
            next_timeout_check: now,
            next_estimate: now,
            audience: Audience::Anybody,
            mismatches: Default::default(),
            numbers: Numbers::after(stored.last_id.0),
            last_written: stored.last_id,
            running: Default::default(),
            running_flows: 0,
            joinable: Default::default(),
            followers: Default::default(),
            deadlines: Default::default(),
            chained: Default::default(),
            precedents: Default::default(),
            bursts: Default::default(),
            habits: Default::default(),
            keys: Default::default(),
            after_write: Default::default(),
            history: Default::default(),
            profiles: Default::default(),
            traffic: Default::default(),
            notebook: Default::default(),
        };
        for rack in &stored.racks {
            cluster.insert_uplink(rack);
        }
        let spread = cluster.rejoin_spread(stored.hosts.len());
        cluster.clock.allow_for_spread(spread);
        for host in stored.hosts {
            if stored.running.is_empty() {
                cluster.log.append(Entry::HostForgotten(host.record.name));
            } else {
                cluster.restore_host(host);
            }
        }
        cluster.keys.restore(stored.keys);
        for (header, result) in stored.ended {
            if let Some(key) = &header.key {
                cluster.keys.insert(key, Receipt::of_first_flows(header.id));
            }
            cluster.restore_precedent(&header, &result);
            cluster.archive(header, result);
        }
        for (header, mut batches) in stored.running {
            let flows = batches.iter_mut().flat_map(|batch| &mut batch.flows);
            flows.for_each(copy::unguard);
            let terms = stored.terms.remove(&header.id).unwrap_or_default();
            cluster.restore_coflow(header, terms, &batches, now);
        }
        for (id, request) in stored.copies {
            cluster.insert_copies(id, &request);
        }
        cluster.plan_relays(now);
        cluster.agenda.hurry(Change::Everything, now);
        cluster
    }

    /// Hosts count toward port occupancy while they reconnect, or every coflow would look wide.
    fn restore_host(&mut self, stored: StoredHost) {
        let hello = Hello {
            name: stored.record.name,
            incarnation: stored.record.incarnation,
            link: stored.record.link,
            ..Hello::default()
        };
        let mut host = Host::new(hello, self.config.utilization, self.clock.now());
        host.origin = stored.origin;
        host.rack = stored.rack.map(Into::into);
        self.hosts.insert(host);
    }

    fn restore_precedent(&mut self, header: &Header, result: &CoflowView) {
        let summary = &result.summary;
        let is_a_run = !header.name.is_empty() && (result.direct || !header.shared);
        if is_a_run && summary.status == Status::Completed {
            let name = result.owner().scope(&header.name);
            self.precedents
                .note_totals(&name, summary.sent, summary.flows as usize);
        }
    }

    fn restore_coflow(
        &mut self,
        header: Header,
        terms: StoredTerms,
        batches: &[Batch],
        now: Timestamp,
    ) {
        let id = header.id;
        self.insert_coflow(header, terms, now);
        for batch in batches {
            let mut routes = Vec::with_capacity(batch.flows.len());
            for flow in &batch.flows {
                routes.push(Route {
                    source: self.expect_host(&flow.source),
                    destination: self.expect_host(&flow.destination),
                });
            }
            self.insert_flows(id, batch, &routes);
        }
        self.begin_waiting(id, now);
        if let Some(coflow) = self.running.get_mut(&id) {
            coflow.announceable = coflow.flow_count();
            if coflow.awaited.is_empty() {
                coflow.announced = coflow.announceable;
            }
        }
        self.end_if_done(id, now);
    }
}
