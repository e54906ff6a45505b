//! A store that keeps whole transactions, and can be taken back in time.

use std::collections::BTreeMap;

use convoy_control::{
    Batch, CoflowId, CoflowView, FlowSpec, Header,
    copy::Request,
    jobs::{JobChange, JobProgress, StoredJob, StoredJobs},
    log::{Entry, Stored},
};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) transactions: Vec<Vec<Entry>>,
}

#[derive(Default)]
struct StoredCoflow {
    header: Header,
    batches: Vec<Batch>,
    copies: Vec<Request>,
    result: Option<CoflowView>,
}

impl Disk {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.transactions.iter().flatten()
    }

    /// Every flow that was written for a coflow.
    pub(crate) fn flows(&self, coflow: CoflowId) -> impl Iterator<Item = &FlowSpec> {
        self.entries().flat_map(move |entry| match entry {
            Entry::Flows(id, batch) if *id == coflow => &batch.flows[..],
            _ => &[],
        })
    }

    pub(crate) fn load(&self) -> (Stored, StoredJobs) {
        let mut stored = Stored::default();
        let mut coflows: BTreeMap<CoflowId, StoredCoflow> = BTreeMap::new();
        let mut hosts = BTreeMap::new();
        let mut racks = BTreeMap::new();
        let mut tenants = BTreeMap::new();
        let mut keys = BTreeMap::new();
        let mut jobs = Jobs::default();
        for entry in self.entries().cloned() {
            match entry {
                Entry::Coflow(header) => {
                    let id = header.id;
                    stored.last_id = stored.last_id.max(id);
                    coflows.entry(id).or_default().header = header;
                }
                Entry::Flows(id, batch) => coflows.get_mut(&id).unwrap().batches.push(batch),
                Entry::Copies(id, request) => coflows.get_mut(&id).unwrap().copies.push(request),
                Entry::Ended(result, _) => {
                    let coflow = coflows.get_mut(&result.summary.id).unwrap();
                    assert!(
                        coflow.result.replace(result).is_none(),
                        "a coflow ended twice"
                    );
                }
                Entry::Expired(id) => {
                    coflows.remove(&id);
                }
                Entry::Key(retained) => {
                    keys.insert(retained.key.clone(), retained);
                }
                Entry::KeyExpired(key) => {
                    keys.remove(&key);
                }
                Entry::Host(host) => {
                    hosts.insert(host.record.name.clone(), host);
                }
                Entry::HostForgotten(name) => {
                    hosts.remove(&name);
                }
                Entry::Rack(rack) => {
                    racks.insert(rack.name.clone(), rack);
                }
                Entry::RackForgotten(name) => {
                    racks.remove(&name);
                }
                Entry::Terms(id, terms) => {
                    stored.terms.insert(id, terms);
                }
                Entry::Tenant(tenant) => {
                    tenants.insert(tenant.name.clone(), tenant);
                }
                Entry::TenantForgotten(name) => {
                    tenants.remove(&name);
                }
                Entry::Settings(_) | Entry::Relays(..) => {}
                Entry::Job(change) => jobs.apply(change),
            }
        }
        for StoredCoflow {
            header,
            batches,
            copies,
            result,
        } in coflows.into_values()
        {
            match result {
                Some(result) => stored.ended.push((header, result)),
                None => {
                    stored
                        .copies
                        .extend(copies.into_iter().map(|request| (header.id, request)));
                    stored.running.push((header, batches));
                }
            }
        }
        stored.hosts = hosts.into_values().collect();
        stored.racks = racks.into_values().collect();
        stored.tenants = tenants.into_values().collect();
        stored.keys = keys.into_values().collect();
        let jobs = StoredJobs {
            last_id: jobs.last_id,
            jobs: jobs.by_id.into_values().collect(),
        };
        (stored, jobs)
    }
}

#[derive(Default)]
struct Jobs {
    last_id: u64,
    by_id: BTreeMap<u64, StoredJob>,
}

impl Jobs {
    fn apply(&mut self, change: JobChange) {
        match change {
            JobChange::Admitted(id, spec) => {
                self.last_id = self.last_id.max(id);
                let job = StoredJob {
                    id,
                    spec,
                    progress: JobProgress::default(),
                    workers: BTreeMap::new(),
                };
                self.by_id.insert(id, job);
            }
            JobChange::Progress(id, progress) => self.job(id).progress = *progress,
            JobChange::Worker(id, number, worker) => {
                // Through JSON, which leaves out what is not stored.
                let stored = serde_json::from_value(serde_json::json!(worker)).unwrap();
                self.job(id).workers.insert(number, stored);
            }
            JobChange::WorkerExpired(id, number) => {
                self.job(id).workers.remove(&number);
            }
            JobChange::Expired(id) => {
                self.by_id.remove(&id);
            }
        }
    }

    fn job(&mut self, id: u64) -> &mut StoredJob {
        self.by_id.get_mut(&id).unwrap()
    }
}
