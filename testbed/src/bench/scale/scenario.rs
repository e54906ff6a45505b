//! A coordinator in its own process, under a fleet of daemons.

use std::{
    collections::HashSet,
    io,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use convoy_client::{Flow, HostState, SettingsChange, Submission};
use convoy_scheduler::{Policy, Rate};
use futures_util::future::try_join_all;
use rustix::process::{Resource, getrlimit};
use tokio::{net::TcpSocket, time::sleep};

use super::{
    fleet::{Cores, Fleet, Size, host_name},
    sockets::queued_bytes,
};
use crate::{
    LocalCluster, Net, Node, Plan,
    bench::{
        Error, Setup,
        metrics::{Metrics, Times},
        timing::{ENDLESS_BYTES, ms},
        usage::Usage,
        wait::Poll,
    },
};

/// The slowest link on which a flow sends in every sync interval, so that its daemon reports as on
/// a fast one.
const LINK: Rate = Rate::mbit(1.5);
/// The hosts of one background coflow, each of which sends to the next.
const RING: usize = 10;

const ARRIVAL_SENDERS: usize = 4;
const ARRIVAL_FLOW_BYTES: u64 = 4000;
/// No multiple of the sync interval, so that arrivals meet every phase of it.
const ARRIVAL_GAP: Duration = Duration::from_micros(19_300);
/// Each arrival's senders are this many hosts on from the last one's, so that all take turns.
const ARRIVAL_STRIDE: usize = 7;

const JOIN_POLL: Poll = Poll {
    every: Duration::from_millis(100),
    within: Duration::from_secs(60),
};
/// The daemons note the time themselves, so looking seldom costs no precision.
const ARRIVAL_POLL: Duration = Duration::from_millis(50);
const ARRIVAL_WITHIN: Duration = Duration::from_secs(60);

/// What daemons are told of coordinators.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::bench) enum Addresses {
    One,
    /// Also of one that is down. With a list, daemons watch their connection more closely.
    List,
}

/// What was seen in a stretch of time.
pub(super) struct Window {
    /// For each arrival, from before the client's call until the last of its senders had its flow.
    pub(super) delays_ms: Vec<f64>,
    /// The part of that from the request's reaching the coordinator's code until the last schedule
    /// left it, by the coordinator's own clock.
    pub(super) delays_inside: Times,
    /// The coordinator's CPU.
    pub(super) cores: f64,
    pub(super) reports_per_second: f64,
    /// The coordinator's. This and the rest are read at the window's end.
    pub(super) usage: Usage,
    pub(super) interval_ms: f64,
    pub(super) queued_kb: f64,
    pub(super) hosts_not_up: f64,
}

/// Times are from just before the new process was started.
pub(super) struct Restart {
    pub(super) busy_seconds: f64,
    pub(super) all_seconds: f64,
    /// The new process's, once all hosts were back.
    pub(super) usage: Usage,
}

/// The running totals at one time.
struct Reading {
    usage: Usage,
    reports: u64,
    taken: Instant,
}

pub(super) struct Scenario {
    fleet: Fleet,
    cluster: LocalCluster,
    metrics: Metrics,
    _absent: TcpSocket,
    hosts: usize,
    /// How many of the first hosts are sending.
    busy: usize,
}

impl Scenario {
    pub(super) async fn start(
        setup: &Setup,
        size: Size,
        cores: Cores,
        addresses: Addresses,
    ) -> Result<Self, Error> {
        need_open_files(size)?;
        let mut plan = Plan::new(&setup.program, Net::Loopback, 0, LINK);
        let metrics = Metrics::add_to(&mut plan)?;
        let cluster = LocalCluster::start(plan).await?;
        let mut coordinators = cluster.address(Node::Coordinator).to_owned();
        // Held and never listened on, so that it refuses connections.
        let absent = TcpSocket::new_v4()?;
        if addresses == Addresses::List {
            absent.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            coordinators += &format!(",{}", absent.local_addr()?);
        }
        let fleet = Fleet::start(&coordinators, size, LINK, cores)?;
        let scenario = Self {
            fleet,
            cluster,
            metrics,
            _absent: absent,
            hosts: size.hosts(),
            busy: 0,
        };
        scenario.await_hosts(scenario.hosts).await?;
        Ok(scenario)
    }

    /// Waits until the coordinator shows the first `count` hosts as up.
    async fn await_hosts(&self, count: usize) -> Result<(), Error> {
        let names: HashSet<String> = (0..count).map(host_name).collect();
        let are_up = async || {
            let seen = self.cluster.client().cluster().await?.hosts;
            let up = seen.iter().filter(|host| host.state == HostState::Up);
            Ok(up.filter(|host| names.contains(&host.name)).count() == count)
        };
        let failure = format!("not all of {count} daemons joined");
        JOIN_POLL.until(&failure, are_up).await
    }

    pub(super) async fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        let change = SettingsChange::policy(policy.name());
        self.cluster.client().configure(change).await?;
        Ok(())
    }

    /// Kills the coordinator, and starts it again after an `outage`.
    pub(super) async fn restart(&mut self, outage: Duration) -> Result<Restart, Error> {
        self.cluster.kill(Node::Coordinator);
        sleep(outage).await;
        let began = Instant::now();
        self.cluster.restart(Node::Coordinator)?;
        self.await_hosts(self.busy).await?;
        let busy_seconds = began.elapsed().as_secs_f64();
        self.await_hosts(self.hosts).await?;
        Ok(Restart {
            busy_seconds,
            all_seconds: began.elapsed().as_secs_f64(),
            usage: Usage::of(&self.cluster, Node::Coordinator)?,
        })
    }

    /// Has the first `busy` hosts send and receive from now on.
    pub(super) async fn occupy(&mut self, busy: usize) -> Result<(), Error> {
        let rings = (self.busy..busy).step_by(RING).map(|first| {
            let flows = (first..first + RING).map(|host| to_next_in_ring(host, ENDLESS_BYTES));
            self.cluster.client().submit(Submission::new(flows))
        });
        try_join_all(rings).await?;
        self.busy = busy;
        Ok(())
    }

    /// Watches for `length`, while small coflows arrive at busy hosts without waiting for each
    /// other.
    pub(super) async fn watch(&self, length: Duration) -> Result<Window, Error> {
        let earlier_arrivals = self.metrics.arrivals().await?;
        let before = self.read_at_start()?;
        let arrival_count = if self.busy == 0 {
            0
        } else {
            length.div_duration_f64(ARRIVAL_GAP) as u32
        };
        let arrivals = try_join_all((0..arrival_count).map(|number| self.arrive(number)));
        let end = async {
            sleep(length).await;
            Ok(self.read_at_end()?)
        };
        let (delays_ms, after) = tokio::try_join!(arrivals, end)?;

        let seconds = (after.taken - before.taken).as_secs_f64();
        let coordinator: SocketAddr = self.cluster.address(Node::Coordinator).parse()?;
        let queued = queued_bytes(coordinator.port())?;
        let state = self.cluster.client().cluster().await?;
        let up = state
            .hosts
            .iter()
            .filter(|host| host.state == HostState::Up);
        Ok(Window {
            delays_ms,
            delays_inside: self.metrics.arrivals().await?.since(&earlier_arrivals),
            cores: (after.usage.cpu_seconds - before.usage.cpu_seconds) / seconds,
            reports_per_second: (after.reports - before.reports) as f64 / seconds,
            usage: after.usage,
            interval_ms: state.interval_ms,
            queued_kb: queued as f64 / 1e3,
            hosts_not_up: (self.hosts - up.count()) as f64,
        })
    }

    /// Submits a window's arrival of this number when it is due, and returns its delay in ms.
    async fn arrive(&self, number: u32) -> Result<f64, Error> {
        sleep(ARRIVAL_GAP * number).await;
        let first_sender = ARRIVAL_STRIDE * number as usize;
        let flows = (0..ARRIVAL_SENDERS).map(|nth| {
            let sender = (first_sender + nth * self.busy / ARRIVAL_SENDERS) % self.busy;
            to_next_in_ring(sender, ARRIVAL_FLOW_BYTES)
        });
        let submission = Submission::new(flows);
        let began = Instant::now();
        let id = self.cluster.client().submit(submission).await?.id;
        while began.elapsed() < ARRIVAL_WITHIN {
            if let Some(&last) = self.fleet.events.told(id).get(ARRIVAL_SENDERS - 1) {
                return Ok(ms(last - began));
            }
            sleep(ARRIVAL_POLL).await;
        }
        Err(Error::Failed(format!(
            "coflow {id} did not reach its senders"
        )))
    }

    /// Reading /proc takes time, so at both ends of a window that is done outside it.
    fn read_at_start(&self) -> io::Result<Reading> {
        Ok(Reading {
            usage: Usage::of(&self.cluster, Node::Coordinator)?,
            reports: self.fleet.events.reports(),
            taken: Instant::now(),
        })
    }

    fn read_at_end(&self) -> io::Result<Reading> {
        Ok(Reading {
            taken: Instant::now(),
            reports: self.fleet.events.reports(),
            usage: Usage::of(&self.cluster, Node::Coordinator)?,
        })
    }
}

/// Skips the benchmark unless this process may open enough files for so many daemons.
fn need_open_files(size: Size) -> Result<(), Error> {
    /// A listener, a session, and both ends of a data connection.
    const PER_DAEMON: u64 = 4;
    const SPARE: u64 = 100;
    let needed = PER_DAEMON * size.daemons as u64 + size.stand_ins as u64 + SPARE;
    let limit = getrlimit(Resource::Nofile).current;
    if limit.is_some_and(|limit| limit < needed) {
        return Err(Error::Skipped(format!(
            "needs a limit of {needed} open files (ulimit -n)"
        )));
    }
    Ok(())
}

fn to_next_in_ring(host: usize, bytes: u64) -> Flow {
    let first_in_ring = host - host % RING;
    let next = first_in_ring + (host + 1) % RING;
    Flow::generated(&host_name(host), &host_name(next), bytes)
}
