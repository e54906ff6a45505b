//! The queues, packet rules and cgroups by which Linux paces programs' own sockets.
//!
//! ```text
//! a program's packet ─▶ nftables (steering) ─▶ a class's queue (queues) ─▶ the interface
//!                            └─ every other packet, unqueued ──────────────▶
//! ```
//!
//! Nothing here outlasts a daemon for long. The rules go with its netlink socket, they steer only
//! while it renews a lease, and no queue is ever stopped altogether.
//!
//! This crate is a part of Convoy's daemon, and none of it is meant for other programs.

#![doc(hidden)]

mod cgroups;
mod error;
mod interface;
mod netlink;
mod nudge;
mod queues;
mod steering;

use std::{collections::BTreeSet, net::IpAddr};

use convoy_control::{
    shaper::{Change, ClassCount, ProgramId},
    sync::Traffic,
};
use convoy_scheduler::{Bytes, Rate};

pub use self::{
    cgroups::{Cgroup, Cgroups},
    error::Error,
    queues::UNQUEUED,
    steering::Selector,
};
use self::{
    interface::{Interface, OffloadLimit},
    nudge::Nudge,
    queues::Queues,
    steering::Steering,
};

/// One interface, set up for shaping. Dropping it leaves the interface as it was found.
pub struct Kernel {
    // Fields are dropped in order: packets must stop entering the queues before those are emptied.
    steering: Steering,
    queues: Queues,
    _offload_limit: OffloadLimit,
    interface: Interface,
    nudge: Nudge,
    /// The programs whose packets come from another network namespace.
    forwarded: BTreeSet<ProgramId>,
}

impl Kernel {
    /// Sets up the interface, whose line rate is `link`. Packets to or from `control_ports` are
    /// never queued.
    pub fn install(name: &str, link: Rate, control_ports: &BTreeSet<u16>) -> Result<Self, Error> {
        let interface = Interface::open(name)?;
        // Only one process can have the rules, so queues that are found after this are left over.
        let steering = Steering::install(&interface, control_ports)?;
        let queues = Queues::install(&interface, link)?;
        let offload_limit = OffloadLimit::install(&interface, queues.is_link_slow())?;
        let nudge = Nudge::open(&interface)?;
        nudge.send()?;
        Ok(Self {
            steering,
            queues,
            _offload_limit: offload_limit,
            interface,
            nudge,
            forwarded: BTreeSet::new(),
        })
    }

    /// Replaces the programs. A packet belongs to the first whose selector it matches.
    pub fn set_programs(&mut self, programs: &[(ProgramId, Selector)]) -> Result<(), Error> {
        let forwarded = programs.iter().filter(|(_, chosen)| chosen.is_forwarded());
        self.forwarded = forwarded.map(|&(id, _)| id).collect();
        self.steering.set_programs(programs)
    }

    pub fn apply(&mut self, changes: &[Change]) -> Result<(), Error> {
        let has_sped_up = self.queues.apply(changes, &self.forwarded)?;
        self.steering.apply(changes)?;
        if has_sped_up {
            self.nudge.send()?;
        }
        Ok(())
    }

    /// Has packets steered for another [`convoy_control::shaper::LEASE`].
    pub fn renew(&self) -> Result<(), Error> {
        self.nudge.send()
    }

    pub fn count_classes(&mut self) -> Result<Vec<ClassCount>, Error> {
        self.queues.count()
    }

    /// What programs have sent to peers outside any class, since the last call.
    pub fn take_sightings(&mut self) -> Result<Vec<(ProgramId, IpAddr, Bytes)>, Error> {
        self.steering.take_sightings()
    }

    /// What has passed the interface since the last call.
    pub fn take_traffic(&mut self) -> Result<Traffic, Error> {
        self.interface.take_traffic()
    }

    /// Fails if the interface is no longer as it was set up.
    pub fn check(&mut self) -> Result<(), Error> {
        self.interface.check()?;
        self.queues.check()
    }
}
