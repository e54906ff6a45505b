//! What waits in the kernel on the coordinator's connections.

use procfs::{
    ProcResult,
    net::{TcpNetEntry, TcpState},
};

/// The bytes not yet acknowledged or not yet read, at both ends of all IPv4 connections to `port`.
pub(super) fn queued_bytes(port: u16) -> ProcResult<u64> {
    Ok(sum(&procfs::net::tcp()?, port))
}

fn sum(sockets: &[TcpNetEntry], port: u16) -> u64 {
    sockets
        .iter()
        .filter(|socket| socket.state == TcpState::Established)
        .filter(|socket| {
            socket.local_address.port() == port || socket.remote_address.port() == port
        })
        .map(|socket| u64::from(socket.tx_queue) + u64::from(socket.rx_queue))
        .sum()
}

#[cfg(test)]
mod tests {
    use procfs::{FromReadSI, current_system_info, net::TcpNetEntries};

    #[test]
    fn both_ends_of_established_connections_count() {
        let text = "sl local_address rem_address st tx_queue rx_queue
            0: 0100007F:1CE8 00000000:0000 0A 00000000:00000005 00:00000000 0 0 0 1
            1: 0100007F:1CE8 0100007F:9000 01 00000010:00000002 00:00000000 0 0 0 2
            2: 0100007F:9000 0100007F:1CE8 01 00000100:00000000 00:00000000 0 0 0 3
            3: 0100007F:9001 0100007F:9002 01 00001000:00000000 00:00000000 0 0 0 4";
        let entries = TcpNetEntries::from_read(text.as_bytes(), current_system_info()).unwrap();
        let table = entries.0.as_slice();
        assert_eq!(super::sum(table, 7400), 0x112);
    }
}
