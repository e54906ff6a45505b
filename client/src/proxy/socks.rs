//! The server's side of SOCKS5 (RFC 1928), for CONNECT with no authentication.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
};

use convoy_transport::security::{HANDSHAKE_TIMEOUT, within};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    refusal::{self, SocksReply, close_with},
    relay::relay,
    route::{Router, Target},
};
use crate::Error;

/// The first byte of every message. No HTTP request starts with it.
pub(super) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Connects a client to the target that it asks for, or tells it why not.
pub(super) async fn serve(
    router: &Router,
    socket: &mut TcpStream,
    sending: TaskTrackerToken,
) -> Result<(), Error> {
    let target = within(HANDSHAKE_TIMEOUT, read_request(socket)).await?;
    let flows = match router.connect(&target).await {
        Ok(flows) => flows,
        Err(failure) => {
            let (reply, _) = refusal::codes(&failure);
            // The failure matters more than a client that did not wait to hear of it.
            let _ = close_with(socket, &message(reply)).await;
            return Err(failure);
        }
    };
    socket.write_all(&message(SocksReply::Succeeded)).await?;
    Ok(relay(socket, &[], flows, Some(sending)).await?)
}

/// The address bound on the far host is not known here, and CONNECT has no use for it.
fn message(reply: SocksReply) -> [u8; 10] {
    [VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
}

async fn read_request(socket: &mut TcpStream) -> io::Result<Target> {
    let _version = socket.read_u8().await?;
    let methods = read_counted(socket).await?;
    if !methods.contains(&NO_AUTHENTICATION) {
        close_with(socket, &[VERSION, NO_ACCEPTABLE_METHOD]).await?;
        return Err(io::Error::other("the client insists on authenticating"));
    }
    socket.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [version, command, _, address_type] = socket.read_u32().await?.to_be_bytes();
    let host = match address_type {
        IPV4 => Ipv4Addr::from(socket.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from(socket.read_u128().await?).to_string(),
        NAME => String::from_utf8_lossy(&read_counted(socket).await?).into_owned(),
        _ => {
            close_with(socket, &message(SocksReply::AddressTypeNotSupported)).await?;
            return Err(io::Error::other(
                "the client sent an unknown type of address",
            ));
        }
    };
    let port = socket.read_u16().await?;
    if version != VERSION || command != CONNECT {
        close_with(socket, &message(SocksReply::CommandNotSupported)).await?;
        return Err(io::Error::other("only CONNECT is supported"));
    }
    let host = match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]"),
        Err(_) => host,
    };
    Ok(Target { host, port })
}

/// Reads bytes that follow their count.
async fn read_counted(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let count = socket.read_u8().await?;
    let mut bytes = vec![0; count.into()];
    socket.read_exact(&mut bytes).await?;
    Ok(bytes)
}
