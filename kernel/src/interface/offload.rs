//! Has TCP hand a slow interface a few frames at a time.
//!
//! Each connection keeps two or three packets in its class, and a class that is held back must
//! still be able to empty itself in time. With packets of 64 kB, the rate for that would be a
//! seventh of a 25Mbit link.

use netlink_sys::protocols::NETLINK_ROUTE;

use super::{Interface, LINK_HEAD, RTM_GETLINK};
use crate::{
    Error,
    error::Explain,
    netlink::{Attribute, Refusal, Request, Socket, field, find},
};

const RTM_SETLINK: u16 = 19;
const IFLA_GSO_MAX_SEGS: u16 = 40;
/// The kernel's own limit on the frames in a packet. Any other is a driver's or a user's, and stays.
const ANY_NUMBER: u32 = 65_535;
/// A daemon that finds this limit takes it for that of one that was killed.
const FEW: u32 = 3;

/// Dropping it lifts the limit.
pub(crate) struct OffloadLimit {
    socket: Socket,
    index: u32,
}

impl OffloadLimit {
    /// Sets the limit if it `is_wanted`, and otherwise lifts one that is left over.
    pub(crate) fn install(interface: &Interface, is_wanted: bool) -> Result<Self, Error> {
        let action = format_args!("set the packet size of {}", interface.name);
        let mut limit = Self {
            socket: Socket::open(NETLINK_ROUTE).explain(action, "netlink")?,
            index: interface.properties.index,
        };
        let changed = match is_wanted {
            true => limit.replace(ANY_NUMBER, FEW),
            false => limit.replace(FEW, ANY_NUMBER),
        };
        changed.explain(action, "gso_max_segs")?;
        Ok(limit)
    }

    /// Does nothing unless the limit is `old`.
    fn replace(&mut self, old: u32, new: u32) -> Result<(), Refusal> {
        let answers = self.socket.call([self.request(RTM_GETLINK, Vec::new())])?;
        let current = answers.first().and_then(|body| limit_in(body.payload()));
        if current == Some(old) {
            let limit = Attribute::new(IFLA_GSO_MAX_SEGS, new.to_ne_bytes());
            self.socket.call([self.request(RTM_SETLINK, vec![limit])])?;
        }
        Ok(())
    }

    fn request(&self, kind: u16, attributes: Vec<Attribute>) -> Request {
        Request {
            kind,
            flags: 0,
            head: [0, self.index, 0, 0].map(u32::to_ne_bytes).concat(),
            attributes,
        }
    }
}

impl Drop for OffloadLimit {
    fn drop(&mut self) {
        // The interface may have gone.
        let _ = self.replace(FEW, ANY_NUMBER);
    }
}

fn limit_in(link: &[u8]) -> Option<u32> {
    let value = find(link.get(LINK_HEAD..)?, &[IFLA_GSO_MAX_SEGS])?;
    field(value, 0).map(u32::from_ne_bytes)
}
