//! What is done to coordinators and to etcd's members.

use std::fmt;

use rustix::process::{Signal, kill_process};

use super::site::{Server, Site, TRIO};
use crate::{bench::Error, process::to_pid};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Victim {
    Leader,
    EtcdLeader,
    EtcdFollower,
    /// As when they share a machine.
    BothLeaders,
    /// Two of etcd's three members.
    EtcdQuorum,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Harm {
    Kill,
    Terminate,
    Freeze,
    CutOff,
    /// Daemons and clients still reach it.
    CutFromEtcd,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Fault {
    pub(super) victim: Victim,
    pub(super) harm: Harm,
}

impl Fault {
    pub(super) const ALL: [Self; 11] = [
        Self::new(Victim::Leader, Harm::Kill),
        Self::new(Victim::Leader, Harm::Freeze),
        Self::new(Victim::Leader, Harm::CutOff),
        Self::new(Victim::Leader, Harm::CutFromEtcd),
        Self::new(Victim::Leader, Harm::Terminate),
        Self::new(Victim::EtcdLeader, Harm::Kill),
        Self::new(Victim::EtcdLeader, Harm::Freeze),
        Self::new(Victim::EtcdLeader, Harm::CutOff),
        Self::new(Victim::EtcdFollower, Harm::Freeze),
        Self::new(Victim::BothLeaders, Harm::Kill),
        Self::new(Victim::EtcdQuorum, Harm::Kill),
    ];

    const fn new(victim: Victim, harm: Harm) -> Self {
        Self { victim, harm }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let victim = match self.victim {
            Victim::Leader => "leader",
            Victim::EtcdLeader => "etcd's leader",
            Victim::EtcdFollower => "a follower in etcd",
            Victim::BothLeaders => "both leaders",
            Victim::EtcdQuorum => "two of etcd, for up to 4 s,",
        };
        let harm = match self.harm {
            Harm::Kill => "killed",
            Harm::Terminate => "sent SIGTERM",
            Harm::Freeze => "frozen",
            Harm::CutOff => "cut off",
            Harm::CutFromEtcd => "cut off from etcd",
        };
        write!(f, "{victim} {harm}")
    }
}

impl Victim {
    pub(super) async fn servers(self, site: &Site) -> Result<Vec<Server>, Error> {
        let leader = Server::Coordinator(site.leader().await?);
        let nth = site.etcd_leader().await?;
        let etcd_leader = Server::Etcd(nth);
        let etcd_follower = Server::Etcd((nth + 1) % TRIO);
        Ok(match self {
            Self::Leader => vec![leader],
            Self::EtcdLeader => vec![etcd_leader],
            Self::EtcdFollower => vec![etcd_follower],
            Self::BothLeaders => vec![leader, etcd_leader],
            Self::EtcdQuorum => vec![etcd_leader, etcd_follower],
        })
    }
}

impl Harm {
    pub(super) fn inflict(self, site: &mut Site, server: Server) -> Result<(), Error> {
        let network = &site.servers.network;
        match self {
            Self::Kill => drop(site.servers.running.remove(&server)),
            Self::Terminate => signal(site, server, Signal::TERM)?,
            Self::Freeze => signal(site, server, Signal::STOP)?,
            Self::CutOff => network.cut(server.node())?,
            Self::CutFromEtcd => {
                for member in (0..TRIO).map(Server::Etcd) {
                    network.cut_pair(server.node(), member.node())?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn mend(self, site: &mut Site, servers: &[Server]) -> Result<(), Error> {
        for &server in servers {
            let network = &site.servers.network;
            match self {
                Self::Kill | Self::Terminate => site.servers.start(server)?,
                Self::Freeze => signal(site, server, Signal::CONT)?,
                Self::CutOff => network.heal(server.node())?,
                Self::CutFromEtcd => {
                    for member in (0..TRIO).map(Server::Etcd) {
                        network.heal_pair(server.node(), member.node())?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn signal(site: &Site, server: Server, signal: Signal) -> Result<(), Error> {
    let process = site.servers.running.get(&server);
    let process = process.ok_or_else(|| Error::Failed(format!("{server:?} is not running")))?;
    Ok(kill_process(to_pid(process.id())?, signal)?)
}
