//! Two hosts whose links are far faster than their daemons are told, so that pacing is plain to see.

use std::{
    fs, io,
    net::{IpAddr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;
use convoy_testbed::{LocalCluster, Net, Network, Node, Plan};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, Process, complaint, eventually};

pub(crate) const SENDER: Node = Node::Host(0);
pub(crate) const RECEIVER: Node = Node::Host(1);
/// The port of every [`Sink`].
pub(crate) const PORT: u16 = 5000;
/// More than a test has time for.
pub(crate) const ENDLESS: u64 = 2_000_000_000;
pub(crate) const NOBODY: [&str; 4] = [
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
];

const TOLD: Rate = Rate::mbit(20.0);
const REAL: Rate = Rate::mbit(100.0);

pub(crate) struct Site {
    pub(crate) cluster: LocalCluster,
    /// Holds a copy of the binary that any user can run.
    folder: TempDir,
}

/// A server that discards what it gets.
pub(crate) struct Sink {
    received: Arc<AtomicU64>,
}

impl Site {
    /// Only the sender shapes, with these rules.
    pub(crate) fn plan(rules: &[&str]) -> Plan {
        let queue = Duration::from_millis(20);
        let mut plan = Plan::new(BINARY, Net::Emulated { queue }, 2, TOLD);
        plan.shaped_at_switch = true;
        for host in &mut plan.hosts {
            host.shaped = Some(REAL);
        }
        let flags = &mut plan.hosts[0].flags;
        flags.push("--shape=eth0".into());
        flags.extend(rules.iter().map(|rule| format!("--shape-rule={rule}")));
        plan
    }

    pub(crate) fn with_rules(rules: &[&str]) -> Self {
        Self::start(Self::plan(rules))
    }

    pub(crate) fn start(plan: Plan) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let site = Self {
            cluster: runtime.block_on(LocalCluster::start(plan)).unwrap(),
            folder: TempDir::new().unwrap(),
        };
        fs::set_permissions(site.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        // Were this process to write it, another test's child could inherit it open, and make it busy.
        let copied = Command::new("cp").arg(BINARY).arg(site.binary()).status();
        assert!(copied.unwrap().success());
        site
    }

    fn binary(&self) -> PathBuf {
        self.folder.path().join("convoy")
    }

    pub(crate) fn network(&self) -> &Network {
        self.cluster.network().unwrap()
    }

    pub(crate) fn address(&self, node: Node) -> IpAddr {
        self.network().address(node).into()
    }

    /// A command on `node`, in which the word `convoy` is this tree's binary.
    pub(crate) fn command(&self, node: Node, words: &[&str]) -> Command {
        let mut command = self.network().command(node, "env");
        let path = std::env::var("PATH").unwrap();
        command
            .arg(format!("PATH={}:{path}", self.folder.path().display()))
            .args(words)
            .env(
                "CONVOY_COORDINATOR",
                self.cluster.address(Node::Coordinator),
            )
            .current_dir("/")
            .stdin(Stdio::null());
        command
    }

    /// What a script that succeeds prints.
    #[track_caller]
    pub(crate) fn script(&self, node: Node, script: &str) -> String {
        let output = self.command(node, &["bash", "-ec", script]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{:?}", complaint(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        let printed = self.script(Node::Coordinator, &format!("convoy {arguments} --json"));
        serde_json::from_str(&printed).unwrap()
    }

    /// The coflows of that name and status.
    pub(crate) fn coflows(&self, name: &str, status: &str) -> Vec<Value> {
        let all = self.json("status --last 1000")["coflows"].take();
        let mut coflows: Vec<Value> = serde_json::from_value(all).unwrap();
        coflows.retain(|coflow| coflow["name"] == name && coflow["status"] == status);
        coflows
    }

    /// Starts an endless connection from the sender, with `launcher` before its command.
    pub(crate) fn start_sending(&self, launcher: &[&str], to: IpAddr) -> Process {
        let script = format!("exec {}", sending(ENDLESS, to));
        let words = [launcher, &["bash", "-c", &script]].concat();
        Process::spawn(&mut self.command(SENDER, &words))
    }

    pub(crate) fn sink(&self, node: Node) -> Sink {
        let bind = || TcpListener::bind(("::", PORT)).unwrap();
        let listener = self.network().spawn(node, bind).unwrap();
        let listener = listener.join().unwrap().unwrap();
        let sink = Sink::new();
        let received = sink.received.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                Sink::drain(socket, &received);
            }
        });
        sink
    }

    /// Waits until the sink's traffic is a running coflow of that name, at the rate handed out.
    #[track_caller]
    pub(crate) fn await_scheduled(&self, name: &str, sink: &Sink) {
        eventually("the connection is scheduled", || {
            let is_paced = (0.8..1.0).contains(&(sink.rate().0 / TOLD.0));
            is_paced && !self.coflows(name, "running").is_empty()
        });
    }
}

impl Drop for Site {
    /// A daemon that is killed would leave its programs' cgroups behind.
    fn drop(&mut self) {
        self.cluster.stop(SENDER);
    }
}

/// The words that put a command in the coflows of that name.
pub(crate) fn direct(name: &str) -> [&str; 6] {
    ["convoy", "run", "--direct", "--coflow", name, "--"]
}

/// A command of bash's that sends to a [`Sink`].
pub(crate) fn sending(bytes: u64, to: IpAddr) -> String {
    format!("head -c {bytes} /dev/zero >/dev/tcp/{to}/{PORT}")
}

impl Sink {
    fn new() -> Self {
        Self {
            received: Arc::default(),
        }
    }

    /// One that reads a connection which is already open.
    pub(crate) fn reading(socket: impl io::Read + Send + 'static) -> Self {
        let sink = Self::new();
        Self::drain(socket, &sink.received);
        sink
    }

    fn drain(mut socket: impl io::Read + Send + 'static, received: &Arc<AtomicU64>) {
        let received = received.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = socket.read(&mut buffer) {
                received.fetch_add(length as u64, Ordering::Relaxed);
            }
        });
    }

    pub(crate) fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    fn rate(&self) -> Rate {
        let began = Instant::now();
        let before = self.received();
        thread::sleep(Duration::from_millis(500));
        Rate((self.received() - before) as f64 / began.elapsed().as_secs_f64())
    }

    /// Waits until its traffic is far faster than any grant.
    #[track_caller]
    pub(crate) fn await_free(&self) {
        eventually("the connection runs free", || self.rate().0 > 2.0 * TOLD.0);
    }
}
