//! Starting from what was saved.

use convoy_scheduler::{HostId, Route, Scheduler, Settings, Timestamp};

use super::{Cluster, Config, Effects, Receipt, cadence::Cadence};
use crate::{Hello, HostRecord, Record, Saved};

impl Cluster {
    /// Running coflows come back with no progress and no hosts connected. Daemons' reports rebuild the rest.
    pub fn new(config: Config, settings: Settings, saved: Saved, now: Timestamp) -> Self {
        let mut cluster = Self {
            cadence: Cadence::new(config.sync),
            config,
            scheduler: Scheduler::new(settings),
            alpha: 0.0,
            next_patrol: now,
            hosts: Vec::new(),
            host_ids: Default::default(),
            sessions: 0,
            last_id: saved.last_id,
            running: Default::default(),
            running_flows: 0,
            shared: Default::default(),
            keys: Default::default(),
            closing: Default::default(),
            history: Default::default(),
            stories: Default::default(),
            effects: Effects::default(),
            recorded: 0,
        };
        for HostRecord {
            name,
            incarnation,
            link,
        } in saved.hosts
        {
            if saved.running.is_empty() {
                cluster.record(Record::HostForgotten(name));
            } else {
                // They count toward port occupancy while they reconnect, or every coflow would look wide.
                cluster.seat(
                    Hello {
                        name,
                        incarnation,
                        link,
                        ..Hello::default()
                    },
                    now,
                );
            }
        }
        for (header, result) in saved.ended {
            cluster.remember_key(
                &header.key,
                Receipt {
                    coflow: header.id,
                    first: 0,
                },
            );
            cluster.archive(result, header.key.map(|(key, _)| key));
        }
        for (header, batches) in saved.running {
            let id = header.id;
            cluster.open(header, now);
            for batch in batches {
                let routes: Vec<Route> = (batch.flows.iter())
                    .map(|flow| Route {
                        source: cluster.expected(&flow.source, now),
                        destination: cluster.expected(&flow.destination, now),
                    })
                    .collect();
                cluster.extend(id, &batch, &routes);
            }
            cluster.end_if_done(id, now);
        }
        cluster.cadence.hurry(now);
        cluster
    }

    fn expected(&mut self, name: &str, now: Timestamp) -> HostId {
        match self.host_ids.get(name) {
            Some(&id) => id,
            None => self.seat(
                Hello {
                    name: name.to_owned(),
                    ..Hello::default()
                },
                now,
            ),
        }
    }
}
