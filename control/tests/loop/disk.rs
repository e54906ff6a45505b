//! A store that keeps what was synced and loses the rest.

use std::collections::BTreeMap;

use convoy_control::{Batch, CoflowId, Header, HostRecord, Record, Saved, Summary};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) unsynced: Vec<Record>,
    /// Records synced since the coordinator started.
    pub(crate) synced: u64,
    last_id: CoflowId,
    hosts: BTreeMap<String, HostRecord>,
    coflows: BTreeMap<CoflowId, (Header, Vec<Batch>, Option<Summary>)>,
}

impl Disk {
    pub(crate) fn sync(&mut self) {
        for record in std::mem::take(&mut self.unsynced) {
            self.synced += 1;
            match record {
                Record::Coflow(header) => {
                    self.last_id = self.last_id.max(header.id);
                    let id = header.id;
                    self.coflows.entry(id).or_default().0 = header;
                }
                Record::Flows(id, batch) => self.coflows.get_mut(&id).unwrap().1.push(batch),
                Record::Ended(result, _) => {
                    let id = result.id;
                    self.coflows.get_mut(&id).unwrap().2 = Some(result);
                }
                Record::Expired(id) => drop(self.coflows.remove(&id)),
                Record::Host(host) => drop(self.hosts.insert(host.name.clone(), host)),
                Record::HostForgotten(name) => drop(self.hosts.remove(&name)),
                _ => {}
            }
        }
    }

    pub(crate) fn after_crash(&mut self) -> Saved {
        (self.unsynced, self.synced) = (Vec::new(), 0);
        let mut saved = Saved {
            last_id: self.last_id,
            hosts: self.hosts.values().cloned().collect(),
            ..Saved::default()
        };
        for (header, batches, result) in self.coflows.values().cloned() {
            match result {
                Some(result) => saved.ended.push((header, result)),
                None => saved.running.push((header, batches)),
            }
        }
        saved
    }
}
