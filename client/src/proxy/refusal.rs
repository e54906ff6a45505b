//! What a client is told when its target cannot be reached.

use std::{io, time::Duration};

use http::StatusCode;
use socket2::SockRef;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use crate::{Error, FailureCode};

/// How long a client may go on sending after the last reply. Closing a socket that has unread
/// bytes resets it, which could take that reply from the client.
const LINGER: Duration = Duration::from_secs(1);

/// The reply field of SOCKS5 (RFC 1928, section 6).
#[derive(Clone, Copy)]
pub(super) enum SocksReply {
    Succeeded = 0,
    GeneralFailure = 1,
    NotAllowed = 2,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
    AddressTypeNotSupported = 8,
}

/// A failure as each protocol reports it.
pub(super) fn codes(failure: &Error) -> (SocksReply, StatusCode) {
    match (failure.code(), failure) {
        (Some(FailureCode::TargetNotAllowed), _) => (SocksReply::NotAllowed, StatusCode::FORBIDDEN),
        (Some(FailureCode::TargetRefused), _) => {
            (SocksReply::ConnectionRefused, StatusCode::BAD_GATEWAY)
        }
        (_, Error::Invalid(_) | Error::Stream(_)) => {
            (SocksReply::HostUnreachable, StatusCode::BAD_GATEWAY)
        }
        _ => (SocksReply::GeneralFailure, StatusCode::SERVICE_UNAVAILABLE),
    }
}

/// Sends a last message, and ends the connection without a reset.
pub(super) async fn close_with(socket: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    socket.write_all(message).await?;
    // Neither can fail unless the client has gone, and then there is nobody left to tell.
    let _ = socket.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(socket, &mut tokio::io::sink())).await;
    SockRef::from(&*socket).set_linger(None)
}
