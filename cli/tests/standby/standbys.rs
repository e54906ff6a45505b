//! A cluster whose coordinators share an etcd.

use std::{
    io::{self, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::{
    etcd::{Etcd, free_addresses},
    support::{Cluster, Process, eventually},
};

pub(crate) struct Standbys {
    /// Its commands and daemons know every coordinator, unless its address is changed.
    pub(crate) cluster: Cluster,
    pub(crate) coordinators: Vec<Option<Process>>,
    pub(crate) addresses: Vec<String>,
    pub(crate) flags: Vec<String>,
    pub(crate) etcd: Etcd,
    http: Vec<String>,
}

impl Standbys {
    /// Three coordinators on an etcd of one member, and the hosts `a` and `b`.
    pub(crate) fn usual(daemon_flags: &[&str]) -> Self {
        let mut standbys = Self::start(Etcd::start(1, &[]), Cluster::new(&[]), &[]);
        for name in ["a", "b"] {
            standbys.cluster.add(name, daemon_flags);
        }
        standbys
    }

    /// Three coordinators, in place of the cluster's own. None is started yet.
    pub(crate) fn plan(etcd: Etcd, mut cluster: Cluster, flags: &[&str]) -> Self {
        let addresses = free_addresses(3);
        cluster.coordinator = None;
        cluster.address = addresses.join(",");
        Self {
            cluster,
            coordinators: addresses.iter().map(|_| None).collect(),
            addresses,
            flags: flags.iter().map(ToString::to_string).collect(),
            etcd,
            http: free_addresses(3),
        }
    }

    pub(crate) fn start(etcd: Etcd, cluster: Cluster, flags: &[&str]) -> Self {
        let mut standbys = Self::plan(etcd, cluster, flags);
        standbys.start_all();
        standbys
    }

    pub(crate) fn start_all(&mut self) {
        (0..self.addresses.len()).for_each(|nth| self.restart(nth));
        self.await_all();
    }

    pub(crate) fn stop_all(&mut self) {
        self.coordinators.fill_with(|| None);
    }

    pub(crate) fn restart(&mut self, nth: usize) {
        self.coordinators[nth] = None;
        let mut command = self.cluster.command(&["coordinator"]);
        command
            .args(["--listen", &self.addresses[nth], "--http", &self.http[nth]])
            .args(["--etcd", &self.etcd.urls()])
            .args(&self.flags);
        self.coordinators[nth] = Some(Process::serve(&mut command));
    }

    /// Waits until there is a leader, which knows of every coordinator.
    pub(crate) fn await_all(&self) {
        eventually("every coordinator takes part", || {
            let status = self.cluster.run(&["status", "--json", "--last", "0"]);
            let status: Value = serde_json::from_slice(&status.stdout).unwrap_or_default();
            let listed = status["leadership"]["coordinators"].as_array();
            listed.is_some_and(|listed| listed.len() == self.addresses.len())
        });
    }

    #[track_caller]
    pub(crate) fn leadership(&self) -> Value {
        self.cluster.json(&["status", "--last", "0"])["leadership"].take()
    }

    #[track_caller]
    pub(crate) fn term(&self) -> u64 {
        self.leadership()["term"].as_u64().unwrap()
    }

    #[track_caller]
    pub(crate) fn leader(&self) -> usize {
        let leader = self.leadership()["leader"].take();
        let mut addresses = self.addresses.iter();
        addresses.position(|address| leader == *address).unwrap()
    }

    pub(crate) fn a_standby(&self) -> usize {
        (self.leader() + 1) % self.addresses.len()
    }

    pub(crate) fn process(&mut self, nth: usize) -> &mut Process {
        self.coordinators[nth].as_mut().unwrap()
    }

    /// A coordinator's whole answer to an HTTP request.
    pub(crate) fn get(&self, nth: usize, path: &str) -> String {
        let address = &self.http[nth];
        let mut socket = TcpStream::connect(address).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
        io::read_to_string(socket).unwrap()
    }
}
