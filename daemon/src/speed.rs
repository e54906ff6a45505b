//! The line rate of a daemon that was not told one.

use std::{
    fs,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    path::Path,
};

use convoy_scheduler::Rate;
use convoy_transport::leader::addresses;

use crate::config::{
    Config,
    address::{addresses_of, own_address, with_port},
};

const ASSUMED: Rate = Rate::mbit(1000.0);
/// Where Linux describes each interface.
const DEVICES: &str = "/sys/class/net";

impl Config {
    /// Like [`default_link`], but for the interface that is shaped, or else the one with the
    /// advertised address.
    #[doc(hidden)]
    pub fn detect_link(&self) -> Rate {
        let shaped = self.shape.as_deref().map(addresses_of).unwrap_or_default();
        let shaped = shaped.first().map(|&ip| SocketAddr::new(ip, 0));
        let listen = shaped.or_else(|| self.advertised_here());
        let listen = listen.unwrap_or(self.listen);
        default_link(listen, &self.coordinator)
    }

    /// The advertised address, if it belongs to one of several interfaces that are listened on.
    fn advertised_here(&self) -> Option<SocketAddr> {
        if !self.listen.ip().is_unspecified() {
            return None;
        }
        let advertised = with_port(self.advertise.as_ref()?, self.listen.port());
        let interfaces = if_addrs::get_if_addrs().ok()?;
        advertised.to_socket_addrs().ok()?.find(|address| {
            let mut own = interfaces
                .iter()
                .filter(|interface| !interface.is_loopback());
            own.any(|interface| interface.ip() == address.ip())
        })
    }
}

/// The speed of the interface that a daemon's data will use. If that is unknown it warns, and
/// assumes 1 Gbit/s.
pub fn default_link(listen: SocketAddr, coordinator: &str) -> Rate {
    let address = data_address(listen.ip(), coordinator);
    if address.is_some_and(|ip| ip.is_loopback()) {
        return ASSUMED;
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let interfaces: Vec<_> = interfaces
        .iter()
        .map(|interface| (&*interface.name, interface.ip()))
        .collect();
    speed(Path::new(DEVICES), &interfaces, address).unwrap_or_else(|cause| {
        tracing::warn!(
            "{cause}, so the link is taken to be {ASSUMED} and no more is sent; \
             measure it with `convoy doctor`, and pass --link RATE"
        );
        ASSUMED
    })
}

fn data_address(listen: IpAddr, coordinator: &str) -> Option<IpAddr> {
    if !listen.is_unspecified() {
        return Some(listen.to_canonical());
    }
    let resolved = addresses(coordinator).filter_map(|address| address.to_socket_addrs().ok());
    own_address(listen, resolved.flatten()).ok()
}

/// With no `address`, as when the coordinator's name is not yet registered, a host's only interface
/// will do.
fn speed(
    devices: &Path,
    interfaces: &[(&str, IpAddr)],
    address: Option<IpAddr>,
) -> Result<Rate, String> {
    let is_candidate = |ip: IpAddr| match address {
        Some(wanted) => ip == wanted,
        None => !ip.is_loopback(),
    };
    // An address with a label is listed as `eth0:label`.
    let mut names: Vec<&str> = interfaces
        .iter()
        .filter(|(_, ip)| is_candidate(*ip))
        .filter_map(|(name, _)| name.split(':').next())
        .collect();
    names.dedup();
    let [name] = names[..] else {
        return Err("it is not clear which interface faces the cluster".into());
    };
    match megabits(devices, name) {
        Some(megabits) => Ok(Rate::mbit(megabits.into())),
        None => Err(format!("interface {name} does not report its speed")),
    }
}

/// The most that one connection can carry through an interface, if that is known.
fn megabits(devices: &Path, name: &str) -> Option<i32> {
    let device = devices.join(name);
    // tun and tap have no wire, and report a constant: 10 Mbit/s on older kernels.
    if device.join("tun_flags").exists() {
        return None;
    }
    let text = fs::read_to_string(device.join("speed")).ok()?;
    let reported = text.trim().parse::<i32>().ok().filter(|speed| *speed > 0)?;
    let members = members(&device);
    if members.is_empty() {
        return Some(reported);
    }
    // A bond reports the sum of its members, as does a VLAN on it, but a connection uses only one.
    let speeds = members
        .iter()
        .filter_map(|member| megabits(devices, member));
    Some(reported.min(speeds.max()?))
}

/// The interfaces that a bond, team, bridge or VLAN is built on.
fn members(device: &Path) -> Vec<String> {
    let mut members = Vec::new();
    for entry in fs::read_dir(device).into_iter().flatten().flatten() {
        if let Some(member) = entry.file_name().to_string_lossy().strip_prefix("lower_") {
            members.push(member.to_owned());
        }
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_interface_is_no_faster_than_one_wire_beneath_it() {
        let devices = tempfile::tempdir().unwrap();
        for (name, reported, files, expected) in [
            ("eth0", 10_000, &[][..], Some(10_000)),
            ("eth1", 10_000, &[], Some(10_000)),
            ("slow", 1_000, &[], Some(1_000)),
            ("down", -1, &[], None),
            (
                "bond",
                20_000,
                &["lower_eth0", "lower_eth1", "lower_down"],
                Some(10_000),
            ),
            ("backup", 1_000, &["lower_slow", "lower_eth1"], Some(1_000)),
            ("vlan", 20_000, &["lower_bond"], Some(10_000)),
            ("tun", 10, &["tun_flags"], None),
            ("tap", 10_000, &["tun_flags"], None),
            ("bridge", 10_000, &["lower_tap", "lower_slow"], Some(1_000)),
            ("guests", 10_000, &["lower_tap"], None),
        ] {
            let device = devices.path().join(name);
            fs::create_dir(&device).unwrap();
            fs::write(device.join("speed"), format!("{reported}\n")).unwrap();
            for file in files {
                fs::write(device.join(file), "").unwrap();
            }
            assert_eq!(megabits(devices.path(), name), expected, "{name}");
        }
    }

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
