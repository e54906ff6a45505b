//! A cluster of real processes on loopback, for tests.

#![allow(
    dead_code,
    unreachable_pub,
    clippy::unwrap_used,
    reason = "each test binary uses a part of this"
)]

pub mod traffic;

use std::{
    collections::HashMap,
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use convoy_client::{Client, Options};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_convoy");

/// The binary, with none of the user's Convoy settings.
pub fn convoy() -> Command {
    convoy_at(Path::new(BINARY))
}

/// For tests of speed: the optimised build that `CONVOY_BINARY` names, if it names one.
pub fn fastest_convoy() -> Command {
    let binary = std::env::var_os("CONVOY_BINARY").unwrap_or(BINARY.into());
    convoy_at(Path::new(&binary))
}

/// The last release's binary, which `CONVOY_RELEASED` names.
pub fn released() -> PathBuf {
    let path = std::env::var_os("CONVOY_RELEASED")
        .expect("set CONVOY_RELEASED to the path that `.ci/promises binary` prints");
    let binary = fs::read(&path).expect("CONVOY_RELEASED names no file");
    let is_current = binary == fs::read(BINARY).unwrap();
    assert!(!is_current, "CONVOY_RELEASED names this tree's own binary");
    fs::canonicalize(path).unwrap()
}

fn convoy_at(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    command
        .env_remove("CONVOY_COORDINATOR")
        .env_remove("CONVOY_TLS")
        .env_remove("CONVOY_NAME");
    command
}

/// Waits for a condition, for much longer than it should take.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The exit code, and stderr.
pub fn complaint(output: &Output) -> (i32, String) {
    (
        output.status.code().unwrap_or(-1),
        String::from_utf8_lossy(&output.stderr).into_owned(),
    )
}

/// A loopback address for one test, so that no other socket takes a server's port while it restarts.
pub fn own_loopback() -> String {
    let pick = getrandom::u32().unwrap().to_le_bytes();
    format!(
        "127.{}.{}.{}",
        pick[0] % 200 + 1,
        pick[1],
        pick[2] % 250 + 1
    )
}

/// The metrics that one group of the alert rules reads.
pub fn alerted_metrics(group: &str) -> Vec<&'static str> {
    let rules = include_str!("../../../deploy/prometheus/alerts.yaml");
    let (_, from_group) = rules.split_once(&format!("- name: {group}\n")).unwrap();
    let own = from_group.split("- name: ").next().unwrap();
    let words = own.split(|one: char| !one.is_ascii_alphanumeric() && one != '_');
    let names: Vec<&str> = words.filter(|word| word.starts_with("convoy_")).collect();
    assert!(!names.is_empty());
    names
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).unwrap();
    bytes
}

/// A child that is killed when this is dropped.
pub struct Process {
    pub child: Child,
    /// Where it listens, if it is a server.
    pub address: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self {
            child: command.spawn().unwrap(),
            address: String::new(),
        }
    }

    /// Starts a coordinator or a daemon, and waits until it listens.
    pub fn serve(command: &mut Command) -> Self {
        let quiet = std::env::var("CONVOY_LOG").unwrap_or("error".into());
        command
            .arg("--exit-with-stdin")
            .env("CONVOY_LOG", quiet)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let (mut process, mut line) = (Self::spawn(command), String::new());
        BufReader::new(process.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        process.address = line
            .trim()
            .strip_prefix("listening on ")
            .expect("the server did not start")
            .into();
        process
    }

    /// Waits for it to exit by itself. `Child::wait` would close its stdin, and so make a server
    /// exit.
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What one daemon has counted since it started.
pub struct Metrics {
    address: String,
}

impl Metrics {
    /// The payload that it has sent and received, repeats included.
    pub fn bytes_moved(&self) -> u64 {
        let address = &self.address;
        let mut socket = TcpStream::connect(address).unwrap();
        let request = format!("GET /metrics HTTP/1.0\r\nHost: {address}\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        let page = io::read_to_string(socket).unwrap();
        let counter = |name: &str| {
            let value = page.lines().find_map(|line| line.strip_prefix(name));
            value.unwrap().trim().parse::<u64>().unwrap()
        };
        counter("convoy_daemon_sent_bytes_total") + counter("convoy_daemon_received_bytes_total")
    }
}

pub struct Cluster {
    pub daemons: HashMap<String, Process>,
    pub coordinator: Option<Process>,
    pub address: String,
    /// The authority's folder, if the cluster uses TLS.
    pub tls: Option<PathBuf>,
    pub flags: Vec<String>,
    pub folder: TempDir,
    /// What the next server or command is started from.
    binary: PathBuf,
}

impl Cluster {
    /// A coordinator with these flags, and no daemons.
    pub fn new(flags: &[&str]) -> Self {
        Self::start(Path::new(BINARY), flags, None)
    }

    /// A coordinator, and a daemon with these flags for each name.
    pub fn of(names: &[&str], daemon_flags: &[&str]) -> Self {
        let mut cluster = Self::new(&[]);
        names
            .iter()
            .for_each(|name| cluster.add(name, daemon_flags));
        cluster
    }

    /// Like `new`, with TLS and certificates for `hosts` and for the reader `viewer`.
    pub fn secure(flags: &[&str], hosts: &[&str]) -> Self {
        Self::start(Path::new(BINARY), flags, Some(hosts))
    }

    /// A coordinator run by `binary`, with TLS if there are `certified` hosts.
    pub fn start(binary: &Path, flags: &[&str], certified: Option<&[&str]>) -> Self {
        let folder = TempDir::new().unwrap();
        let tls = certified.map(|hosts| {
            let certs = folder.path().join("certs");
            let mut command = convoy_at(binary);
            command
                .args([
                    "certs",
                    "--reader",
                    "viewer",
                    "--host",
                    &hosts.join(","),
                    "--out",
                ])
                .arg(&certs);
            assert!(command.output().unwrap().status.success());
            certs
        });
        let address = format!("{}:0", own_loopback());
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut cluster = Self {
            daemons: HashMap::new(),
            coordinator: None,
            address,
            tls,
            flags,
            folder,
            binary: binary.into(),
        };
        cluster.restart_coordinator();
        cluster
    }

    /// Starts servers and commands from another binary from now on.
    pub fn switch_to(&mut self, binary: &Path) -> &mut Self {
        self.binary = binary.into();
        self
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// Kills the coordinator if it is running, and starts it again with the same address and state.
    pub fn restart_coordinator(&mut self) {
        self.coordinator = None;
        let mut command = convoy_at(&self.binary);
        command
            .args(["coordinator", "--listen", &self.address, "--state-dir"])
            .arg(self.state_dir())
            .args(&self.flags);
        let coordinator =
            Process::serve(command.envs(self.tls.iter().map(|tls| ("CONVOY_TLS", tls))));
        self.address = coordinator.address.clone();
        self.coordinator = Some(coordinator);
    }

    /// The folder that a daemon started by `add` serves.
    pub fn root(&self, name: &str) -> PathBuf {
        let root = self.folder.path().join("roots").join(name);
        fs::create_dir_all(&root).unwrap();
        root
    }

    /// Starts a daemon, in place of any of that name, and waits until it is up.
    pub fn add(&mut self, name: &str, flags: &[&str]) {
        self.daemons.remove(name);
        let daemon = Process::serve(
            self.command(&["daemon", "--name", name, "--root"])
                .arg(self.root(name))
                .args(flags),
        );
        let advertised = flags.contains(&"--advertise");
        eventually("the daemon is up", || {
            let host = self.host(name);
            host["state"] == "up" && (advertised || host["address"] == daemon.address)
        });
        self.daemons.insert(name.into(), daemon);
    }

    /// Like `add`, for a daemon whose counters the test reads.
    pub fn add_metered(&mut self, name: &str, flags: &[&str]) -> Metrics {
        let free = TcpListener::bind((own_loopback(), 0))
            .unwrap()
            .local_addr()
            .unwrap();
        let address = free.to_string();
        self.add(name, &[flags, &["--http", &address]].concat());
        Metrics { address }
    }

    /// A host as `status` shows it, or null.
    pub fn host(&self, name: &str) -> Value {
        let hosts = self.json(&["status", "--last", "0"])["hosts"].take();
        hosts
            .as_array()
            .unwrap()
            .iter()
            .find(|host| host["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    /// The binary with these arguments, pointed at this cluster.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = convoy_at(&self.binary);
        command
            .args(arguments)
            .env("CONVOY_COORDINATOR", &self.address);
        command.envs(self.tls.iter().map(|tls| ("CONVOY_TLS", tls)));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// What a command that succeeds prints with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}: {:?}",
            complaint(&output)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Runs a command that submits a coflow with `--detach`, and returns the coflow's number.
    #[track_caller]
    pub fn detach(&self, arguments: &[&str]) -> String {
        self.json(&[arguments, &["--detach"]].concat())["id"].to_string()
    }

    /// Waits until a coflow has sent at least `bytes`.
    #[track_caller]
    pub fn await_sent(&self, id: &str, bytes: u64) {
        eventually("the coflow has moved", || {
            self.json(&["show", id])["sent_bytes"].as_u64().unwrap() >= bytes
        });
    }

    /// Waits until a coflow is granted about so many Mbit/s.
    #[track_caller]
    pub fn await_grant(&self, id: &str, mbit: f64) {
        eventually("the coflow has its rate", || {
            let granted = self.json(&["show", id])["rate_mbit"].as_f64().unwrap();
            (granted - mbit).abs() < 0.1
        });
    }

    /// Checks that a command, given as words with spaces between them, fails with this cause.
    #[track_caller]
    pub fn assert_refused(&self, words: &str, code: i32, cause: &str) {
        let (actual, text) = complaint(&self.run(&Vec::from_iter(words.split(' '))));
        assert!(
            actual == code && text.contains(cause),
            "{words}: {actual} {text}"
        );
    }

    pub async fn client(&self) -> Client {
        let mut options = Options::default();
        options.tls.clone_from(&self.tls);
        options.connect_wait = Duration::from_secs(10);
        Client::connect_with(&self.address, &options).await.unwrap()
    }
}
