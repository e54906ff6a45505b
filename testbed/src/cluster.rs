//! A cluster of real `convoy` processes on this machine.

mod plan;
mod scratch;
mod servers;

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use convoy_client::{Client, HostState, Options};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::plan::{HostPlan, Net, Plan};
use self::servers::Servers;
pub(crate) use self::{scratch::Scratch, servers::isolate_from_environment};
use crate::{Error, Network, Node, process::Process};

const START_WITHIN: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(10);

/// A coordinator and its daemons. They and their files go when this is dropped or this process
/// dies.
///
/// Methods panic on a host that it does not have.
pub struct LocalCluster {
    client: Client,
    /// Ends the thread that the client has inside an emulated network.
    _client_thread: DropGuard,
    servers: Servers,
}

impl LocalCluster {
    /// Starts every process, and waits until all hosts are up.
    pub async fn start(plan: Plan) -> Result<Self, Error> {
        let daemons: Vec<Node> = (0..plan.hosts.len()).map(Node::Host).collect();
        let mut servers = Servers::new(plan)?;
        servers.start(&[Node::Coordinator])?;
        servers.start(&daemons)?;
        let done = CancellationToken::new();
        let _client_thread = done.clone().drop_guard();
        let client = connect(&servers, done).await?;
        for rack in servers.plan.known_racks() {
            let link_mbit = rack.uplink.as_mbit();
            client.set_uplink(&rack.name, Some(link_mbit)).await?;
        }
        let mut cluster = Self {
            client,
            _client_thread,
            servers,
        };
        cluster.settle().await?;
        Ok(cluster)
    }

    /// A client of the coordinator. Its calls work from any thread. On an emulated network, a
    /// stream must be attached to from a thread started by [`Network::spawn`].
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
        &self.servers.get(node).address
    }

    /// A temporary folder. The coordinator's state is in `state` under it.
    pub fn folder(&self) -> &Path {
        self.servers.folder()
    }

    /// The folder that a host with [`HostPlan::files`] serves.
    pub fn root(&self, host: usize) -> PathBuf {
        self.servers.root(host)
    }

    /// The `convoy` binary, to run on `node` as a client of this cluster.
    pub fn command(&self, node: Node) -> Command {
        self.servers.convoy(node)
    }

    /// The id of the node's process, unless that was killed.
    pub fn pid(&self, node: Node) -> Option<u32> {
        self.servers.get(node).process.as_ref().map(Process::id)
    }

    /// Whether the node's process has neither been killed nor ended by itself.
    pub fn is_running(&mut self, node: Node) -> bool {
        let process = self.servers.get_mut(node).process.as_mut();
        process.is_some_and(|process| !process.has_ended())
    }

    /// Ends the node's process with SIGKILL.
    pub fn kill(&mut self, node: Node) {
        self.servers.get_mut(node).process = None;
    }

    /// Asks the node's process to stop with SIGTERM, and waits until it has.
    #[doc(hidden)]
    pub fn stop(&mut self, node: Node) {
        if let Some(process) = self.servers.get_mut(node).process.take() {
            process.stop();
        }
    }

    /// Kills the node's process if that is running, and starts it again. Returns once it listens.
    pub fn restart(&mut self, node: Node) -> Result<(), Error> {
        self.kill(node);
        self.servers.start(&[node])
    }

    /// Waits until the coordinator sees as up every daemon that was not killed.
    pub async fn settle(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        while let Some(daemon) = self.missing_daemon().await? {
            if !self.is_running(daemon) || began.elapsed() > START_WITHIN {
                let daemon = self.servers.describe(daemon);
                return Err(Error::Failed(format!(
                    "{daemon} did not join its coordinator"
                )));
            }
            tokio::time::sleep(START_POLL).await;
        }
        Ok(())
    }

    /// The first daemon that was not killed, and that the coordinator does not see as up.
    async fn missing_daemon(&self) -> Result<Option<Node>, Error> {
        let seen = self.client.cluster().await?.hosts;
        let is_up = |name: &str| {
            seen.iter()
                .any(|host| host.name == name && host.state == HostState::Up)
        };
        let is_missing =
            |&host: &usize| self.pid(Node::Host(host)).is_some() && !is_up(self.name(host));
        let mut hosts = 0..self.servers.plan.hosts.len();
        Ok(hosts.find(is_missing).map(Node::Host))
    }
}

/// A client dials from the runtime that made it. On an emulated network that must be one inside,
/// which is kept until `done`.
async fn connect(servers: &Servers, done: CancellationToken) -> Result<Client, Error> {
    let address = servers.get(Node::Coordinator).address.clone();
    let mut options = Options::default();
    options.tls.clone_from(&servers.plan.tls);
    options.connect_wait = START_WITHIN;
    let connecting = async move { Client::connect_with(&address, &options).await };
    let Some(network) = &servers.network else {
        return Ok(connecting.await?);
    };
    let inside = network.runtime(Node::Coordinator, done).await?;
    let connected = inside.spawn(connecting).await;
    Ok(connected.map_err(|error| Error::Failed(error.to_string()))??)
}
