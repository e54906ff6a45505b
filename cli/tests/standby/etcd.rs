//! A real etcd on loopback, from the `etcd` and `etcdctl` on `PATH`.

use std::{
    io::Write,
    net::TcpListener,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Process, complaint, eventually, own_loopback};

/// The addresses of `count` free ports, which no other test will take.
pub(crate) fn free_addresses(count: usize) -> Vec<String> {
    let ip = own_loopback();
    let bind = |_| TcpListener::bind((&*ip, 0)).unwrap();
    let held: Vec<TcpListener> = (0..count).map(bind).collect();
    let address = |socket: &TcpListener| socket.local_addr().unwrap().to_string();
    held.iter().map(address).collect()
}

pub(crate) struct Etcd {
    pub(crate) members: Vec<Option<Process>>,
    client_urls: Vec<String>,
    peer_urls: Vec<String>,
    flags: Vec<String>,
    folder: TempDir,
}

impl Etcd {
    pub(crate) fn start(members: usize, flags: &[&str]) -> Self {
        let etcd = Self::launch("http", &free_addresses(members), flags);
        eventually("etcd has a leader", || {
            let read = etcd.etcdctl(&["get", "x"]).output();
            read.unwrap().status.success()
        });
        etcd
    }

    /// Starts a member for each address, and does not wait for them.
    pub(crate) fn launch(scheme: &str, addresses: &[String], flags: &[&str]) -> Self {
        let urls = |scheme: &str, addresses: &[String]| {
            let url = |address| format!("{scheme}://{address}");
            addresses.iter().map(url).collect()
        };
        let mut etcd = Self {
            members: addresses.iter().map(|_| None).collect(),
            client_urls: urls(scheme, addresses),
            peer_urls: urls("http", &free_addresses(addresses.len())),
            flags: flags.iter().map(ToString::to_string).collect(),
            folder: TempDir::new().unwrap(),
        };
        (0..addresses.len()).for_each(|member| etcd.restart(member));
        etcd
    }

    pub(crate) fn restart(&mut self, member: usize) {
        self.members[member] = None;
        let peers = self.peer_urls.iter().enumerate();
        let peers: Vec<String> = peers.map(|(nth, url)| format!("{nth}={url}")).collect();
        let mut command = Command::new("etcd");
        command
            .args(["--name", &member.to_string(), "--data-dir"])
            .arg(self.folder.path().join(member.to_string()))
            .args(["--listen-client-urls", &self.client_urls[member]])
            .args(["--advertise-client-urls", &self.client_urls[member]])
            .args(["--listen-peer-urls", &self.peer_urls[member]])
            .args(["--initial-advertise-peer-urls", &self.peer_urls[member]])
            .args(["--initial-cluster", &peers.join(",")])
            .args(&self.flags)
            .stderr(Stdio::null());
        self.members[member] = Some(Process::spawn(&mut command));
    }

    pub(crate) fn urls(&self) -> String {
        self.client_urls.join(",")
    }

    fn etcdctl(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("etcdctl");
        command.args(["--endpoints", &self.urls()]).args(arguments);
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, arguments: &[&str]) -> String {
        let output = self.etcdctl(arguments).output().unwrap();
        assert!(output.status.success(), "{:?}", complaint(&output));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn keys(&self, prefix: &str) -> Vec<String> {
        let listed = self.run(&["get", "--prefix", "--keys-only", prefix]);
        listed.split_whitespace().map(Into::into).collect()
    }

    pub(crate) fn put(&self, key: &str, value: &[u8]) {
        let mut command = self.etcdctl(&["put", key]);
        let mut put = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::null()));
        put.child.stdin.take().unwrap().write_all(value).unwrap();
        assert_eq!(put.exit_code(), Some(0));
    }

    /// What the first member says of itself.
    pub(crate) fn status(&self) -> Value {
        let all = self.run(&["endpoint", "status", "--write-out", "json"]);
        serde_json::from_str::<Value>(&all).unwrap()[0]["Status"].take()
    }
}
