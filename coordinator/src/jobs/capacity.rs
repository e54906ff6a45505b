//! What the live hosts have to offer.

use std::{collections::HashMap, time::Duration};

use convoy_control::HostState;
use convoy_placement::{BatchHost, Node};
use tokio::time::Instant;
use tonic::Status;

use super::{Jobs, entry::Share};
use crate::loads::HostLoad;

/// The workers that a host with no `--slots` takes, so that weightless tasks cannot flood it with processes.
const MOST_WORKERS: usize = 256;
/// How long a request waits for daemons that are just joining.
const JOINING: Duration = Duration::from_secs(1);

/// A live host that takes workers.
pub(super) struct Offer {
    pub(super) load: HostLoad,
    pub(super) allow_exec: bool,
    /// By all jobs but the one being placed.
    pub(super) used: Share,
    /// The cores that those jobs would take if they could.
    wanted: f64,
    own: f64,
}

impl Offer {
    /// Its free capacity and slots.
    pub(super) fn node(&self) -> Node {
        let mut node = Node::new(
            self.load.name(),
            (self.load.cores() - self.used.cores).max(0.0),
        );
        node.slots = Some(
            self.load
                .slots()
                .unwrap_or(MOST_WORKERS)
                .saturating_sub(self.used.workers),
        );
        node
    }

    pub(super) fn batch_host(&self) -> BatchHost {
        BatchHost {
            node: self.node(),
            running: self.wanted,
            window: self.load.background(),
        }
    }
}

impl Jobs {
    /// What job `own` holds counts as free.
    pub(super) fn offers(&self, own: Option<u64>) -> Vec<Offer> {
        let (live, ledger) = (self.loads.live(), self.ledger.lock());
        let (mut used, mut held) = (HashMap::<&str, (Share, f64)>::new(), HashMap::new());
        for id in &ledger.running {
            for (host, share) in &ledger.jobs[id].progress.reserved {
                if Some(*id) == own {
                    held.insert(host.as_str(), share.cores);
                } else {
                    let (total, wanted) = used.entry(host).or_default();
                    let batch = ledger.jobs[id].spec.is_batch();
                    *wanted += if batch {
                        BatchHost::wanted(share.workers, share.cores)
                    } else {
                        share.cores
                    };
                    *total = Share {
                        cores: total.cores + share.cores,
                        workers: total.workers + share.workers,
                    };
                }
            }
        }
        let offer = |load: HostLoad| {
            let host = ledger
                .hosts
                .get(load.name())
                .filter(|host| host.orders.is_some())?;
            let (used, wanted) = used.get(load.name()).copied().unwrap_or_default();
            let own = held.get(load.name()).copied().unwrap_or(0.0);
            Some(Offer {
                allow_exec: host.allow_exec,
                used,
                wanted,
                own,
                load,
            })
        };
        live.into_iter().filter_map(offer).collect()
    }

    /// The nodes for a job with streams. With `exec`, only those that run users' commands.
    pub(super) fn nodes(&self, own: Option<u64>, exec: bool) -> Vec<Node> {
        let links: HashMap<String, f64> = self.engine.read(|cluster| {
            cluster
                .hosts()
                .map(|host| (host.name, host.usable.0 / 1e6))
                .collect()
        });
        let node = |offer: Offer| {
            let (mut node, rank) = (
                offer.node(),
                offer.load.rank_beside(offer.used.cores, offer.own),
            );
            node.link = links.get(&node.name).map(|link| link.max(1e-6));
            (node.rank, node.erratic) = (Some(rank.rank), rank.erratic);
            node
        };
        self.offers(own)
            .into_iter()
            .filter(|offer| offer.allow_exec || !exec)
            .map(node)
            .collect()
    }

    /// Waits briefly for daemons that are joining, and refuses if no host would take such a job's workers.
    pub(super) async fn await_hosts(&self, exec: bool) -> Result<(), Status> {
        let deadline = Instant::now() + JOINING;
        let offers = loop {
            let restarted = self.engine.uptime() < JOINING;
            let due = |state| state == HostState::Up || (restarted && state == HostState::Down);
            let expected = self
                .engine
                .read(|cluster| cluster.hosts().filter(|host| due(host.state)).count());
            let offers = self.offers(None);
            if offers.len() >= expected.max(1) || Instant::now() > deadline {
                break offers;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        if offers.is_empty() {
            Err(Status::not_found(
                "no hosts are connected; start one with `convoy daemon --name NAME`",
            ))
        } else if exec && !offers.iter().any(|offer| offer.allow_exec) {
            Err(Status::failed_precondition(
                "the job has a command, but no connected daemon was started with --allow-exec",
            ))
        } else {
            Ok(())
        }
    }
}
