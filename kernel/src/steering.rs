//! The nftables rules that put programs' packets in their classes.
//!
//! A packet's priority carries first its program's tag, and then its class. `nft list ruleset`
//! shows the rules, which `steering/ruleset.rs` makes.

mod expressions;
mod messages;
mod ruleset;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
};

use convoy_control::shaper::{Change, ProgramId};
use convoy_scheduler::Bytes;
use ipnet::IpNet;
use netlink_sys::protocols::NETLINK_NETFILTER;

use self::{messages::Table, ruleset::Family};
use crate::{
    Error,
    error::Explain,
    interface::Interface,
    netlink::{Request, Socket},
    queues::handle_of,
};

/// A program's tag is this plus its number. No class has such a handle.
const TAGS: u32 = 0xc0f0_0000;
const NFTABLES: &str =
    "nftables with tables that a process owns (Linux 5.13, CONFIG_NF_TABLES_INET)";
const SOCKET_MATCH: &str = "nftables' match on cgroups (Linux 5.13, CONFIG_NFT_SOCKET)";

/// Which packets are a program's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selector {
    /// Those of sockets that were made in this cgroup or below it, `level` steps from the root.
    Cgroup {
        id: u64,
        level: u32,
    },
    User(u32),
    /// Those of this host's sockets that have such a port at either end.
    Ports(RangeInclusive<u16>),
    /// Those that this host forwards from these addresses.
    Source(IpNet),
}

impl Selector {
    pub(crate) fn is_forwarded(&self) -> bool {
        matches!(self, Self::Source(_))
    }
}

pub(crate) struct Steering {
    /// The kernel removes the table when this closes, however the process ends.
    socket: Socket,
    table: Table,
    /// The counters of unsteered packets at the last reading.
    sighted: BTreeMap<(ProgramId, IpAddr), Bytes>,
    /// The sets that can hold such counters, since there have been peers of their family.
    sighting_sets: BTreeSet<&'static str>,
}

impl Steering {
    pub(crate) fn install(
        interface: &Interface,
        control_ports: &BTreeSet<u16>,
    ) -> Result<Self, Error> {
        let name = &interface.name;
        let action = format_args!("add packet rules for {name}");
        let mut socket = Socket::open(NETLINK_NETFILTER).explain(action, NFTABLES)?;
        let table = Table::new(format!("convoy_{name}"));
        let tables = socket.dump(table.list_all()).explain(action, NFTABLES)?;
        if table.is_among(&tables) {
            return Err(Error(format!("another daemon is shaping {name}")));
        }
        let mut steering = Self {
            socket,
            table,
            sighted: BTreeMap::new(),
            sighting_sets: BTreeSet::new(),
        };
        let ruleset = ruleset::fixed_part(&steering.table, control_ports);
        steering.commit(ruleset, NFTABLES)?;
        // No socket is in this cgroup. It shows at once whether the kernel can match on one.
        let trial = Selector::Cgroup { id: 0, level: 1 };
        steering.set_programs(&[(ProgramId(0), trial)])?;
        Ok(steering)
    }

    pub(crate) fn set_programs(&mut self, programs: &[(ProgramId, Selector)]) -> Result<(), Error> {
        let tagged = programs.iter().map(|(id, selector)| (tag(*id), selector));
        let requests = ruleset::programs(&self.table, tagged);
        self.commit(requests, SOCKET_MATCH)
    }

    pub(crate) fn apply(&mut self, changes: &[Change]) -> Result<(), Error> {
        for change in changes {
            if let Change::AddPeer(address) = change {
                self.sighting_sets.insert(Family::of(*address).sighted);
            }
        }
        let table = &self.table;
        let request = |&change: &Change| match change {
            Change::AddPeer(address) => {
                Some(table.add_element(Family::of(address).peers, octets(address), None))
            }
            Change::RemovePeer(address) => {
                Some(table.remove_element(Family::of(address).peers, octets(address)))
            }
            Change::Steer(program, address, class) => {
                let handle = Some(handle_of(class));
                Some(table.add_element(Family::of(address).classes, key(program, address), handle))
            }
            Change::Unsteer(program, address) => {
                Some(table.remove_element(Family::of(address).classes, key(program, address)))
            }
            Change::AddClass(..) | Change::SetPace(..) | Change::RemoveClass(_) => None,
        };
        let requests: Vec<Request> = changes.iter().filter_map(request).collect();
        if requests.is_empty() {
            return Ok(());
        }
        self.commit(requests, NFTABLES)
    }

    pub(crate) fn take_sightings(&mut self) -> Result<Vec<(ProgramId, IpAddr, Bytes)>, Error> {
        let mut sighted = BTreeMap::new();
        for set in &self.sighting_sets {
            let listed = self.socket.dump(self.table.list_elements(set));
            let listed = listed.explain("read the packet rules' counters", NFTABLES)?;
            for (key, bytes) in messages::counted_elements(&listed) {
                sighted.extend(read_key(key).map(|key| (key, Bytes(bytes))));
            }
        }
        let before = std::mem::replace(&mut self.sighted, sighted);
        let mut sightings = Vec::new();
        for (&(program, address), &bytes) in &self.sighted {
            // A lower count is that of a new element, since the old one has expired.
            let earlier = before.get(&(program, address)).filter(|&&old| old <= bytes);
            let more = bytes - earlier.copied().unwrap_or_default();
            if more > Bytes(0) {
                sightings.push((program, address, more));
            }
        }
        Ok(sightings)
    }

    fn commit(&mut self, requests: Vec<Request>, feature: &str) -> Result<(), Error> {
        let outcome = self.socket.call(messages::transaction(requests));
        outcome.explain("change the packet rules", feature)?;
        Ok(())
    }
}

fn tag(program: ProgramId) -> u32 {
    TAGS + u32::from(program.0)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

/// What a direct flow's packets are looked up by.
fn key(program: ProgramId, address: IpAddr) -> Vec<u8> {
    [tag(program).to_ne_bytes().into(), octets(address)].concat()
}

fn read_key(key: &[u8]) -> Option<(ProgramId, IpAddr)> {
    let (&tag, address) = key.split_first_chunk()?;
    let number = u32::from_ne_bytes(tag).checked_sub(TAGS)?;
    let address = match <[u8; 4]>::try_from(address) {
        Ok(octets) => Ipv4Addr::from(octets).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(address).ok()?).into(),
    };
    Some((ProgramId(number.try_into().ok()?), address))
}
