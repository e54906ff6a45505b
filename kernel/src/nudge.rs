//! An empty packet that renews the lease and wakes the queues, and never leaves the host.
//!
//! A queue whose rate has been raised sleeps on until some packet is offered to the interface. And
//! a lease that a packet renews needs no transaction of nftables, each of which makes other
//! programs that are changing the firewall start again.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
};

use socket2::{Domain, Socket, Type};

use crate::{Error, interface::Interface, queues::SINK};

/// All hosts on the link, which needs no route or neighbour, at the port for discarding.
const DESTINATION: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(224, 0, 0, 1), 9);

pub(crate) struct Nudge(Socket);

impl Nudge {
    pub(crate) fn open(interface: &Interface) -> Result<Self, Error> {
        let open = || {
            let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
            socket.bind_device(Some(interface.name.as_bytes()))?;
            socket.set_multicast_loop_v4(false)?;
            socket.set_nonblocking(true)?;
            socket.set_priority(SINK)?;
            Ok(Self(socket))
        };
        open().map_err(|error| Error::io(format_args!("send on {}", interface.name), &error))
    }

    /// Only a firewall's refusal is an error. An interface that is down has nothing to wake.
    pub(crate) fn send(&self) -> Result<(), Error> {
        match self.0.send_to(&[], &DESTINATION.into()) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Error(format!(
                "a firewall drops the packets that keep shaping on; let this host send UDP to \
                 {DESTINATION}, which goes no further than its own queues"
            ))),
            _ => Ok(()),
        }
    }
}
