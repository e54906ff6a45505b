//! A cluster of real `convoy` processes on this machine.

mod plan;
mod scratch;

use std::{
    env, fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use convoy_client::{Client, HostState, Options};
use tokio::{runtime, sync::oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::plan::{HostPlan, Net, Plan};
use self::scratch::Scratch;
use crate::{Error, Link, Network, Node, process::Process};

const START_WITHIN: Duration = Duration::from_secs(30);

/// A coordinator and its daemons. They and their files go when this is dropped or this process dies.
///
/// Methods panic on a host that it does not have.
pub struct LocalCluster {
    client: Client,
    _client_thread: DropGuard,
    servers: Servers,
}

impl LocalCluster {
    /// Starts every process, and waits until all hosts are up.
    pub async fn start(plan: Plan) -> Result<Self, Error> {
        let mut servers = Servers::new(plan)?;
        servers.start(&[Node::Coordinator])?;
        servers.start(
            &(0..servers.plan.hosts.len())
                .map(Node::Host)
                .collect::<Vec<_>>(),
        )?;
        let done = CancellationToken::new();
        let _client_thread = done.clone().drop_guard();
        let client = servers.connect(done).await?;
        let mut cluster = Self {
            client,
            _client_thread,
            servers,
        };
        cluster.settle().await?;
        Ok(cluster)
    }

    /// Its calls work from any thread. On an emulated network, a stream must be attached to from a thread
    /// started by [`Network::spawn`].
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn network(&self) -> Option<&Network> {
        self.servers.network.as_ref()
    }

    pub fn name(&self, host: usize) -> &str {
        &self.servers.plan.hosts[host].name
    }

    /// Where the coordinator or a daemon listens, as `IP:PORT`. It stays the same through restarts.
    pub fn address(&self, node: Node) -> &str {
        &self.servers.addresses[node.slot()]
    }

    /// A temporary folder. The coordinator's state is in `state` under it.
    pub fn folder(&self) -> &Path {
        self.servers.scratch.path()
    }

    /// The folder that a host with [`HostPlan::files`] serves.
    pub fn root(&self, host: usize) -> PathBuf {
        self.servers.root(host)
    }

    /// The `convoy` binary, to run on `node` as a client of this cluster.
    pub fn command(&self, node: Node) -> Command {
        self.servers.convoy(node)
    }

    /// The id of its process, unless that was killed.
    pub fn pid(&self, node: Node) -> Option<u32> {
        self.servers.processes[node.slot()]
            .as_ref()
            .map(Process::id)
    }

    /// Whether its process has neither been killed nor ended by itself.
    pub fn is_running(&mut self, node: Node) -> bool {
        self.servers.processes[node.slot()]
            .as_mut()
            .is_some_and(|process| !process.has_ended())
    }

    /// Ends its process with SIGKILL.
    pub fn kill(&mut self, node: Node) {
        self.servers.processes[node.slot()] = None;
    }

    /// Kills its process if that is running, and starts it again. Returns once it listens.
    pub fn restart(&mut self, node: Node) -> Result<(), Error> {
        self.kill(node);
        self.servers.start(&[node])
    }

    /// Waits until the coordinator sees as up every daemon that was not killed.
    pub async fn settle(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            let seen = self.client.cluster().await?.hosts;
            let is_up = |name: &str| {
                seen.iter()
                    .any(|host| host.name == name && host.state == HostState::Up)
            };
            let daemons = self
                .servers
                .plan
                .hosts
                .iter()
                .zip(&mut self.servers.processes[1..]);
            let mut running =
                daemons.filter_map(|(host, process)| Some((&host.name, process.as_mut()?)));
            let Some((name, process)) = running.find(|(name, _)| !is_up(name)) else {
                return Ok(());
            };
            if process.has_ended() || began.elapsed() > START_WITHIN {
                return Err(Error::Failed(format!(
                    "the daemon {name} did not join its coordinator"
                )));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Fields are dropped in order, so the processes end before their network and their folder.
struct Servers {
    /// By [`Node::slot`], like `addresses`.
    processes: Vec<Option<Process>>,
    addresses: Vec<String>,
    network: Option<Network>,
    scratch: Scratch,
    plan: Plan,
}

impl Servers {
    fn new(plan: Plan) -> Result<Self, Error> {
        let network = match plan.net {
            Net::Loopback => None,
            Net::Emulated { queue } => {
                let link = |host: &HostPlan| Link {
                    rate: host.shaped.unwrap_or(host.link),
                    queue,
                };
                Some(Network::new(
                    &plan.hosts.iter().map(link).collect::<Vec<_>>(),
                )?)
            }
        };
        let nodes = [Node::Coordinator]
            .into_iter()
            .chain((0..plan.hosts.len()).map(Node::Host));
        let ip = |node| {
            network
                .as_ref()
                .map_or(Ipv4Addr::LOCALHOST, |network| network.address(node))
        };
        let addresses: Vec<_> = nodes.map(|node| format!("{}:0", ip(node))).collect();
        let processes = addresses.iter().map(|_| None).collect();
        Ok(Self {
            processes,
            addresses,
            network,
            scratch: Scratch::new()?,
            plan,
        })
    }

    fn root(&self, host: usize) -> PathBuf {
        self.scratch.path().join(format!("root{host}"))
    }

    fn convoy(&self, node: Node) -> Command {
        let binary = &self.plan.binary;
        let mut command = self.network.as_ref().map_or_else(
            || Command::new(binary),
            |network| network.command(node, binary),
        );
        // The user's settings are for another cluster, whose systemd unit must not hear from this one either.
        let inherited = env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.as_encoded_bytes().starts_with(b"CONVOY_")) {
            command.env_remove(name);
        }
        command.env_remove("NOTIFY_SOCKET");
        command.env(
            "CONVOY_LOG",
            env::var_os("CONVOY_LOG").unwrap_or("error".into()),
        );
        if !self.addresses[0].ends_with(":0") {
            command.env("CONVOY_COORDINATOR", &self.addresses[0]);
        }
        command.envs(self.plan.tls.iter().map(|folder| ("CONVOY_TLS", folder)));
        command
    }

    fn server(&self, node: Node) -> Result<Command, Error> {
        let mut command = self.convoy(node);
        command.arg(if node == Node::Coordinator {
            "coordinator"
        } else {
            "daemon"
        });
        command.args([
            "--exit-with-stdin",
            "--listen",
            &self.addresses[node.slot()],
        ]);
        command.stderr(self.scratch.log()?);
        if self.network.is_some() && self.plan.tls.is_none() {
            command.arg("--insecure");
        }
        let Node::Host(index) = node else {
            command
                .arg("--state-dir")
                .arg(self.scratch.path().join("state"))
                .args(&self.plan.coordinator_flags);
            return Ok(command);
        };
        let host = &self.plan.hosts[index];
        command
            .args([
                "--name",
                &host.name,
                "--link",
                &format!("{:.0}bit", host.link.0 * 8.0),
            ])
            .args(&host.flags);
        if host.files {
            fs::create_dir_all(self.root(index))?;
            command.arg("--root").arg(self.root(index));
        }
        if let Some(hook) = &host.hook {
            hook(&mut command);
        }
        Ok(command)
    }

    /// Starts these side by side, and waits until each listens.
    fn start(&mut self, nodes: &[Node]) -> Result<(), Error> {
        let cannot_run = |cause| {
            Error::Failed(format!(
                "cannot run {}: {cause}",
                self.plan.binary.display()
            ))
        };
        let spawn = |&node| Process::spawn(&mut self.server(node)?).map_err(cannot_run);
        let started = nodes.iter().map(spawn).collect::<Result<Vec<_>, _>>()?;
        for (&node, mut process) in nodes.iter().zip(started) {
            let line = process.first_line()?;
            let address = line
                .strip_prefix("listening on ")
                .ok_or_else(|| match node {
                    Node::Coordinator => Error::Failed("the coordinator did not start".into()),
                    Node::Host(host) => Error::Failed(format!(
                        "the daemon {} did not start",
                        self.plan.hosts[host].name
                    )),
                })?;
            self.addresses[node.slot()] = address.into();
            self.processes[node.slot()] = Some(process);
        }
        Ok(())
    }

    /// A client dials from the runtime that made it. On an emulated network that is one inside, kept until `done`.
    async fn connect(&self, done: CancellationToken) -> Result<Client, Error> {
        let (address, mut options) = (self.addresses[0].clone(), Options::default());
        options.tls.clone_from(&self.plan.tls);
        options.connect_wait = START_WITHIN;
        let connect = async move { Client::connect_with(&address, &options).await };
        let Some(network) = &self.network else {
            return Ok(connect.await?);
        };
        let (sender, connected) = oneshot::channel();
        network.spawn(Node::Coordinator, move || {
            runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map(|runtime| {
                    runtime.block_on(done.run_until_cancelled(async {
                        let _ = sender.send(connect.await);
                        std::future::pending::<()>().await;
                    }))
                })
        })?;
        Ok(connected
            .await
            .map_err(|_| Error::Failed("cannot enter the coordinator's namespace".into()))??)
    }
}
