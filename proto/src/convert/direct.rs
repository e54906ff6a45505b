//! What the control loop says of programs' own sockets. Items that cannot be right are left out.

use std::net::IpAddr;

use convoy_control::{
    sync::{Activity, ClassId, DirectProgress, Peer, Traffic},
    terms::Program,
};
use convoy_scheduler::{Bytes, Rate};

use super::each;
use crate::v1::{self, report, schedule};

pub(super) fn write_progress(progress: DirectProgress) -> report::Direct {
    let Program { name, terms } = Program::of_label(&progress.name).unwrap_or_default();
    report::Direct {
        class: progress.class.0.into(),
        name,
        terms: (!terms.is_plain()).then(|| terms.into()),
        destination: progress.destination.to_string(),
        more: progress.more.0,
        idle: progress.activity == Activity::Idle,
        demand: match progress.activity {
            Activity::Limited(rate) => Some(rate.0),
            Activity::Idle | Activity::Backlogged => None,
        },
        least: progress.least.0,
    }
}

pub(super) fn read_progress(all: Vec<report::Direct>) -> Vec<DirectProgress> {
    let read = |progress: report::Direct| {
        let program = Program {
            name: progress.name,
            terms: progress.terms.unwrap_or_default().try_into().ok()?,
        };
        Some(DirectProgress {
            class: read_class(progress.class)?,
            name: program.label().into(),
            destination: progress.destination.into(),
            more: Bytes(progress.more),
            activity: match progress.demand {
                _ if progress.idle => Activity::Idle,
                Some(rate) => Activity::Limited(Rate(rate)),
                None => Activity::Backlogged,
            },
            least: Rate(progress.least),
        })
    };
    all.into_iter().filter_map(read).collect()
}

pub(super) fn write_grant((class, rate): (ClassId, Rate)) -> schedule::DirectGrant {
    schedule::DirectGrant {
        class: class.0.into(),
        rate: rate.0,
    }
}

pub(super) fn read_grants(all: Vec<schedule::DirectGrant>) -> Vec<(ClassId, Rate)> {
    let read = |grant: schedule::DirectGrant| Some((read_class(grant.class)?, Rate(grant.rate)));
    all.into_iter().filter_map(read).collect()
}

fn read_class(class: u32) -> Option<ClassId> {
    class.try_into().ok().map(ClassId)
}

pub(super) fn write_traffic(traffic: Traffic) -> report::Traffic {
    report::Traffic {
        sent: traffic.sent.0,
        received: traffic.received.0,
    }
}

pub(super) fn read_traffic(traffic: report::Traffic) -> Traffic {
    Traffic {
        sent: Bytes(traffic.sent),
        received: Bytes(traffic.received),
    }
}

pub(super) fn write_peers(peers: Vec<Peer>) -> schedule::Peers {
    let write = |peer: Peer| schedule::Peer {
        name: peer.name.to_string(),
        addresses: Some(write_addresses(peer.addresses)),
    };
    schedule::Peers {
        peers: each(peers, write),
    }
}

pub(super) fn read_peers(peers: schedule::Peers) -> Vec<Peer> {
    each(peers.peers, |peer| Peer {
        name: peer.name.into(),
        addresses: peer.addresses.map(read_addresses).unwrap_or_default(),
    })
}

pub(super) fn write_addresses(addresses: Vec<IpAddr>) -> v1::Addresses {
    let octets = |address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    v1::Addresses {
        addresses: each(addresses, octets),
    }
}

pub(super) fn read_addresses(addresses: v1::Addresses) -> Vec<IpAddr> {
    let read = |octets: &Vec<u8>| {
        let v4 = <[u8; 4]>::try_from(&octets[..]).map(IpAddr::from);
        let v6 = <[u8; 16]>::try_from(&octets[..]).map(IpAddr::from);
        v4.or(v6).ok()
    };
    addresses.addresses.iter().filter_map(read).collect()
}
