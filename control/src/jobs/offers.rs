//! What the live hosts have to offer to jobs.

use std::{collections::BTreeMap, time::Duration};

use convoy_placement::{BatchHost, Node, RunQueue};
use convoy_scheduler::Timestamp;

use super::{Exec, JobId, Jobs, Reservation, network::Network};
use crate::{
    Cluster, HostState, Refusal,
    hosts::{Host, HostLoad, NO_HOSTS, WorkerCall},
};

/// How long placement waits for daemons that are just joining, as all are after a restart.
const JOINING: Duration = Duration::from_millis(1250);
/// The workers that a host with no `--slots` takes, so that weightless tasks cannot flood it with
/// processes.
const DEFAULT_SLOTS: usize = 256;

/// A host that is up and takes workers.
pub(super) struct Offer<'a> {
    host: &'a Host,
    load: &'a HostLoad,
    call: &'a WorkerCall,
    commitments: Commitments,
}

/// What running jobs hold of one host.
#[derive(Default)]
struct Commitments {
    /// By all jobs but the one being placed.
    others: Reservation,
    /// The cores that those jobs would take if they could.
    others_want: f64,
    /// The cores of the job being placed, which count as free.
    own_cores: f64,
}

impl<'a> Offer<'a> {
    fn of(host: &'a Host) -> Option<Self> {
        if host.state() != HostState::Up {
            return None;
        }
        Some(Self {
            host,
            load: host.load()?,
            call: host.worker_call()?,
            commitments: Commitments::default(),
        })
    }

    pub(super) fn suits(&self, exec: &Exec) -> bool {
        let is_granted = |tenant: &str| {
            self.call
                .exec_tenants
                .iter()
                .any(|granted| granted == tenant)
        };
        match exec {
            Exec::Nothing => true,
            Exec::WordCount => self.call.counts_words,
            Exec::Commands => self.call.allow_exec,
            Exec::CommandsOf(tenant) => self.call.allow_exec && is_granted(tenant),
        }
    }

    /// What no job has reserved of it.
    pub(super) fn free(&self) -> Node {
        self.without(&self.commitments.others)
    }

    /// What it would have free if nothing ran there.
    pub(super) fn whole(&self) -> Node {
        self.without(&Reservation::default())
    }

    fn without(&self, reserved: &Reservation) -> Node {
        let slots = self
            .load
            .slots
            .map_or(DEFAULT_SLOTS, |slots| slots as usize);
        let mut node = Node::new(&self.load.name, (self.load.cores - reserved.cores).max(0.0));
        node.slots = Some(slots.saturating_sub(reserved.workers));
        node.rack = self.host.rack.as_deref().map(String::from);
        node.memory = self.load.memory;
        node.resources.clone_from(&self.load.resources);
        for (name, &amount) in &reserved.resources {
            node.reserve(name, amount);
        }
        node
    }

    pub(super) fn run_queue(&self) -> Option<RunQueue> {
        self.load.run_queue
    }

    pub(super) fn for_batch(&self) -> BatchHost {
        BatchHost {
            node: self.free(),
            running: self.commitments.others_want,
            window: self.load.background_window(),
        }
    }

    fn for_stream_job(&self, network: &Network) -> Node {
        let Commitments {
            others, own_cores, ..
        } = &self.commitments;
        let rank = self.load.rank_beside(others.cores, *own_cores);
        let mut node = self.free();
        network.describe(self.host, &mut node);
        node.rank = Some(rank.rank);
        node.erratic = rank.erratic;
        node
    }
}

impl Jobs {
    /// In order of name. What job `own` holds counts as free.
    pub(super) fn offers<'a>(&self, own: Option<JobId>, cluster: &'a Cluster) -> Vec<Offer<'a>> {
        let mut commitments = self.commitments(own);
        let mut offers: Vec<Offer> = cluster.hosts.listed().filter_map(Offer::of).collect();
        for offer in &mut offers {
            offer.commitments = commitments.remove(&*offer.host.name).unwrap_or_default();
        }
        offers
    }

    fn commitments(&self, own: Option<JobId>) -> BTreeMap<&str, Commitments> {
        let mut by_host: BTreeMap<&str, Commitments> = BTreeMap::new();
        for job in self.table.running() {
            for (host, reservation) in &job.progress.reserved {
                let commitments = by_host.entry(host).or_default();
                if Some(job.id) == own {
                    commitments.own_cores = reservation.cores;
                    continue;
                }
                commitments.others.add(reservation);
                commitments.others_want += if job.spec.is_batch() {
                    BatchHost::wanted(reservation.workers, reservation.cores)
                } else {
                    reservation.cores
                };
            }
        }
        by_host
    }

    /// The nodes for a stream job.
    pub(crate) fn nodes(
        &self,
        own: Option<JobId>,
        exec: &Exec,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Vec<Node> {
        let network = Network::measure(cluster, own, now);
        let offers = self.offers(own, cluster);
        let suitable = offers.iter().filter(|offer| offer.suits(exec));
        suitable
            .map(|offer| offer.for_stream_job(&network))
            .collect()
    }

    /// Refuses if no host would take such a job's workers.
    pub(crate) fn check_hosts(&self, exec: &Exec, cluster: &Cluster) -> Result<(), Refusal> {
        let offers = || cluster.hosts.listed().filter_map(Offer::of);
        if offers().next().is_none() {
            return Err(Refusal::HostAbsent(NO_HOSTS.into()));
        }
        if !offers().any(|offer| offer.suits(exec)) {
            let grant = match exec {
                Exec::WordCount => {
                    return Err(Refusal::Conflict(
                        "the job has an input, but no connected daemon has a --root and is recent \
                         enough to count words"
                            .into(),
                    ));
                }
                Exec::CommandsOf(tenant) => format!(" --grant {tenant}=exec"),
                Exec::Nothing | Exec::Commands => String::new(),
            };
            return Err(Refusal::Conflict(format!(
                "the job has a command, but no connected daemon was started with --allow-exec{grant}"
            )));
        }
        Ok(())
    }

    /// Whether a request that has `waited` so long should wait some more for hosts.
    pub(crate) fn awaits_hosts(cluster: &Cluster, waited: Duration, now: Timestamp) -> bool {
        let may_wait = waited < JOINING || cluster.clock.is_worth_waiting(waited, now);
        may_wait && Self::hosts_are_joining(cluster, now)
    }

    fn hosts_are_joining(cluster: &Cluster, now: Timestamp) -> bool {
        let is_expected = |host: &&Host| match host.state() {
            HostState::Up => true,
            HostState::Down | HostState::Silent => cluster.clock.hosts_are_reconnecting(now),
            HostState::Draining => false,
        };
        let expected = cluster.hosts.listed().filter(is_expected).count();
        let offering = cluster.hosts.listed().filter_map(Offer::of).count();
        offering < expected.max(1)
    }
}
