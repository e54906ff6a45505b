//! The line rate of a daemon that was not told one.

use std::{
    fs,
    net::{IpAddr, SocketAddr, UdpSocket},
    path::Path,
};

use convoy_scheduler::Rate;

const ASSUMED: Rate = Rate::mbit(1000.0);

/// The speed of the interface that a daemon's data will use. If that is unknown it warns, and assumes 1 Gbit/s.
pub fn default_link(listen: SocketAddr, coordinator: &str) -> Rate {
    let address = Some(listen.ip())
        .filter(|ip| !ip.is_unspecified())
        .or_else(|| facing(listen.ip(), coordinator));
    let address = address.map(|ip| ip.to_canonical());
    if address.is_some_and(|ip| ip.is_loopback()) {
        return ASSUMED;
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let interfaces: Vec<_> = interfaces
        .iter()
        .map(|interface| (&*interface.name, interface.ip()))
        .collect();
    speed(Path::new("/sys/class/net"), &interfaces, address).unwrap_or_else(|cause| {
        tracing::warn!(
            "{cause}, so the link is taken to be {ASSUMED} and no more is sent; \
             measure it with `convoy doctor`, and pass --link RATE"
        );
        ASSUMED
    })
}

/// Connecting a UDP socket picks a route and sends nothing.
fn facing(any: IpAddr, coordinator: &str) -> Option<IpAddr> {
    let probe = UdpSocket::bind((any, 0)).ok()?;
    probe.connect(coordinator).ok()?;
    Some(probe.local_addr().ok()?.ip())
}

/// With no `address`, as when the coordinator's name is not yet registered, a host's only interface will do.
fn speed(
    devices: &Path,
    interfaces: &[(&str, IpAddr)],
    address: Option<IpAddr>,
) -> Result<Rate, String> {
    let candidates = interfaces
        .iter()
        .filter(|(_, ip)| address.map_or(!ip.is_loopback(), |wanted| wanted == *ip));
    // An address with a label is listed as `eth0:label`.
    let mut names = candidates.filter_map(|(name, _)| name.split(':').next());
    let name = names
        .next()
        .filter(|first| names.all(|other| other == *first));
    let name = name.ok_or("it is not clear which interface faces the cluster")?;
    let text = fs::read_to_string(devices.join(name).join("speed")).unwrap_or_default();
    match text.trim().parse::<i32>() {
        Ok(megabits @ 1..) => Ok(Rate::mbit(megabits.into())),
        _ => Err(format!("interface {name} does not report its speed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_is_that_of_the_interface_with_the_address() {
        let devices = tempfile::tempdir().unwrap();
        for (name, speed) in [("eth0", "25000\n"), ("virtio", "-1\n")] {
            fs::create_dir(devices.path().join(name)).unwrap();
            fs::write(devices.path().join(name).join("speed"), speed).unwrap();
        }
        let ip = |last| IpAddr::from([10, 0, 0, last]);
        let all = [
            ("lo", [127, 0, 0, 1].into()),
            ("eth0", ip(1)),
            ("eth0:b", ip(2)),
            ("virtio", ip(3)),
            ("wlan", ip(4)),
        ];
        for (interfaces, address, expected) in [
            (&all[..], Some(ip(1)), Ok(Rate::mbit(25_000.0))),
            (&all[..], Some(ip(2)), Ok(Rate::mbit(25_000.0))),
            (&all[..3], None, Ok(Rate::mbit(25_000.0))),
            (
                &all[..],
                Some(ip(3)),
                Err("interface virtio does not report its speed"),
            ),
            (
                &all[..],
                Some(ip(4)),
                Err("interface wlan does not report its speed"),
            ),
            (
                &all[..],
                None,
                Err("it is not clear which interface faces the cluster"),
            ),
        ] {
            assert_eq!(
                speed(devices.path(), interfaces, address),
                expected.map_err(String::from),
                "{address:?}"
            );
        }
    }
}
