//! The work that goes on through the faults, and the judgement of how each piece ended.

mod connection;
mod files;
mod stream;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use convoy_client::{Coflow, Status};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    task::JoinError,
    time::{sleep, timeout},
};

pub(super) use self::connection::ECHO_ADDRESS;
use self::connection::EchoServer;
use super::{
    HOSTS, PATIENCE, POLL_INTERVAL,
    causes::{Causes, Exposure},
    clients::HostClient,
    host_name,
    tree::Tree,
};
use crate::{LocalCluster, bench::Error};

/// A stream or a connection is written in pieces, so that it is under way for most of a second.
const PIECES: usize = 8;
const PIECE_SIZE: usize = 50_000;
const PIECE_INTERVAL: Duration = Duration::from_millis(80);
const PAYLOAD_SIZE: usize = PIECES * PIECE_SIZE;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A tree, as by `convoy cp`.
    Copy,
    /// A tree to every other host, which they relay.
    Broadcast,
    /// Files that are added one by one to an open coflow.
    Open,
    /// As by `convoy send` and `convoy receive`.
    Stream,
    /// A forwarded connection, in a coflow that all hosts share.
    Connection,
}

impl Kind {
    pub(super) const ALL: [Self; 5] = [
        Self::Copy,
        Self::Broadcast,
        Self::Open,
        Self::Stream,
        Self::Connection,
    ];

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Copy => "copies",
            Self::Broadcast => "broadcasts",
            Self::Open => "open coflows",
            Self::Stream => "streams",
            Self::Connection => "connections",
        }
    }

    pub(super) fn completed_label(self) -> String {
        match self {
            Self::Copy => "trees copied, every byte right".into(),
            _ => format!("{} completed, every byte right", self.plural()),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) completed: usize,
    pub(super) failed_with_cause: usize,
    pub(super) failed_without_cause: usize,
}

/// One piece of work.
struct Transfer {
    /// Its coflow's name, which no other has.
    name: String,
    source: usize,
    destination: usize,
    /// When the coordinator said that it had the last of this on disk.
    stored: Cell<Option<Instant>>,
}

impl Transfer {
    fn host_names(&self) -> [String; 2] {
        [self.source, self.destination].map(host_name)
    }

    /// Succeeds if the coflow that a client waited for has completed, and is the client's own.
    fn accept(&self, result: Coflow) -> Result<(), Incomplete> {
        let Coflow { id, name, .. } = &result;
        if *name != self.name {
            let problem = format!("was given the result of coflow {id}, which is {name}");
            return Err(self.violation(&problem));
        }
        if result.status != Status::Completed {
            let reason = result.reason.as_deref().unwrap_or_default();
            return Err(Incomplete::Failed(format!("coflow {id}: {reason}")));
        }
        Ok(())
    }

    fn violation(&self, problem: &str) -> Incomplete {
        Incomplete::Violation(Error::Failed(format!("{} {problem}", self.name)))
    }
}

/// Why a piece of work did not end in a true success.
enum Incomplete {
    /// It was never accepted, because a host was not connected.
    Refused,
    /// Its client was told that it failed.
    Failed(String),
    /// No fault excuses this.
    Violation(Error),
}

impl From<convoy_client::Error> for Incomplete {
    fn from(error: convoy_client::Error) -> Self {
        match error {
            convoy_client::Error::Invalid(why) if why.contains("is not connected") => Self::Refused,
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<io::Error> for Incomplete {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<JoinError> for Incomplete {
    fn from(panic: JoinError) -> Self {
        Self::Violation(panic.into())
    }
}

struct Host {
    client: HostClient,
    root: PathBuf,
    tree: Arc<Tree>,
    echo_server: EchoServer,
}

pub(super) struct Workload<'a> {
    hosts: Vec<Host>,
    causes: &'a Causes,
    rng: RefCell<ChaCha8Rng>,
    /// Where each running copy of a tree is going, and from which host.
    running_copies: RefCell<BTreeMap<PathBuf, usize>>,
    tallies: RefCell<BTreeMap<Kind, Tally>>,
    stopped: Cell<bool>,
}

impl<'a> Workload<'a> {
    pub(super) async fn start(
        cluster: &LocalCluster,
        causes: &'a Causes,
        mut rng: ChaCha8Rng,
    ) -> Result<Self, Error> {
        let mut hosts = Vec::new();
        for host in 0..HOSTS {
            let client = HostClient::start(cluster, host).await?;
            let root = cluster.root(host);
            hosts.push(Host {
                tree: Arc::new(Tree::create(&root, &mut rng)?),
                echo_server: EchoServer::start(&client).await?,
                client,
                root,
            });
        }
        Ok(Self {
            hosts,
            causes,
            rng: RefCell::new(rng),
            running_copies: RefCell::default(),
            tallies: RefCell::default(),
            stopped: Cell::new(false),
        })
    }

    /// Lets the work that is under way end, and starts no more.
    pub(super) fn stop(&self) {
        self.stopped.set(true);
    }

    pub(super) fn tally(&self, kind: Kind) -> Tally {
        let tallies = self.tallies.borrow();
        tallies.get(&kind).copied().unwrap_or_default()
    }

    /// Does one kind of work from `source` to each other host in turn, until stopped.
    pub(super) async fn repeat(&self, kind: Kind, source: usize) -> Result<(), Error> {
        let destinations = (1..HOSTS).map(|step| (source + step) % HOSTS).cycle();
        for (serial, destination) in destinations.enumerate() {
            if self.stopped.get() {
                break;
            }
            let transfer = Transfer {
                name: format!("{kind:?}-h{source}-h{destination}-{serial}"),
                source,
                destination,
                stored: Cell::new(None),
            };
            let began = Instant::now();
            let outcome = timeout(PATIENCE, self.perform(kind, &transfer)).await;
            let outcome = outcome.unwrap_or_else(|_| Err(transfer.violation("never ended")));
            let completed = outcome.is_ok();
            self.judge(kind, &transfer, began, outcome)?;
            if !completed {
                sleep(POLL_INTERVAL).await;
            }
        }
        Ok(())
    }

    async fn perform(&self, kind: Kind, transfer: &Transfer) -> Result<(), Incomplete> {
        match kind {
            Kind::Copy => self.copy_tree(transfer).await,
            Kind::Broadcast => self.broadcast_tree(transfer).await,
            Kind::Open => self.add_files(transfer).await,
            Kind::Stream => self.stream(transfer).await,
            Kind::Connection => self.connect(transfer).await,
        }
    }

    fn judge(
        &self,
        kind: Kind,
        transfer: &Transfer,
        began: Instant,
        outcome: Result<(), Incomplete>,
    ) -> Result<(), Error> {
        let exposure = |destination| Exposure {
            hosts: [transfer.source, destination],
            resumable: matches!(kind, Kind::Copy | Kind::Broadcast | Kind::Open),
            began,
            stored: transfer.stored.get(),
        };
        let has_cause = match kind {
            Kind::Broadcast => (0..HOSTS).any(|host| self.causes.explain(&exposure(host))),
            _ => self.causes.explain(&exposure(transfer.destination)),
        };
        let name = &transfer.name;
        let mut tallies = self.tallies.borrow_mut();
        let tally = tallies.entry(kind).or_default();
        match outcome {
            Ok(()) => tally.completed += 1,
            Err(Incomplete::Refused) => {}
            Err(Incomplete::Failed(reason)) if has_cause => {
                tracing::info!("{name} failed, as it may: {reason}");
                tally.failed_with_cause += 1;
            }
            Err(Incomplete::Failed(reason)) => {
                let age = began.elapsed();
                tracing::warn!("{name} failed with no cause, after {age:.1?}: {reason}");
                tally.failed_without_cause += 1;
            }
            Err(Incomplete::Violation(error)) => return Err(error),
        }
        Ok(())
    }

    /// Random bytes from a random place, so that no transfer's can pass for another's.
    fn payload(&self, transfer: &Transfer) -> Vec<u8> {
        let largest = &self.hosts[transfer.source].tree.files[0].content;
        let last_start = largest.len() - PAYLOAD_SIZE;
        let start = self.rng.borrow_mut().random_range(0..last_start);
        largest[start..][..PAYLOAD_SIZE].to_vec()
    }
}

/// Writes a payload in pieces, and then ends it.
async fn write_slowly(mut sink: impl AsyncWrite + Unpin, payload: &[u8]) -> io::Result<()> {
    for piece in payload.chunks(PIECE_SIZE) {
        sink.write_all(piece).await?;
        sink.flush().await?;
        sleep(PIECE_INTERVAL).await;
    }
    sink.shutdown().await
}
