//! Benchmarks on links that the kernel shapes.

pub(super) mod checkpoints;
pub(super) mod deadlines;
pub(super) mod preempt;
pub(super) mod rates;
pub(super) mod shuffle;
pub(super) mod tenants;
pub(super) mod trace;

use std::{fmt, time::Duration};

use convoy_scheduler::{Policy, Rate};

use super::{Error, Row, Setup, Target};
use crate::{LocalCluster, Net, Network, Plan};

/// How long a packet may wait at a link.
const SHALLOW: Duration = Duration::from_millis(10);
const DEEP: Duration = Duration::from_millis(50);
pub(super) const SHAPED: Net = Net::Emulated { queue: SHALLOW };

/// A way to share the links, and their queues.
#[derive(Clone, Copy)]
struct Scheme {
    policy: Policy,
    congestion: &'static str,
    queue: Duration,
    /// Convoy is not told of the racks that there are.
    is_rack_blind: bool,
}

impl Scheme {
    /// The baseline that targets are set against.
    const PLAIN_TCP: Self = Self::tcp("cubic", SHALLOW);
    const OTHER_TCP: [Self; 3] = [
        Self::tcp("bbr", SHALLOW),
        Self::tcp("cubic", DEEP),
        Self::tcp("bbr", DEEP),
    ];

    const fn tcp(congestion: &'static str, queue: Duration) -> Self {
        Self {
            policy: Policy::Tcp,
            congestion,
            queue,
            is_rack_blind: false,
        }
    }

    fn paced(policy: Policy) -> Self {
        Self {
            policy,
            congestion: "cubic",
            queue: SHALLOW,
            is_rack_blind: false,
        }
    }

    fn rack_blind(policy: Policy) -> Self {
        Self {
            is_rack_blind: true,
            ..Self::paced(policy)
        }
    }

    fn net(self) -> Net {
        Net::Emulated { queue: self.queue }
    }

    /// Plain TCP is only shown for comparison, and has no targets.
    fn target_if_paced(self, row: Row, target: Target) -> Row {
        if self.policy == Policy::Tcp {
            row
        } else {
            row.target(target)
        }
    }

    fn plan(self, setup: &Setup, hosts: usize, link: Rate) -> Plan {
        let mut plan = Plan::new(&setup.program, self.net(), hosts, link);
        plan.is_rack_blind = self.is_rack_blind;
        plan.coordinator(&["--policy", self.policy.name()])
            .daemons(&["--congestion", self.congestion])
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.policy {
            Policy::Tcp => write!(f, "tcp ({}, {:?} queues)", self.congestion, self.queue),
            policy if self.is_rack_blind => write!(f, "{policy} (rack-blind)"),
            policy => policy.fmt(f),
        }
    }
}

pub(super) fn need_network(setup: &Setup) -> Result<(), Error> {
    setup.need_root()?;
    for program in ["unshare", "nsenter", "ip", "tc"] {
        setup.need_program(program)?;
    }
    Ok(())
}

/// The network of a cluster that was started on one.
pub(super) fn network_of(cluster: &LocalCluster) -> Result<&Network, Error> {
    let network = cluster.network();
    network.ok_or_else(|| Error::Failed("the cluster has no network".into()))
}
