//! The processes of a local cluster, and the commands that start them.

use std::{
    env, fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
};

use super::{HostPlan, Net, Plan, scratch::Scratch};
use crate::{Error, Link, Network, Node, process::Process};

/// Fields are dropped in order, so the processes end before their network and their folder.
pub(super) struct Servers {
    /// By [`Node::index`].
    servers: Vec<Server>,
    pub(super) network: Option<Network>,
    scratch: Scratch,
    pub(super) plan: Plan,
}

/// The coordinator or a daemon.
pub(super) struct Server {
    /// `None` before its start, and once it has been killed.
    pub(super) process: Option<Process>,
    /// As `IP:PORT`. The port is 0 until the first start has chosen one.
    pub(super) address: String,
}

impl Servers {
    /// Makes the network and the folder, and starts no server yet.
    pub(super) fn new(plan: Plan) -> Result<Self, Error> {
        let network = network_for(&plan)?;
        let server = |node| {
            let ip = match &network {
                Some(network) => network.address(node),
                None => Ipv4Addr::LOCALHOST,
            };
            Server {
                process: None,
                address: format!("{ip}:0"),
            }
        };
        Ok(Self {
            servers: Node::all(plan.hosts.len()).map(server).collect(),
            network,
            scratch: Scratch::new(plan.in_memory)?,
            plan,
        })
    }

    pub(super) fn get(&self, node: Node) -> &Server {
        &self.servers[node.index()]
    }

    pub(super) fn get_mut(&mut self, node: Node) -> &mut Server {
        &mut self.servers[node.index()]
    }

    pub(super) fn folder(&self) -> &Path {
        self.scratch.path()
    }

    pub(super) fn root(&self, host: usize) -> PathBuf {
        self.folder().join(format!("root{host}"))
    }

    /// Starts these side by side, and waits until each listens.
    pub(super) fn start(&mut self, nodes: &[Node]) -> Result<(), Error> {
        let mut started = Vec::new();
        for &node in nodes {
            started.push(self.spawn(node)?);
        }
        for (&node, mut process) in nodes.iter().zip(started) {
            let Some(address) = process.listening_address()? else {
                let server = self.describe(node);
                return Err(Error::Failed(format!("{server} did not start")));
            };
            let process = Some(process);
            *self.get_mut(node) = Server { process, address };
        }
        Ok(())
    }

    /// What a message calls the server.
    pub(super) fn describe(&self, node: Node) -> String {
        match node {
            Node::Coordinator => "the coordinator".to_owned(),
            Node::Host(host) => format!("the daemon {}", self.plan.hosts[host].name),
        }
    }

    /// The `convoy` binary, to run on `node` with this cluster's settings and none of the user's.
    pub(super) fn convoy(&self, node: Node) -> Command {
        let mut command = match &self.network {
            Some(network) => network.command(node, &self.plan.binary),
            None => Command::new(&self.plan.binary),
        };
        isolate_from_environment(&mut command);
        let coordinator = &self.get(Node::Coordinator).address;
        if !coordinator.ends_with(":0") {
            command.env("CONVOY_COORDINATOR", coordinator);
        }
        if let Some(folder) = &self.plan.tls {
            command.env("CONVOY_TLS", folder);
        }
        command
    }

    fn spawn(&self, node: Node) -> Result<Process, Error> {
        let mut command = match node {
            Node::Coordinator => self.coordinator_command()?,
            Node::Host(host) => self.daemon_command(host)?,
        };
        Process::spawn(&mut command).map_err(|cause| {
            let binary = self.plan.binary.display();
            Error::Failed(format!("cannot run {binary}: {cause}"))
        })
    }

    fn coordinator_command(&self) -> Result<Command, Error> {
        let mut command = self.server_command(Node::Coordinator, "coordinator")?;
        command
            .arg("--state-dir")
            .arg(self.folder().join("state"))
            .args(&self.plan.coordinator_flags);
        Ok(command)
    }

    fn daemon_command(&self, index: usize) -> Result<Command, Error> {
        let host = &self.plan.hosts[index];
        let mut command = self.server_command(Node::Host(index), "daemon")?;
        command
            .args(["--name", &host.name])
            .args(["--link", &format!("{:.0}bit", host.link.0 * 8.0)])
            .args(&host.flags);
        let mut racks = self.plan.known_racks().iter();
        if let Some(rack) = racks.find(|rack| rack.hosts.contains(&index)) {
            command.args(["--rack", &rack.name]);
        }
        if host.files {
            fs::create_dir_all(self.root(index))?;
            command.arg("--root").arg(self.root(index));
        }
        if let Some(hook) = &host.hook {
            hook(&mut command);
        }
        Ok(command)
    }

    /// What the commands of both kinds of server share.
    fn server_command(&self, node: Node, subcommand: &str) -> Result<Command, Error> {
        let mut command = self.convoy(node);
        command
            .args([subcommand, "--exit-with-stdin"])
            .args(["--listen", &self.get(node).address])
            .stderr(self.scratch.log()?);
        if self.network.is_some() && self.plan.tls.is_none() {
            command.arg("--insecure");
        }
        Ok(command)
    }
}

/// Keeps the user's settings from a `convoy` command, but for what to log.
pub(crate) fn isolate_from_environment(command: &mut Command) {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CONVOY_") {
            command.env_remove(name);
        }
    }
    // A systemd unit that runs this process must not take these servers for its own.
    command.env_remove("NOTIFY_SOCKET");
    let log = env::var_os("CONVOY_LOG").unwrap_or("error".into());
    command.env("CONVOY_LOG", log);
}

fn network_for(plan: &Plan) -> Result<Option<Network>, Error> {
    let Net::Emulated { queue } = plan.net else {
        return Ok(None);
    };
    let link = |host: &HostPlan| Link {
        rate: host.shaped.unwrap_or(host.link),
        queue,
    };
    let links: Vec<Link> = plan.hosts.iter().map(link).collect();
    let network = match plan.shaped_at_switch {
        true => Network::shaped_at_switch(&links)?,
        false => Network::new(&links)?,
    };
    for rack in &plan.racks {
        let rate = rack.uplink;
        network.add_rack(&rack.name, rack.hosts.clone(), Link { rate, queue })?;
    }
    Ok(Some(network))
}
