//! Connections to the coordinator.

use std::{
    error::Error,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tonic::transport::{Channel, Endpoint};

use crate::security::{Identity, Security};

/// Shorter than the kernel's first retry of a lost SYN, so that dialling again finds a healed path
/// sooner.
const DIAL_TIMEOUT: Duration = Duration::from_millis(900);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// The HTTP/2 window of a connection to the coordinator, each way. h2 ends a connection whose
/// unread small messages, counted as 256 bytes each, fill half of it. This leaves room for 32,000,
/// which is more than a client may send in a second.
pub const CONNECTION_WINDOW: u32 = 16 << 20;

/// Where another coordinator can take over, one that hangs is given up as soon as its lease ends.
const QUICK_PING_INTERVAL: Duration = Duration::from_secs(1);
const QUICK_PING_TIMEOUT: Duration = Duration::from_millis(1500);
/// A standby's callers share its connection to the leader. With these windows, it takes 8,000 that
/// have stopped reading to hold up the others.
const FORWARDING_CONNECTION_WINDOW: u32 = i32::MAX as u32;
const FORWARDING_STREAM_WINDOW: u32 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Dials {
    Once,
    AfterEachBreak,
}

/// A channel to the coordinator at `address` that connects when it is used, and again after a
/// break.
pub fn channel(address: &str, security: &Security) -> Channel {
    let endpoint = endpoint(PING_INTERVAL, PING_TIMEOUT);
    connect_lazily(&endpoint, address, security, Dials::AfterEachBreak)
}

/// A channel to one of several coordinators. It has one connection, since another may lead by the
/// time that has broken.
pub(crate) fn candidate_channel(address: &str, security: &Security) -> Channel {
    let endpoint = endpoint(QUICK_PING_INTERVAL, QUICK_PING_TIMEOUT);
    connect_lazily(&endpoint, address, security, Dials::Once)
}

/// A standby's channel to the leader.
pub fn forwarding_channel(address: &str, security: &Security) -> Channel {
    let endpoint = endpoint(QUICK_PING_INTERVAL, QUICK_PING_TIMEOUT)
        .initial_connection_window_size(FORWARDING_CONNECTION_WINDOW)
        .initial_stream_window_size(FORWARDING_STREAM_WINDOW);
    connect_lazily(&endpoint, address, security, Dials::AfterEachBreak)
}

fn endpoint(ping_interval: Duration, ping_timeout: Duration) -> Endpoint {
    Endpoint::from_static("http://coordinator.convoy")
        .http2_keep_alive_interval(ping_interval)
        .keep_alive_timeout(ping_timeout)
        .initial_connection_window_size(CONNECTION_WINDOW)
}

fn connect_lazily(
    endpoint: &Endpoint,
    address: &str,
    security: &Security,
    dials: Dials,
) -> Channel {
    let target = Arc::new((address.to_owned(), security.clone(), AtomicBool::new(false)));
    let connector = tower::service_fn(move |_: http::Uri| {
        let target = target.clone();
        async move {
            let (address, security, has_dialled) = &*target;
            let is_again = has_dialled.swap(true, Ordering::Relaxed);
            if is_again && dials == Dials::Once {
                return Err(io::Error::other(format!(
                    "lost the connection to {address}"
                )));
            }
            security
                .dial(address, &Identity::Coordinator, DIAL_TIMEOUT, |_| Ok(()))
                .await
                .map(TokioIo::new)
        }
    });
    endpoint.connect_with_connector_lazy(connector)
}

/// The root cause of a failed call. The layers above it say little more than "transport error".
pub fn describe(status: &tonic::Status) -> String {
    let root = std::iter::successors(status.source(), |&error| error.source()).last();
    root.map_or_else(|| status.message().to_owned(), ToString::to_string)
}

/// Refuses anything but `HOST:PORT`, and returns it otherwise.
pub fn check_address(address: &str) -> Result<String, String> {
    let authority = address
        .parse::<http::uri::Authority>()
        .ok()
        .filter(|_| !address.contains('@'));
    match authority {
        Some(parts)
            if !parts.host().is_empty() && parts.port_u16().is_some_and(|port| port > 0) =>
        {
            Ok(address.into())
        }
        _ => Err(format!(
            "{address:?} is not an address; write HOST:PORT, such as 127.0.0.1:7400"
        )),
    }
}
