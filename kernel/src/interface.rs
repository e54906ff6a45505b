//! The interface that is shaped: its sizes, and its counters.

mod offload;

use convoy_control::sync::Traffic;
use convoy_scheduler::Bytes;
use netlink_sys::protocols::NETLINK_ROUTE;
use rustix::io::Errno;

pub(crate) use self::offload::OffloadLimit;
use crate::{
    Error,
    error::Explain,
    netlink::{Attribute, Request, Socket, field, find},
};

const RTM_GETLINK: u16 = 18;
const RTM_GETSTATS: u16 = 94;
const IFLA_IFNAME: u16 = 3;
const IFLA_MTU: u16 = 4;
const IFLA_GSO_MAX_SIZE: u16 = 41;
const IFLA_STATS_LINK_64: u16 = 1;
/// The sizes of `ifinfomsg` and `if_stats_msg`. Both have the interface's index at the same place.
const LINK_HEAD: usize = 16;
const STATS_HEAD: usize = 12;
const INDEX_OFFSET: usize = 4;

const ETHERNET_HEADER: u32 = 14;
/// Those of Ethernet, IPv4, and TCP with timestamps.
const HEADERS: u32 = ETHERNET_HEADER + 52;
/// The least that IPv4 must carry whole. Below it, headers would be most of a packet.
const LEAST_MTU: u32 = 576;

pub(crate) struct Interface {
    pub(crate) name: String,
    pub(crate) properties: Properties,
    socket: Socket,
    /// The counters at the last reading.
    counted: Option<[Counter; 2]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Properties {
    pub(crate) index: u32,
    pub(crate) mtu: u32,
    /// The most that TCP hands down at once, to be cut into frames later.
    pub(crate) offload_size: u32,
}

impl Properties {
    /// The size of a full frame, as a queue counts it.
    pub(crate) fn frame(self) -> u32 {
        self.mtu.max(LEAST_MTU) + ETHERNET_HEADER
    }

    /// The share of a full frame that is TCP's payload.
    pub(crate) fn payload_share(self) -> f64 {
        f64::from(self.frame() - HEADERS) / f64::from(self.frame())
    }
}

#[derive(Clone, Copy)]
struct Counter {
    packets: u64,
    bytes: u64,
}

impl Counter {
    /// Some devices count an offloaded packet once, and others each of its frames. Either way, each
    /// packet that is counted has one set of headers, and an acknowledgement has nothing else.
    fn payload_since(self, before: Self) -> Bytes {
        let packets = self.packets.saturating_sub(before.packets);
        Bytes(self.bytes) - Bytes(before.bytes) - Bytes(packets.saturating_mul(HEADERS.into()))
    }
}

impl Interface {
    pub(crate) fn open(name: &str) -> Result<Self, Error> {
        let mut socket = Socket::open(NETLINK_ROUTE).explain("open a netlink socket", "netlink")?;
        Ok(Self {
            name: name.to_owned(),
            properties: look_up(name, &mut socket)?,
            socket,
            counted: None,
        })
    }

    pub(crate) fn check(&mut self) -> Result<(), Error> {
        if look_up(&self.name, &mut self.socket)? == self.properties {
            return Ok(());
        }
        let name = &self.name;
        Err(Error(format!(
            "{name} has been replaced, or its packet sizes have changed"
        )))
    }

    /// The payload that has passed since the last call.
    pub(crate) fn take_traffic(&mut self) -> Result<Traffic, Error> {
        let wanted: u32 = 1 << (IFLA_STATS_LINK_64 - 1);
        let request = Request {
            kind: RTM_GETSTATS,
            flags: 0,
            head: [0, self.properties.index, wanted]
                .map(u32::to_ne_bytes)
                .concat(),
            attributes: Vec::new(),
        };
        let action = format_args!("read the counters of {}", self.name);
        let answers = self.socket.call([request]).explain(action, "netlink")?;
        let counters = answers.first().and_then(|body| counters(body.payload()));
        let before = std::mem::replace(&mut self.counted, counters);
        let Some(([received, sent], [received_before, sent_before])) = counters.zip(before) else {
            return Ok(Traffic::default());
        };
        Ok(Traffic {
            sent: sent.payload_since(sent_before),
            received: received.payload_since(received_before),
        })
    }
}

/// Received and sent, from `rtnl_link_stats64`, which starts with packets and then bytes.
fn counters(body: &[u8]) -> Option<[Counter; 2]> {
    let stats = find(body.get(STATS_HEAD..)?, &[IFLA_STATS_LINK_64])?;
    let nth = |index: usize| field(stats, index * size_of::<u64>()).map(u64::from_ne_bytes);
    let counter = |direction: usize| {
        Some(Counter {
            packets: nth(direction)?,
            bytes: nth(direction + 2)?,
        })
    };
    Some([counter(0)?, counter(1)?])
}

fn look_up(name: &str, socket: &mut Socket) -> Result<Properties, Error> {
    let request = Request {
        kind: RTM_GETLINK,
        flags: 0,
        head: vec![0; LINK_HEAD],
        attributes: vec![Attribute::text(IFLA_IFNAME, name)],
    };
    let absent = || {
        Error(format!(
            "there is no interface {name:?}; `ip link` lists them"
        ))
    };
    let answers = match socket.call([request]) {
        // The second is for a name that is too long.
        Err(refusal) if matches!(refusal.errno(), Some(Errno::NODEV | Errno::RANGE)) => Vec::new(),
        answers => answers.explain(format_args!("look up {name:?}"), "netlink")?,
    };
    let found = answers.first().and_then(|body| properties(body.payload()));
    found.ok_or_else(absent)
}

fn properties(body: &[u8]) -> Option<Properties> {
    let attributes = body.get(LINK_HEAD..)?;
    let number = |kind| field(find(attributes, &[kind])?, 0).map(u32::from_ne_bytes);
    Some(Properties {
        index: field(body, INDEX_OFFSET).map(u32::from_ne_bytes)?,
        mtu: number(IFLA_MTU)?,
        offload_size: number(IFLA_GSO_MAX_SIZE)?,
    })
}
