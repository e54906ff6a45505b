//! A coordinator in its own process, under a fleet of daemons.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use convoy_client::{Flow, HostState, Submission};
use convoy_scheduler::Rate;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::{
    fleet::{Cores, Fleet, name},
    sockets::queued_bytes,
};
use crate::{
    LocalCluster, Net, Node, Plan,
    bench::{Error, Setup, timing::ms, usage::Usage},
};

/// The slowest link on which a flow sends in every sync interval, so that its daemon reports as on a fast one.
const LINK_MBIT: f64 = 1.5;
/// The hosts of one background coflow, each of which sends to the next.
const RING: usize = 10;
const ARRIVAL_SENDERS: usize = 4;
const ARRIVAL_FLOW_BYTES: u64 = 4000;
/// No multiple of the sync interval, so that arrivals meet every phase of it.
const ARRIVAL_GAP: Duration = Duration::from_micros(19_300);
const PATIENCE: Duration = Duration::from_secs(60);

/// What was seen in a stretch of time.
pub(super) struct Window {
    /// For each arrival, from before the client's call until the last of its senders had its flow.
    pub(super) delays_ms: Vec<f64>,
    pub(super) cores: f64,
    pub(super) reports_per_second: f64,
    /// At the end, like those below.
    pub(super) usage: Usage,
    pub(super) interval_ms: f64,
    pub(super) queued_kb: f64,
    pub(super) hosts_not_up: f64,
}

pub(super) struct Load {
    fleet: Fleet,
    cluster: LocalCluster,
    busy: usize,
}

impl Load {
    pub(super) async fn start(setup: &Setup, hosts: usize, cores: Cores) -> Result<Self, Error> {
        // For each daemon: a listener, a session, and both ends of a data connection.
        let needed = 4 * hosts as u64 + 100;
        if rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .current
            .is_some_and(|limit| limit < needed)
        {
            return Err(Error::Skipped(format!(
                "needs a limit of {needed} open files (ulimit -n)"
            )));
        }
        let link = Rate::mbit(LINK_MBIT);
        let cluster =
            LocalCluster::start(Plan::new(&setup.program, Net::Loopback, 0, link)).await?;
        let fleet = Fleet::start(cluster.address(Node::Coordinator), hosts, link, cores)?;
        let began = Instant::now();
        while cluster
            .client()
            .cluster()
            .await?
            .hosts
            .iter()
            .filter(|host| host.state == HostState::Up)
            .count()
            < hosts
        {
            if began.elapsed() > PATIENCE {
                return Err(Error::Failed(format!("not all of {hosts} daemons joined")));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(Self {
            fleet,
            cluster,
            busy: 0,
        })
    }

    /// Has the first `busy` hosts send and receive from now on.
    pub(super) async fn occupy(&mut self, busy: usize) -> Result<(), Error> {
        let rings = (self.busy..busy).step_by(RING).map(|first| {
            let flows = (first..first + RING).map(|host| onward(host, 1 << 40));
            self.cluster.client().submit(Submission::new(flows))
        });
        try_join_all(rings).await?;
        self.busy = busy;
        Ok(())
    }

    /// Watches for `length`, while small coflows arrive at busy hosts without waiting for each other.
    pub(super) async fn watch(&self, length: Duration) -> Result<Window, Error> {
        let (before, reports, began) = (self.usage()?, self.fleet.reports(), Instant::now());
        let count = if self.busy == 0 {
            0
        } else {
            length.div_duration_f64(ARRIVAL_GAP) as u32
        };
        let arrivals = try_join_all((0..count).map(|number| self.arrive(number)));
        let end = async {
            sleep(length).await;
            Ok((
                began.elapsed().as_secs_f64(),
                self.fleet.reports() - reports,
                self.usage()?,
            ))
        };
        let (delays_ms, (seconds, reports, usage)) = tokio::try_join!(arrivals, end)?;
        let queued = queued_bytes(
            self.cluster
                .address(Node::Coordinator)
                .parse::<SocketAddr>()?
                .port(),
        )?;
        let state = self.cluster.client().cluster().await?;
        Ok(Window {
            delays_ms,
            cores: (usage.cpu_seconds - before.cpu_seconds) / seconds,
            reports_per_second: reports as f64 / seconds,
            usage,
            interval_ms: state.interval_ms,
            queued_kb: queued as f64 / 1e3,
            hosts_not_up: state
                .hosts
                .iter()
                .filter(|host| host.state != HostState::Up)
                .count() as f64,
        })
    }

    async fn arrive(&self, number: u32) -> Result<f64, Error> {
        sleep(ARRIVAL_GAP * number).await;
        let senders = (0..ARRIVAL_SENDERS)
            .map(|nth| (7 * number as usize + nth * self.busy / ARRIVAL_SENDERS) % self.busy);
        let submission = Submission::new(senders.map(|host| onward(host, ARRIVAL_FLOW_BYTES)));
        let began = Instant::now();
        let id = self.cluster.client().submit(submission).await?.id;
        while began.elapsed() < PATIENCE {
            if let Some(&last) = self.fleet.told(id).get(ARRIVAL_SENDERS - 1) {
                return Ok(ms(last - began));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Err(Error::Failed(format!(
            "coflow {id} did not reach its senders"
        )))
    }

    fn usage(&self) -> std::io::Result<Usage> {
        Usage::of(&self.cluster, Node::Coordinator)
    }
}

fn onward(host: usize, bytes: u64) -> Flow {
    Flow::generated(
        &name(host),
        &name(host - host % RING + (host + 1) % RING),
        bytes,
    )
}
