//! Options for data sockets.

use std::{io, time::Duration};

use socket2::{SockRef, TcpKeepalive};

use crate::Config;

/// A connection is given up when its peer has acknowledged nothing for this long.
const DEAD_AFTER: Duration = Duration::from_secs(10);

/// Makes a connection notice a peer that has vanished.
pub(crate) fn keep_alive(socket: SockRef<'_>) -> io::Result<()> {
    socket.set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(DEAD_AFTER / 2)
            .with_interval(Duration::from_secs(2)),
    )
}

pub(super) fn tune(socket: SockRef<'_>, config: &Config, paced: bool) -> io::Result<()> {
    match &config.congestion {
        Some(name) => socket.set_tcp_congestion(name.as_bytes())?,
        // Where cubic is not allowed, the system's choice will do.
        None => drop(socket.set_tcp_congestion(b"cubic")),
    }
    if paced {
        // Bytes that wait in the kernel cannot be taken back when their flow is preempted.
        let millisecond = (config.link.0 / 1000.0).clamp(16_384.0, 4e6);
        socket.set_tcp_notsent_lowat(millisecond as u32)?;
        socket.set_tcp_user_timeout(Some(DEAD_AFTER))?;
    }
    keep_alive(socket)
}
