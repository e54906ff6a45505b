//! What a local cluster is made of.

use std::{ops::Range, path::PathBuf, process::Command, sync::Arc, time::Duration};

use convoy_scheduler::Rate;

/// Where a cluster's processes run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Net {
    /// Only the daemons' own pacing limits the links. Needs no root.
    Loopback,
    /// On a [`Network`](crate::Network) whose links have queues of this length.
    Emulated { queue: Duration },
}

type Hook = Arc<dyn Fn(&mut Command) + Send + Sync>;

/// One host of a [`Plan`].
#[derive(Clone)]
#[non_exhaustive]
pub struct HostPlan {
    pub name: String,
    /// The line rate that the daemon is told.
    pub link: Rate,
    /// The rate of its emulated link, where that is not `link`.
    pub shaped: Option<Rate>,
    /// Further flags for `convoy daemon`.
    pub flags: Vec<String>,
    /// Whether it serves the folder [`LocalCluster::root`](crate::LocalCluster::root).
    pub files: bool,
    pub(super) hook: Option<Hook>,
}

impl HostPlan {
    pub fn new(name: impl Into<String>, link: Rate) -> Self {
        Self {
            name: name.into(),
            link,
            shaped: None,
            flags: Vec::new(),
            files: false,
            hook: None,
        }
    }

    /// Has `hook` change or replace the daemon's finished command before each start.
    pub fn adjust(&mut self, hook: impl Fn(&mut Command) + Send + Sync + 'static) {
        self.hook = Some(Arc::new(hook));
    }
}

/// Hosts behind one uplink.
#[derive(Clone)]
pub(crate) struct RackPlan {
    pub(crate) name: String,
    pub(crate) hosts: Range<usize>,
    pub(crate) uplink: Rate,
}

/// A cluster to start.
#[derive(Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The `convoy` binary.
    pub binary: PathBuf,
    pub net: Net,
    pub hosts: Vec<HostPlan>,
    /// Further flags for `convoy coordinator`.
    pub coordinator_flags: Vec<String>,
    /// A folder made by `convoy certs` for these hosts.
    pub tls: Option<PathBuf>,
    /// Emulated links leave the hosts' own interfaces free for `--shape`.
    pub shaped_at_switch: bool,
    /// Its folders are in memory, so that its hosts do not share a disk.
    pub(crate) in_memory: bool,
    pub(crate) racks: Vec<RackPlan>,
    /// Only the emulated network has the racks, and Convoy is not told of them.
    pub(crate) is_rack_blind: bool,
}

impl Plan {
    /// A cluster of `hosts` hosts, named `h0`, `h1` and so on, with equal links.
    pub fn new(binary: impl Into<PathBuf>, net: Net, hosts: usize, link: Rate) -> Self {
        let hosts = (0..hosts)
            .map(|index| HostPlan::new(format!("h{index}"), link))
            .collect();
        Self {
            binary: binary.into(),
            net,
            hosts,
            coordinator_flags: Vec::new(),
            tls: None,
            shaped_at_switch: false,
            in_memory: false,
            racks: Vec::new(),
            is_rack_blind: false,
        }
    }

    /// Adds flags for the coordinator.
    pub fn coordinator(mut self, flags: &[&str]) -> Self {
        self.coordinator_flags
            .extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Puts some hosts behind an uplink. Racks are named `r0`, `r1` and so on.
    #[doc(hidden)]
    pub fn rack(mut self, hosts: Range<usize>, uplink: Rate) -> Self {
        self.racks.push(RackPlan {
            name: format!("r{}", self.racks.len()),
            hosts,
            uplink,
        });
        self
    }

    /// The racks that Convoy is told of.
    pub(super) fn known_racks(&self) -> &[RackPlan] {
        if self.is_rack_blind { &[] } else { &self.racks }
    }

    /// Has every host serve its folder.
    pub(crate) fn serving_files(mut self) -> Self {
        for host in &mut self.hosts {
            host.files = true;
        }
        self
    }

    /// Adds flags for every daemon.
    pub fn daemons(mut self, flags: &[&str]) -> Self {
        for host in &mut self.hosts {
            host.flags.extend(flags.iter().map(ToString::to_string));
        }
        self
    }
}
