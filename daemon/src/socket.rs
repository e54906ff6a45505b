//! Options for data sockets.

use std::{io, ops::RangeInclusive, time::Duration};

use convoy_control::data::STALL;
use socket2::{SockRef, TcpKeepalive};

use crate::config::Config;

/// An idle connection is probed well within [`STALL`], and then often.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(5))
    .with_interval(Duration::from_secs(2));
/// Bytes that wait in the kernel cannot be taken back when their flow is preempted. So a paced
/// socket holds this much of the link's rate, within [`UNSENT_BYTES`].
const UNSENT_TIME: Duration = Duration::from_millis(1);
const UNSENT_BYTES: RangeInclusive<u32> = 16_384..=4_000_000;

/// Makes a connection notice a peer that has vanished.
pub(crate) fn keep_alive(socket: SockRef<'_>) -> io::Result<()> {
    socket.set_tcp_keepalive(&KEEPALIVE)
}

/// Sets up a socket that is to send flows.
pub(crate) fn tune(socket: SockRef<'_>, config: &Config, paced: bool) -> io::Result<()> {
    match &config.congestion {
        Some(name) => socket.set_tcp_congestion(name.as_bytes())?,
        None => {
            // Where cubic is not allowed, the system's choice will do.
            let _ = socket.set_tcp_congestion(b"cubic");
        }
    }
    if config.shape.is_some() {
        // Its flows have their buckets, whatever rule this process matches.
        socket.set_priority(convoy_kernel::UNQUEUED)?;
    }
    if paced {
        let unsent = (config.link.0 * UNSENT_TIME.as_secs_f64()) as u32;
        socket.set_tcp_notsent_lowat(unsent.clamp(*UNSENT_BYTES.start(), *UNSENT_BYTES.end()))?;
    }
    // Without this, the kernel retransmits into a dead path for a quarter of an hour.
    socket.set_tcp_user_timeout(Some(STALL))?;
    keep_alive(socket)
}
