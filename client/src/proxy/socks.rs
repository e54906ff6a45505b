//! The server's side of a SOCKS5 handshake (RFC 1928), for CONNECT with no authentication.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use convoy_control::data::reasons;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::Error;

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
/// How long a client has to read a refusal before its connection is reset.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    GeneralFailure = 1,
    NotAllowed = 2,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
    AddressTypeNotSupported = 8,
}

impl Reply {
    /// The address bound on the far host is not known here, and CONNECT has no use for it.
    fn message(self) -> [u8; 10] {
        [VERSION, self as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
    }
}

/// The host, as it is written before a port, and the port that the client asks for.
pub(super) async fn request(socket: &mut TcpStream) -> io::Result<(String, u16)> {
    if socket.read_u8().await? != VERSION {
        return Err(io::Error::other("the client does not speak SOCKS5"));
    }
    if !counted(socket).await?.contains(&NO_AUTHENTICATION) {
        return refuse(
            socket,
            &[VERSION, NO_ACCEPTABLE_METHOD],
            "the client insists on authenticating",
        )
        .await;
    }
    socket.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [version, command, _, kind] = socket.read_u32().await?.to_be_bytes();
    let host = match kind {
        IPV4 => Ipv4Addr::from(socket.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from(socket.read_u128().await?).to_string(),
        NAME => String::from_utf8_lossy(&counted(socket).await?).into_owned(),
        _ => {
            let reply = Reply::AddressTypeNotSupported.message();
            return refuse(socket, &reply, "the client sent an unknown type of address").await;
        }
    };
    let port = socket.read_u16().await?;
    if (version, command) != (VERSION, CONNECT) {
        return refuse(
            socket,
            &Reply::CommandNotSupported.message(),
            "only CONNECT is supported",
        )
        .await;
    }
    Ok((
        host.parse::<Ipv6Addr>()
            .map_or(host, |ip| format!("[{ip}]")),
        port,
    ))
}

/// Tells the client whether its target was reached.
pub(super) async fn answer(socket: &mut TcpStream, failure: Option<&Error>) -> io::Result<()> {
    let Some(failure) = failure else {
        return socket.write_all(&Reply::Succeeded.message()).await;
    };
    let reason = failure.to_string();
    let reply = match failure {
        _ if reason.contains(reasons::NOT_ALLOWED) => Reply::NotAllowed,
        _ if reason.contains(reasons::REFUSED) => Reply::ConnectionRefused,
        Error::Invalid(_) | Error::Stream(_) => Reply::HostUnreachable,
        _ => Reply::GeneralFailure,
    };
    refuse(socket, &reply.message(), &reason).await
}

/// Bytes that follow their count.
async fn counted(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; socket.read_u8().await?.into()];
    socket.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn refuse<T>(socket: &mut TcpStream, message: &[u8], why: &str) -> io::Result<T> {
    socket.write_all(message).await?;
    socket.shutdown().await?;
    let _ = tokio::time::timeout(FAREWELL, tokio::io::copy(socket, &mut tokio::io::sink())).await;
    Err(io::Error::other(why))
}
