//! Two emulated hosts and unmodified programs, for the benchmarks that involve rsync.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;

use super::{Error, Setup};
use crate::{LocalCluster, Net, Node, Plan, process::Process};

/// Runs the clients.
pub(super) const NEAR: Node = Node::Host(0);
/// Runs the servers.
pub(super) const FAR: Node = Node::Host(1);
pub(super) const RSYNC_PORT: u16 = 873;
const QUEUE: Duration = Duration::from_millis(10);
const START_WITHIN: Duration = Duration::from_secs(20);

/// Both hosts serve files, and the far one has an rsync daemon whose module `root` is its root.
pub(super) struct Pair {
    _rsync: Process,
    pub(super) cluster: LocalCluster,
}

impl Pair {
    pub(super) async fn start(setup: &Setup, link: Rate) -> Result<Self, Error> {
        setup.need_root()?;
        setup.need_program("rsync")?;
        setup.need_program("setpriv")?;
        let plan = Plan::new(&setup.program, Net::Emulated { queue: QUEUE }, 2, link);
        let mut plan = plan.daemons(&["--allow-forward", "127.0.0.1:1-1023"]);
        plan.hosts.iter_mut().for_each(|host| host.files = true);
        let cluster = LocalCluster::start(plan).await?;

        let config = cluster.folder().join("rsyncd.conf");
        let settings =
            "use chroot = no\nuid = 0\ngid = 0\nreverse lookup = no\nlog file = /dev/null";
        fs::write(
            &config,
            format!(
                "{settings}\n[root]\npath = {}\nread only = no\n",
                cluster.root(1).display()
            ),
        )?;
        let mut rsync = command(&cluster, FAR, "rsync")?;
        let _rsync = Process::spawn(
            rsync
                .args(["--daemon", "--no-detach", "--config"])
                .arg(config),
        )?;
        let pair = Self { _rsync, cluster };
        pair.use_congestion("cubic").await?;
        pair.await_success(
            "rsync",
            &[&format!("rsync://{}/root", pair.far(RSYNC_PORT))],
        )
        .await?;
        Ok(pair)
    }

    /// Sets the congestion control of new connections between the hosts, whatever the machine's default is.
    pub(super) async fn use_congestion(&self, name: &str) -> Result<(), Error> {
        for (node, peer) in [(NEAR, FAR), (FAR, NEAR)] {
            run(
                self.command(node, "ip")?,
                &[
                    "route",
                    "replace",
                    self.ip(peer),
                    "dev",
                    "eth0",
                    "congctl",
                    name,
                ],
            )
            .await?;
        }
        Ok(())
    }

    fn ip(&self, node: Node) -> &str {
        self.cluster
            .address(node)
            .rsplit_once(':')
            .unwrap_or_default()
            .0
    }

    /// A port of the far host, reached without Convoy.
    pub(super) fn far(&self, port: u16) -> String {
        format!("{}:{port}", self.ip(FAR))
    }

    pub(super) fn root(&self, node: Node) -> PathBuf {
        self.cluster.root(usize::from(node == FAR))
    }

    /// `program`, to run on `node` in its root.
    pub(super) fn command(&self, node: Node, program: &str) -> Result<Command, Error> {
        let mut command = command(&self.cluster, node, program)?;
        command.current_dir(self.root(node));
        Ok(command)
    }

    /// Tries a client on the near host until its server answers.
    pub(super) async fn await_success(
        &self,
        program: &str,
        arguments: &[&str],
    ) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            match run(self.command(NEAR, program)?, arguments).await {
                Err(_) if began.elapsed() < START_WITHIN => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

/// These programs do not watch their stdin, so the kernel ends them if this process dies.
fn command(cluster: &LocalCluster, node: Node, program: &str) -> Result<Command, Error> {
    let network = cluster
        .network()
        .ok_or_else(|| Error::Failed("the cluster has no network".into()))?;
    let mut command = network.command(node, "setpriv");
    command
        .args(["--pdeathsig", "KILL", program])
        .stderr(Stdio::null());
    Ok(command)
}

/// Runs a command that must succeed, and returns the seconds that it took and its stdout.
pub(super) async fn run(command: Command, arguments: &[&str]) -> Result<(f64, String), Error> {
    let (mut command, began) = (tokio::process::Command::from(command), Instant::now());
    let output = command
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Failed(format!(
            "{arguments:?} ended with {}: {}",
            output.status,
            stderr.trim()
        )));
    }
    Ok((
        began.elapsed().as_secs_f64(),
        String::from_utf8_lossy(&output.stdout).into_owned(),
    ))
}
