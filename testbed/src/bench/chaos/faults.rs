//! Brings faults about in a cluster, and undoes them.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use convoy_client::{Flow, Status, Submission};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tokio::time::{sleep, timeout};

use super::{
    HOSTS, PATIENCE, POLL_INTERVAL,
    causes::{Cause, Causes},
    host_name,
    rounds::Round,
    store::Backup,
};
use crate::{LocalCluster, Network, Node, bench::Error};

/// The age of the writes that a store loses: some submissions, added flows and results.
const LOST_WRITES: Duration = Duration::from_millis(400);

#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    /// SIGKILL, and a restart.
    Kill(Node),
    /// SIGSTOP.
    Freeze(Node),
    /// Every packet to or from the node is dropped.
    Isolate(Node),
    /// Every packet between the two is dropped.
    Separate(Node, Node),
    /// The coordinator is killed, and its store is as it was a moment before.
    LoseWrites,
    /// The coordinator is killed, and its store is as it was at its last [`Fault::Kill`].
    RestoreBackup,
}

impl Fault {
    fn label(self) -> &'static str {
        match self {
            Self::Kill(Node::Coordinator) => "coordinator killed",
            Self::Kill(Node::Host(_)) => "daemon killed",
            Self::Freeze(Node::Coordinator) => "coordinator paused",
            Self::Freeze(Node::Host(_)) => "daemon paused",
            Self::Isolate(Node::Coordinator) => "coordinator cut off",
            Self::Isolate(Node::Host(_)) => "host cut off",
            Self::Separate(..) => "pair cut apart",
            Self::LoseWrites => "store lost its last writes",
            Self::RestoreBackup => "store restored from a backup",
        }
    }

    /// The host whose work this fault may fail, and why.
    fn harm(self, round: &Round) -> Option<(usize, Cause)> {
        let (Self::Kill(Node::Host(host))
        | Self::Freeze(Node::Host(host))
        | Self::Isolate(Node::Host(host))) = self
        else {
            return None;
        };
        if round.is_long() {
            Some((host, Cause::Absence(host)))
        } else if matches!(self, Self::Kill(_)) {
            Some((host, Cause::Restart(host)))
        } else {
            None
        }
    }
}

pub(super) fn network(cluster: &LocalCluster) -> Result<&Network, Error> {
    let network = cluster.network();
    network.ok_or_else(|| Error::Failed("the cluster has no emulated network".into()))
}

pub(super) struct Injector<'a> {
    cluster: LocalCluster,
    causes: &'a Causes,
    backup: Backup,
    counts: BTreeMap<String, usize>,
}

impl<'a> Injector<'a> {
    pub(super) fn new(cluster: LocalCluster, causes: &'a Causes) -> Result<Self, Error> {
        Ok(Self {
            backup: snapshot(&cluster)?,
            cluster,
            causes,
            counts: BTreeMap::new(),
        })
    }

    pub(super) fn injected(&self) -> usize {
        self.counts.values().sum()
    }

    /// How many faults there have been of each kind.
    pub(super) fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.counts.iter().map(|(what, &times)| (&**what, times))
    }

    pub(super) async fn run(&mut self, round: &Round) -> Result<(), Error> {
        sleep(round.lead).await;
        tracing::info!("{round:?}");
        for &fault in &round.faults {
            if let Some((_, cause)) = fault.harm(round) {
                self.causes.begin(cause, Instant::now());
            }
            self.begin(fault).await?;
            let length = if round.is_long() {
                ", past the timeouts"
            } else {
                ""
            };
            let what = format!("{}{length}", fault.label());
            *self.counts.entry(what).or_default() += 1;
        }
        sleep(round.duration).await;
        for &fault in &round.faults {
            self.end(fault)?;
        }
        for (host, cause) in round.faults.iter().filter_map(|fault| fault.harm(round)) {
            let rejoined = timeout(PATIENCE, self.await_rejoined(host)).await;
            rejoined.map_err(|_| Error::Failed(format!("host {host} never came back")))??;
            self.causes.end(cause, Instant::now());
        }
        sleep(round.pause).await;
        self.check_servers()
    }

    /// A server that has exited by itself would be hidden by its next restart.
    fn check_servers(&mut self) -> Result<(), Error> {
        for node in (0..HOSTS).map(Node::Host).chain([Node::Coordinator]) {
            if !self.cluster.is_running(node) {
                return Err(Error::Failed(format!("{node:?} exited by itself")));
            }
        }
        Ok(())
    }

    async fn begin(&mut self, fault: Fault) -> Result<(), Error> {
        match fault {
            Fault::Kill(node) => {
                self.cluster.kill(node);
                if node == Node::Coordinator {
                    self.backup = Backup::take(&state_folder(&self.cluster))?;
                }
            }
            Fault::Freeze(node) => freeze(&self.cluster, node)?,
            Fault::Isolate(node) => network(&self.cluster)?.cut(node)?,
            Fault::Separate(one, other) => network(&self.cluster)?.cut_pair(one, other)?,
            Fault::LoseWrites => {
                let recent = snapshot(&self.cluster)?;
                sleep(LOST_WRITES).await;
                roll_back(&mut self.cluster, &recent, self.causes)?;
            }
            Fault::RestoreBackup => roll_back(&mut self.cluster, &self.backup, self.causes)?,
        }
        Ok(())
    }

    fn end(&mut self, fault: Fault) -> Result<(), Error> {
        match fault {
            Fault::Kill(node) => self.cluster.restart(node)?,
            Fault::Freeze(node) => thaw(&self.cluster, node)?,
            Fault::Isolate(node) => network(&self.cluster)?.heal(node)?,
            Fault::Separate(one, other) => network(&self.cluster)?.heal_pair(one, other)?,
            Fault::LoseWrites | Fault::RestoreBackup => self.cluster.restart(Node::Coordinator)?,
        }
        Ok(())
    }

    /// A host that shows as up may be a daemon whose death is not yet known. One that has carried
    /// a new flow is not.
    async fn await_rejoined(&self, host: usize) -> Result<(), Error> {
        let client = self.cluster.client();
        let name = host_name(host);
        loop {
            let probe = Submission::new([Flow::generated(&name, &name, 1)]).name("probe");
            match client.submit(probe).await {
                Ok(accepted) if client.wait(accepted.id).await?.status == Status::Completed => {
                    return Ok(());
                }
                Ok(_) | Err(convoy_client::Error::Invalid(_)) => sleep(POLL_INTERVAL).await,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn state_folder(cluster: &LocalCluster) -> PathBuf {
    cluster.folder().join("state")
}

/// The store of a running coordinator, as a crash at this moment would leave it.
fn snapshot(cluster: &LocalCluster) -> Result<Backup, Error> {
    freeze(cluster, Node::Coordinator)?;
    let backup = Backup::take(&state_folder(cluster))?;
    thaw(cluster, Node::Coordinator)?;
    Ok(backup)
}

fn roll_back(cluster: &mut LocalCluster, backup: &Backup, causes: &Causes) -> Result<(), Error> {
    cluster.kill(Node::Coordinator);
    causes.begin(Cause::LostWrites, backup.taken);
    causes.end(Cause::LostWrites, Instant::now());
    Ok(backup.restore()?)
}

fn pid(cluster: &LocalCluster, node: Node) -> Result<Pid, Error> {
    let id = cluster.pid(node).map(u32::cast_signed);
    id.and_then(Pid::from_raw)
        .ok_or_else(|| Error::Failed(format!("{node:?} has no process")))
}

/// Returns once every thread of the process has stopped.
fn freeze(cluster: &LocalCluster, node: Node) -> Result<(), Error> {
    let pid = pid(cluster, node)?;
    kill_process(pid, Signal::STOP)?;
    let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(pid), options)?;
    Ok(())
}

fn thaw(cluster: &LocalCluster, node: Node) -> Result<(), Error> {
    Ok(kill_process(pid(cluster, node)?, Signal::CONT)?)
}
