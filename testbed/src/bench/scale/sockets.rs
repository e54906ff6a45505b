//! What waits in the kernel on the coordinator's connections.

use std::{fs, io};

/// The bytes not yet acknowledged or not yet read, at both ends of all IPv4 connections to `port`.
pub(super) fn queued_bytes(port: u16) -> io::Result<u64> {
    Ok(sum(&fs::read_to_string("/proc/net/tcp")?, port))
}

fn sum(table: &str, port: u16) -> u64 {
    let port = format!(":{port:04X}");
    let queues = table.lines().filter_map(|line| {
        let [_, local, remote, "01", queues, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        (local.ends_with(&port) || remote.ends_with(&port)).then_some(queues.split(':'))
    });
    queues
        .flatten()
        .filter_map(|bytes| u64::from_str_radix(bytes, 16).ok())
        .sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_ends_of_established_connections_count() {
        let table = "sl local_address rem_address st tx_queue rx_queue
            0: 0100007F:1CE8 00000000:0000 0A 00000000:00000005 00:00000000
            1: 0100007F:1CE8 0100007F:9000 01 00000010:00000002 00:00000000
            2: 0100007F:9000 0100007F:1CE8 01 00000100:00000000 00:00000000
            3: 0100007F:9001 0100007F:9002 01 00001000:00000000 00:00000000";
        assert_eq!(super::sum(table, 7400), 0x112);
    }
}
