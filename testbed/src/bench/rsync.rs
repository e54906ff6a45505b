//! Two emulated hosts and unmodified programs, for the benchmarks that involve rsync.

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use backon::{ConstantBuilder, Retryable};
use convoy_scheduler::Rate;

use super::{
    Error, Setup,
    command::{Finished, run_command},
    network::{SHAPED, network_of},
};
use crate::{
    LocalCluster, Node, Plan,
    process::{Family, Process},
};

/// Runs the clients.
pub(super) const NEAR: Node = Node::Host(0);
/// Runs the servers.
pub(super) const FAR: Node = Node::Host(1);
pub(super) const RSYNC_PORT: u16 = 873;
pub(super) const HTTP_PORT: u16 = 80;
/// More than any run can copy. The file is sparse.
const BULK_BYTES: u64 = 100_000_000_000;
/// How long a server may take to answer at first, and how often it is tried.
const START_WITHIN: Duration = Duration::from_secs(20);
const RETRY_EVERY: Duration = Duration::from_millis(50);

/// Both hosts serve files, and the far one has an rsync daemon whose module `root` is its root.
pub(super) struct Pair {
    _rsync: Process,
    pub(super) cluster: LocalCluster,
}

impl Pair {
    pub(super) async fn start(setup: &Setup, link: Rate) -> Result<Self, Error> {
        Self::start_as(setup, Plan::new(&setup.program, SHAPED, 2, link)).await
    }

    /// The plan must have two hosts on an emulated network.
    pub(super) async fn start_as(setup: &Setup, plan: Plan) -> Result<Self, Error> {
        setup.need_root()?;
        setup.need_program("rsync")?;
        setup.need_program("setpriv")?;
        let plan = plan
            .daemons(&["--allow-forward", "127.0.0.1:1-1023"])
            .serving_files();
        let cluster = LocalCluster::start(plan).await?;
        let pair = Self {
            _rsync: start_rsync_daemon(&cluster)?,
            cluster,
        };
        pair.use_congestion("cubic")?;
        let module = format!("rsync://{}/root", pair.far_address(RSYNC_PORT)?);
        pair.await_server("rsync", &[&module]).await?;
        Ok(pair)
    }

    pub(super) fn use_congestion(&self, name: &str) -> Result<(), Error> {
        Ok(network_of(&self.cluster)?.use_congestion(name)?)
    }

    /// Starts Python's HTTP server on the far host, and waits until it answers.
    pub(super) async fn start_http_server(&self) -> Result<Process, Error> {
        let mut python = self.command(FAR, "python3")?;
        python.args(["-m", "http.server", &HTTP_PORT.to_string()]);
        let server = Process::spawn(&mut python)?;
        let address = self.far_address(HTTP_PORT)?;
        self.await_server("curl", &["-f", "--noproxy", "*", &address])
            .await?;
        Ok(server)
    }

    /// Starts an rsync on the near host that pulls from `server` until it is dropped.
    pub(super) fn start_bulk(&self, server: &str, copy: &Path) -> Result<Family, Error> {
        let bulk = self.root(FAR).join("bulk");
        if !bulk.exists() {
            File::create(bulk)?.set_len(BULK_BYTES)?;
        }
        let mut rsync = self.command(NEAR, "rsync")?;
        rsync
            .arg("--inplace")
            .arg(format!("rsync://{server}/root/bulk"))
            .arg(copy);
        Ok(Family(Process::spawn(&mut rsync)?))
    }

    /// A port of the far host, reached without Convoy.
    pub(super) fn far_address(&self, port: u16) -> Result<String, Error> {
        Ok(format!("{}:{port}", self.ip(FAR)?))
    }

    /// Starts a forwarder to a port of the far host, and gives the address that it listens on. Each
    /// connection is a coflow of its own, so Convoy is told nothing about which is urgent.
    pub(super) fn forward(&self, port: u16) -> Result<(Process, String), Error> {
        let mut command = self.cluster.command(NEAR);
        command
            .args(["forward", "--exit-with-stdin"])
            .args(["--from", "h0", "--listen", "127.0.0.1:0"])
            .args(["--to", "h1", "--target", &format!("127.0.0.1:{port}")]);
        let mut process = Process::spawn(&mut command)?;
        match process.listening_address()? {
            Some(address) => Ok((process, address)),
            None => Err(Error::Failed("convoy forward did not start".into())),
        }
    }

    fn ip(&self, node: Node) -> Result<Ipv4Addr, Error> {
        Ok(network_of(&self.cluster)?.address(node))
    }

    pub(super) fn root(&self, node: Node) -> PathBuf {
        self.cluster.root(if node == NEAR { 0 } else { 1 })
    }

    /// `program`, to run on `node` in its root.
    pub(super) fn command(&self, node: Node, program: &str) -> Result<Command, Error> {
        let mut command = command(&self.cluster, node, program)?;
        command.current_dir(self.root(node));
        Ok(command)
    }

    /// Runs such a command, which must succeed.
    pub(super) async fn run(
        &self,
        node: Node,
        program: &str,
        arguments: &[&str],
    ) -> Result<Finished, Error> {
        run_command(self.command(node, program)?, arguments).await
    }

    /// Tries a client on the near host until its server answers.
    pub(super) async fn await_server(&self, client: &str, arguments: &[&str]) -> Result<(), Error> {
        let began = Instant::now();
        let pauses = ConstantBuilder::new()
            .with_delay(RETRY_EVERY)
            .without_max_times();
        let attempt = || self.run(NEAR, client, arguments);
        attempt
            .retry(pauses)
            .when(|_| began.elapsed() < START_WITHIN)
            .await?;
        Ok(())
    }
}

fn start_rsync_daemon(cluster: &LocalCluster) -> Result<Process, Error> {
    let settings = format!(
        "use chroot = no\n\
         uid = 0\n\
         gid = 0\n\
         reverse lookup = no\n\
         log file = /dev/null\n\
         [root]\n\
         path = {}\n\
         read only = no\n",
        cluster.root(1).display()
    );
    let config = cluster.folder().join("rsyncd.conf");
    fs::write(&config, settings)?;
    let mut rsync = command(cluster, FAR, "rsync")?;
    rsync
        .args(["--daemon", "--no-detach", "--config"])
        .arg(config);
    Ok(Process::spawn(&mut rsync)?)
}

/// These programs do not watch their stdin, so the kernel ends them if this process dies.
fn command(cluster: &LocalCluster, node: Node, program: &str) -> Result<Command, Error> {
    let mut command = network_of(cluster)?.command(node, "setpriv");
    command
        .args(["--pdeathsig", "KILL", program])
        .stderr(Stdio::null());
    Ok(command)
}
