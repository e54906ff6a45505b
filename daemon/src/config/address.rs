//! This host's addresses.

use std::net::IpAddr;

pub(crate) use convoy_transport::address::{own_address, with_port};
use tokio::net::lookup_host;

/// An interface's addresses, or none if they cannot be read.
pub(crate) fn addresses_of(interface: &str) -> Vec<IpAddr> {
    let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let own = all.filter(|entry| device(entry) == interface);
    own.map(|entry| entry.ip()).collect()
}

/// The addresses that `advertised` stands for, and the others of their interfaces.
pub(crate) async fn addresses_beside(advertised: &str) -> Vec<IpAddr> {
    let resolved = lookup_host(advertised).await.into_iter().flatten();
    let mut addresses: Vec<IpAddr> = resolved.map(|address| address.ip()).collect();
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|entry| addresses.contains(&entry.ip()));
    for entry in &interfaces {
        addresses.extend(addresses_of(device(entry)));
    }
    addresses
}

/// An address with a label is listed as `eth0:label`.
fn device(entry: &if_addrs::Interface) -> &str {
    entry.name.split(':').next().unwrap_or_default()
}
