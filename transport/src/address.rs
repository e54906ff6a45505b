//! The address at which peers reach a server that listens on every interface.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Once,
};

/// The address is chosen again for each attempt to join, and one warning is enough.
static WARNING: Once = Once::new();

/// `address`, which is `HOST` or `HOST:PORT`, with `port` if it has none.
pub fn with_port(address: &str, port: u16) -> String {
    match address.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, port).to_string(),
        Err(_) if address.contains(':') => address.to_owned(),
        Err(_) => format!("{address}:{port}"),
    }
}

/// The address that faces one of `others`, or that of an interface if they are reached over
/// loopback. `wildcard` is what the server listens on.
pub fn own_address(
    wildcard: IpAddr,
    others: impl IntoIterator<Item = SocketAddr>,
) -> io::Result<IpAddr> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for destination in others {
        match source_address(destination) {
            Ok(ip) if !ip.is_loopback() && accepts(wildcard, ip) => return Ok(ip),
            Ok(_) => outcome = Ok(()),
            Err(error) => outcome = outcome.or(Err(error)),
        }
    }
    // With no route at all, the network may have yet to come up.
    outcome?;
    interface_address(wildcard)
}

/// Where packets to `destination` would come from. Connecting a UDP socket sends nothing.
fn source_address(destination: SocketAddr) -> io::Result<IpAddr> {
    let any: IpAddr = match destination {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let probe = UdpSocket::bind((any, 0))?;
    probe.connect(destination)?;
    Ok(probe.local_addr()?.ip().to_canonical())
}

/// Whether a socket bound to `wildcard` takes connections to `ip`. One on `::` takes IPv4 too.
fn accepts(wildcard: IpAddr, ip: IpAddr) -> bool {
    wildcard.is_ipv6() || ip.is_ipv4()
}

/// The address that other hosts are likeliest to reach. Warns if that is a guess.
fn interface_address(wildcard: IpAddr) -> io::Result<IpAddr> {
    let mut interfaces = if_addrs::get_if_addrs()?;
    interfaces.retain(|interface| {
        let is_local = interface.is_loopback() || interface.is_link_local();
        !is_local && accepts(wildcard, interface.ip())
    });
    // One with no carrier, such as an idle Docker bridge, will do only if there is no other.
    if interfaces.iter().any(if_addrs::Interface::is_oper_up) {
        interfaces.retain(if_addrs::Interface::is_oper_up);
    }
    let default = default_route_interface();
    let best = interfaces.iter().min_by_key(|interface| {
        let lacks_default_route = Some(&interface.name) != default.as_ref();
        (lacks_default_route, interface.ip().is_ipv6())
    });
    let Some(best) = best else {
        WARNING.call_once(|| {
            tracing::warn!("this host has only loopback addresses, so no other can send to it");
        });
        return Ok(Ipv4Addr::LOCALHOST.into());
    };
    if interfaces.iter().any(|other| other.index != best.index) {
        WARNING.call_once(|| {
            tracing::warn!(
                "no route shows which interface faces the cluster, so peers are told {} on {}; \
                 pass --advertise if they cannot reach that",
                best.ip(),
                best.name
            );
        });
    }
    Ok(best.ip())
}

/// The interface of the IPv4 default route.
fn default_route_interface() -> Option<String> {
    let routes = procfs::net::route().ok()?;
    let defaults = routes
        .into_iter()
        .filter(|route| route.mask.is_unspecified());
    let preferred = defaults.min_by_key(|route| route.metrics)?;
    Some(preferred.iface)
}
