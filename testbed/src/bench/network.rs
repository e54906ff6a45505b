//! Benchmarks on links that the kernel shapes.

pub(super) mod preempt;
pub(super) mod rates;
pub(super) mod shuffle;
pub(super) mod trace;

use std::{fmt, time::Duration};

use convoy_scheduler::{Policy, Rate};

use super::{Error, Setup};
use crate::{Net, Plan};

const SHALLOW: Duration = Duration::from_millis(10);
const DEEP: Duration = Duration::from_millis(50);
const SHAPED: Net = Net::Emulated { queue: SHALLOW };

/// A way to share the links, and their queues.
#[derive(Clone, Copy)]
struct Contender {
    policy: Policy,
    congestion: &'static str,
    queue: Duration,
}

impl Contender {
    /// The first is the one that targets are set against.
    const BASELINES: [Self; 4] = [
        Self::tcp("cubic", SHALLOW),
        Self::tcp("bbr", SHALLOW),
        Self::tcp("cubic", DEEP),
        Self::tcp("bbr", DEEP),
    ];

    const fn tcp(congestion: &'static str, queue: Duration) -> Self {
        Self {
            policy: Policy::Tcp,
            congestion,
            queue,
        }
    }

    fn paced(policy: Policy) -> Self {
        Self {
            policy,
            congestion: "cubic",
            queue: SHALLOW,
        }
    }

    fn plan(self, setup: &Setup, hosts: usize, link: Rate) -> Plan {
        Plan::new(
            &setup.program,
            Net::Emulated { queue: self.queue },
            hosts,
            link,
        )
        .coordinator(&["--policy", self.policy.name()])
        .daemons(&["--congestion", self.congestion])
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.policy {
            Policy::Tcp => write!(f, "tcp ({}, {:?} queues)", self.congestion, self.queue),
            policy => policy.fmt(f),
        }
    }
}

fn need_network(setup: &Setup) -> Result<(), Error> {
    setup.need_root()?;
    ["unshare", "nsenter", "ip", "tc"]
        .into_iter()
        .try_for_each(|name| setup.need_program(name).map(drop))
}
