//! Members of etcd, coordinators and daemons, each on a node of its own in an emulated network.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use convoy_client::{Client, HostState, Options};
use convoy_scheduler::Rate;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Link, Network, Node,
    bench::{Error, Setup, command::run_command, wait::Poll},
    cluster::{Scratch, isolate_from_environment},
    process::Process,
};

/// Of etcd's members, and of coordinators.
pub(super) const TRIO: usize = 3;
pub(super) const HOSTS: usize = 3;
const DAEMON_LINK: &str = "100Mbit";
/// Fast enough that only the daemons' own pacing limits anything.
const WIRE: Link = Link {
    rate: Rate::mbit(10_000.0),
    queue: Duration::from_millis(10),
};
const SETTLING: Poll = Poll {
    every: Duration::from_millis(20),
    within: Duration::from_secs(60),
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Server {
    Etcd(usize),
    Coordinator(usize),
    Daemon(usize),
}

impl Server {
    /// The network's one node that is not a host is left to the clients.
    pub(super) fn node(self) -> Node {
        Node::Host(match self {
            Self::Etcd(nth) => nth,
            Self::Coordinator(nth) => TRIO + nth,
            Self::Daemon(nth) => 2 * TRIO + nth,
        })
    }
}

/// Hosts are counted round and round.
pub(super) fn host_name(host: usize) -> String {
    format!("h{}", host % HOSTS)
}

/// Fields are dropped in order, so the processes end before their network and their folder.
pub(super) struct Site {
    /// It knows every coordinator.
    pub(super) client: Client,
    /// Streams must be attached to from here.
    pub(super) clients_runtime: Handle,
    _clients_thread: DropGuard,
    pub(super) servers: Servers,
}

pub(super) struct Servers {
    pub(super) running: BTreeMap<Server, Process>,
    pub(super) network: Network,
    scratch: Scratch,
    program: PathBuf,
    coordinator_flags: Vec<String>,
}

impl Site {
    pub(super) async fn start(setup: &Setup, coordinator_flags: &[&str]) -> Result<Self, Error> {
        setup.need_root()?;
        for program in ["etcd", "etcdctl", "setpriv"] {
            setup.need_program(program)?;
        }
        let mut servers = Servers {
            running: BTreeMap::new(),
            network: Network::new(&[WIRE; 2 * TRIO + HOSTS])?,
            scratch: Scratch::new(false)?,
            program: setup.program.clone(),
            coordinator_flags: coordinator_flags.iter().map(ToString::to_string).collect(),
        };
        let trios = (0..TRIO).flat_map(|nth| [Server::Etcd(nth), Server::Coordinator(nth)]);
        for server in trios.chain((0..HOSTS).map(Server::Daemon)) {
            servers.start(server)?;
        }
        let done = CancellationToken::new();
        let _clients_thread = done.clone().drop_guard();
        let clients_runtime = servers.network.runtime(Node::Coordinator, done).await?;
        let list = servers.list(Server::Coordinator);
        let site = Self {
            client: connect(list, &clients_runtime).await?,
            clients_runtime,
            _clients_thread,
            servers,
        };
        site.settle().await?;
        Ok(site)
    }

    /// Waits until every member of etcd is well, every coordinator takes part and every host is up.
    pub(super) async fn settle(&self) -> Result<(), Error> {
        let is_whole = async || {
            let is_well = self.servers.etcdctl(&["endpoint", "health"]).await.is_ok();
            let cluster = self.inside(async |client| client.cluster().await).await?;
            let up = cluster.hosts.iter();
            let up = up.filter(|host| host.state == HostState::Up).count();
            let coordinators = cluster.leadership.map(|all| all.coordinators.len());
            Ok(is_well && up == HOSTS && coordinators == Some(TRIO))
        };
        SETTLING
            .until("the cluster did not recover", is_whole)
            .await
    }

    /// Makes calls from the clients' node. Any of them may have to dial another coordinator.
    pub(super) async fn inside<T: Send + 'static, F>(
        &self,
        calls: impl FnOnce(Client) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, convoy_client::Error>> + Send + 'static,
    {
        let calls = calls(self.client.clone());
        Ok(self.clients_runtime.spawn(calls).await??)
    }

    /// Which coordinator leads.
    pub(super) async fn leader(&self) -> Result<usize, Error> {
        let cluster = self.inside(async |client| client.cluster().await).await?;
        let leader = cluster.leadership.map(|leadership| leadership.leader);
        let leads = |&nth: &usize| Some(self.servers.address(Server::Coordinator(nth))) == leader;
        let found = (0..TRIO).find(leads);
        found.ok_or_else(|| Error::Failed(format!("the leader is {leader:?}")))
    }

    /// Which member leads etcd.
    pub(super) async fn etcd_leader(&self) -> Result<usize, Error> {
        let statuses = self.servers.etcd_statuses().await?;
        let leads = |status: &Value| status["leader"] == status["header"]["member_id"];
        let found = statuses.iter().position(leads);
        found.ok_or_else(|| Error::Failed("etcd has no leader".into()))
    }

    pub(super) async fn await_exit(&mut self, servers: &[Server]) -> Result<(), Error> {
        let running = &mut self.servers.running;
        let have_exited = async || {
            let has_exited = |server| running.get_mut(server).is_none_or(Process::has_ended);
            Ok(servers.iter().all(has_exited))
        };
        SETTLING.until("a server did not exit", have_exited).await
    }
}

async fn connect(list: String, runtime: &Handle) -> Result<Client, Error> {
    let mut options = Options::default();
    options.connect_wait = SETTLING.within;
    let connecting = async move { Client::connect_with(&list, &options).await };
    Ok(runtime.spawn(connecting).await??)
}

impl Servers {
    /// Starts a server, in place of any that is running there.
    pub(super) fn start(&mut self, server: Server) -> Result<(), Error> {
        self.running.remove(&server);
        let mut command = match server {
            Server::Etcd(nth) => self.etcd(nth),
            Server::Coordinator(_) => {
                let mut command = self.convoy(server, "coordinator")?;
                command.args(["--etcd", &self.list(Server::Etcd)]);
                command.args(&self.coordinator_flags);
                command
            }
            Server::Daemon(nth) => {
                fs::create_dir_all(self.root(nth))?;
                let mut command = self.convoy(server, "daemon")?;
                command.args(["--name", &host_name(nth), "--link", DAEMON_LINK]);
                command.args(["--coordinator", &self.list(Server::Coordinator)]);
                command.args(["--allow-exec", "--root"]).arg(self.root(nth));
                command
            }
        };
        self.running.insert(server, Process::spawn(&mut command)?);
        Ok(())
    }

    pub(super) fn root(&self, host: usize) -> PathBuf {
        self.scratch.path().join(host_name(host))
    }

    pub(super) fn address(&self, server: Server) -> String {
        let ip = self.network.address(server.node());
        match server {
            Server::Etcd(_) => format!("http://{ip}:2379"),
            Server::Coordinator(_) | Server::Daemon(_) => format!("{ip}:7400"),
        }
    }

    /// What each member says of itself, in order.
    pub(super) async fn etcd_statuses(&self) -> Result<Vec<Value>, Error> {
        let arguments = ["endpoint", "status", "--write-out", "json"];
        let all: Vec<Value> = serde_json::from_str(&self.etcdctl(&arguments).await?)?;
        let statuses = all.into_iter().map(|mut member| member["Status"].take());
        Ok(statuses.collect())
    }

    async fn etcdctl(&self, arguments: &[&str]) -> Result<String, Error> {
        let mut command = self.network.command(Node::Coordinator, "etcdctl");
        command.args(["--endpoints", &self.list(Server::Etcd)]);
        Ok(run_command(command, arguments).await?.stdout)
    }

    fn list(&self, kind: fn(usize) -> Server) -> String {
        let addresses: Vec<String> = (0..TRIO).map(|nth| self.address(kind(nth))).collect();
        addresses.join(",")
    }

    fn convoy(&self, server: Server, subcommand: &str) -> Result<Command, Error> {
        let mut command = self.network.command(server.node(), &self.program);
        isolate_from_environment(&mut command);
        command
            .args([subcommand, "--exit-with-stdin", "--insecure"])
            .args(["--listen", &self.address(server)])
            .stderr(self.scratch.log()?);
        Ok(command)
    }

    /// All of its settings are etcd's defaults.
    fn etcd(&self, nth: usize) -> Command {
        let peer_url = |nth| {
            let ip = self.network.address(Server::Etcd(nth).node());
            format!("http://{ip}:2380")
        };
        let peers: Vec<String> = (0..TRIO)
            .map(|nth| format!("{nth}={}", peer_url(nth)))
            .collect();
        let url = self.address(Server::Etcd(nth));
        // etcd does not watch its stdin, so it needs another way to end with this process.
        let mut command = self.network.command(Server::Etcd(nth).node(), "setpriv");
        command
            .args(["--pdeathsig", "KILL", "etcd", "--name", &nth.to_string()])
            .args([
                "--listen-client-urls",
                &url,
                "--advertise-client-urls",
                &url,
            ])
            .args(["--listen-peer-urls", &peer_url(nth)])
            .args(["--initial-advertise-peer-urls", &peer_url(nth)])
            .args(["--initial-cluster", &peers.join(",")])
            .arg("--data-dir")
            .arg(self.scratch.path().join(format!("etcd{nth}")))
            .stderr(Stdio::null());
        command
    }
}
