//! The work that goes on through the faults, and the count of what became of it.

use std::{
    cell::RefCell, collections::BTreeMap, fmt, fs, path::PathBuf, sync::Arc, time::Duration,
};

use convoy_client::{Client, Coflow, Flow, JobOptions, JobStatus, Status, Submission};
use futures_util::future::try_join_all;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    runtime::Handle,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::site::{HOSTS, Site, host_name};
use crate::bench::Error;

/// A copy or a stream of this takes about half a second, so one is under way at every fault.
const PAYLOAD_BYTES: usize = 3_000_000;
const SOURCE: &str = "source";
/// Each job's task adds its name to this file, under the first host's root.
const RUNS: &str = "runs";
/// Many times what the longest fault takes.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Small,
    Copy,
    Stream,
    Job,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Small, Self::Copy, Self::Stream, Self::Job];

    /// The pause before the next. The history holds 1,000 jobs, and all must be there at the end.
    fn pause(self) -> Duration {
        match self {
            Self::Small | Self::Copy | Self::Stream => Duration::from_millis(50),
            Self::Job => Duration::from_secs(2),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Small => "small coflows",
            Self::Copy => "copies",
            Self::Stream => "streams",
            Self::Job => "jobs",
        })
    }
}

/// What became of all the work, by the last leader's account.
pub(super) struct Audit {
    pub(super) failed: usize,
    pub(super) lost: usize,
    pub(super) doubled: usize,
}

pub(super) struct Workload {
    client: Client,
    runtime: Handle,
    files: Arc<Files>,
    /// The names of the work that has completed.
    done: RefCell<BTreeMap<String, Kind>>,
    failures: RefCell<Vec<String>>,
    stop: CancellationToken,
}

struct Files {
    roots: Vec<PathBuf>,
    payload: Vec<u8>,
}

impl Workload {
    pub(super) fn new(site: &Site) -> Result<Self, Error> {
        let mut payload = vec![0; PAYLOAD_BYTES];
        ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut payload);
        let roots: Vec<PathBuf> = (0..HOSTS).map(|host| site.servers.root(host)).collect();
        fs::write(roots[0].join(SOURCE), &payload)?;
        Ok(Self {
            client: site.client.clone(),
            runtime: site.clients_runtime.clone(),
            files: Arc::new(Files { roots, payload }),
            done: RefCell::default(),
            failures: RefCell::default(),
            stop: CancellationToken::new(),
        })
    }

    /// Does every kind of work side by side, until stopped.
    pub(super) async fn run(&self) -> Result<(), Error> {
        try_join_all(Kind::ALL.map(|kind| self.repeat(kind))).await?;
        Ok(())
    }

    /// Lets the work that is under way end, and starts no more.
    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn done(&self, kind: Kind) -> usize {
        self.done
            .borrow()
            .values()
            .filter(|&&of| of == kind)
            .count()
    }

    async fn repeat(&self, kind: Kind) -> Result<(), Error> {
        for serial in (0_u64..).take_while(|_| !self.stop.is_cancelled()) {
            let name = format!("{kind:?}-{serial}");
            let work = perform(kind, name.clone(), self.client.clone(), self.files.clone());
            let work = AbortOnDropHandle::new(self.runtime.spawn(work));
            let outcome = timeout(PATIENCE, work).await;
            match outcome.map_err(|_| Error::Failed(format!("{name} never ended")))?? {
                Ok(()) => drop(self.done.borrow_mut().insert(name, kind)),
                Err(error) => {
                    tracing::warn!("{name} failed: {error:?}");
                    self.failures.borrow_mut().push(name);
                }
            }
            sleep(kind.pause()).await;
        }
        Ok(())
    }

    /// Compares what clients were told with the history, and with how often each task ran.
    pub(super) async fn audit(&self) -> Result<Audit, Error> {
        let client = self.client.clone();
        let listing = self.runtime.spawn(async move {
            tokio::try_join!(client.list(usize::MAX), client.jobs(usize::MAX, false))
        });
        let (coflows, jobs) = listing.await??;
        let coflows = coflows.into_iter().map(|coflow| coflow.name);
        let listed = count(coflows.chain(jobs.into_iter().map(|job| job.name)));
        let runs = fs::read_to_string(self.files.roots[0].join(RUNS))?;
        let runs = count(runs.lines().map(Into::into));

        let mut audit = Audit {
            failed: self.failures.borrow().len(),
            lost: 0,
            doubled: 0,
        };
        for (name, &kind) in &*self.done.borrow() {
            let times = |counts: &BTreeMap<String, usize>| counts.get(name).copied().unwrap_or(0);
            let mut counts = vec![times(&listed)];
            if kind == Kind::Job {
                counts.push(times(&runs));
            }
            audit.lost += usize::from(counts.contains(&0));
            audit.doubled += usize::from(counts.iter().any(|&count| count > 1));
        }
        Ok(audit)
    }
}

fn count(names: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    counts
}

async fn perform(kind: Kind, name: String, client: Client, files: Arc<Files>) -> Result<(), Error> {
    let [first, second, third] = [0, 1, 2].map(host_name);
    let carry = async |flow| {
        let accepted = client.submit(Submission::new([flow]).name(&name)).await?;
        check_completed(client.wait(accepted.id).await?)
    };
    match kind {
        Kind::Small => carry(Flow::generated(&third, &first, 1000)).await,
        Kind::Copy => {
            carry(Flow::files(&first, SOURCE, &second, &name)).await?;
            let copy = files.roots[1].join(&name);
            files.check(&fs::read(&copy)?)?;
            Ok(fs::remove_file(copy)?)
        }
        Kind::Stream => {
            let send = async {
                Ok(client
                    .send(&name, &second, &third, &files.payload[..])
                    .await?)
            };
            let mut received = Vec::new();
            let receive = async {
                let mut reader = client.incoming(&name).await?;
                Ok::<_, Error>(reader.read_to_end(&mut received).await?)
            };
            let (sent, _) = tokio::try_join!(send, receive)?;
            check_completed(sent)?;
            files.check(&received)
        }
        Kind::Job => {
            let runs = files.roots[0].join(RUNS);
            let job = serde_json::from_value(json!({
                "name": name,
                "operators": [{ "name": "task", "tasks": 1, "load": 0.01 }],
                "command": ["sh", "-c", r#"echo "$0" >> "$1"; sleep 1"#, name, runs],
            }))?;
            let id = client.run_job(&job, &JobOptions::default()).await?;
            match client.wait_job(id).await? {
                ended if ended.status == JobStatus::Completed => Ok(()),
                ended => Err(Error::Failed(format!("{ended:?}"))),
            }
        }
    }
}

fn check_completed(coflow: Coflow) -> Result<(), Error> {
    match coflow.status {
        Status::Completed => Ok(()),
        _ => Err(Error::Failed(format!("{coflow:?}"))),
    }
}

impl Files {
    fn check(&self, arrived: &[u8]) -> Result<(), Error> {
        match arrived == self.payload {
            true => Ok(()),
            false => Err(Error::Failed("the wrong bytes arrived".into())),
        }
    }
}
