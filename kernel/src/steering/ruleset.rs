//! The table's sets, chains and rules.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use convoy_control::shaper::LEASE;

use super::{
    Selector,
    expressions::{Field, Meta, Rule},
    messages::{Hook, Key, Set, Table},
    octets,
};
use crate::{
    netlink::Request,
    queues::{SINK, UNQUEUED},
};

/// Smaller packets are never queued: handshakes, acknowledgements, heartbeats and small requests.
/// Every path carries larger ones, so no bulk transfer is made of these.
const LEAST_QUEUED: u32 = 1200;
/// How long an unsteered flow stays listed after its last packet. It is many readings.
const SIGHTING: Duration = Duration::from_secs(1);
const IPPROTO_TCP: u8 = 6;
const TCP_FIN: u8 = 1;

/// The interface, for as long as the daemon keeps nudging it.
const LEASED: &str = "leased";
/// The chains that tag the packets of this host's sockets, and those that it forwards.
const LOCAL_PROGRAMS: &str = "local_programs";
const FORWARDED_PROGRAMS: &str = "forwarded_programs";
/// The chain that turns a tag into a class.
const STEER: &str = "steer";

/// What there is one of for IPv4, and one for IPv6.
pub(super) struct Family {
    protocol: u8,
    address: Key,
    source: Field,
    destination: Field,
    /// The set of the other hosts' addresses.
    pub(super) peers: &'static str,
    /// The map from a tag and an address to a class.
    pub(super) classes: &'static str,
    /// The set that counts packets that have no class yet, by tag and address.
    pub(super) sighted: &'static str,
}

const IPV4: Family = Family {
    protocol: 2,
    address: Key::IPV4,
    source: Field::network(12, 4),
    destination: Field::network(16, 4),
    peers: "peers4",
    classes: "classes4",
    sighted: "sighted4",
};
const IPV6: Family = Family {
    protocol: 10,
    address: Key::IPV6,
    source: Field::network(8, 16),
    destination: Field::network(24, 16),
    peers: "peers6",
    classes: "classes6",
    sighted: "sighted6",
};
const FAMILIES: [Family; 2] = [IPV4, IPV6];
const PORTS: [Field; 2] = [Field::transport(0, 2), Field::transport(2, 2)];
const TCP_FLAGS: Field = Field::transport(13, 1);

impl Family {
    pub(super) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { IPV4 } else { IPV6 }
    }

    /// A rule for packets of this family only.
    fn rule(&self) -> Rule {
        Rule::new().meta(Meta::Family).equals([self.protocol])
    }
}

/// All but the rules that depend on the programs.
pub(super) fn fixed_part(table: &Table, control_ports: &BTreeSet<u16>) -> Vec<Request> {
    let mut requests = vec![
        table.add(),
        table.add_set(LEASED, Key::INTERFACE, Set::Expiring(LEASE)),
        table.add_chain(STEER, None),
    ];
    for family in FAMILIES {
        let flow = Key::CLASS.and(family.address);
        requests.extend([
            table.add_set(family.peers, family.address, Set::Plain),
            table.add_set(family.classes, flow, Set::MapToClass),
            table.add_set(family.sighted, flow, Set::Expiring(SIGHTING)),
        ]);
        let by_flow = || family.rule().meta(Meta::Priority).and(family.destination);
        let steer = by_flow().map(family.classes).store_priority().accept();
        let sight = by_flow().count_in(family.sighted).accept();
        requests.extend([steer, sight].map(|rule| table.add_rule(STEER, rule)));
    }

    let hooks = [
        ("output", Hook::Output, LOCAL_PROGRAMS),
        ("forward", Hook::Forward, FORWARDED_PROGRAMS),
    ];
    for (chain, hook, programs) in hooks {
        requests.push(table.add_chain(programs, None));
        requests.push(table.add_chain(chain, Some(hook)));
        let rules = entry_rules(control_ports, programs).into_iter();
        requests.extend(rules.map(|rule| table.add_rule(chain, rule)));
    }
    requests
}

/// Lets through all that is never queued, and sends the rest on to `programs`.
fn entry_rules(control_ports: &BTreeSet<u16>, programs: &str) -> Vec<Rule> {
    let with_priority = |priority: u32| {
        Rule::new()
            .meta(Meta::Priority)
            .equals(priority.to_ne_bytes())
    };
    let small = || Rule::new().shorter_than(LEAST_QUEUED);
    let mut rules = vec![
        with_priority(SINK)
            .meta(Meta::Output)
            .put_in(LEASED)
            .accept(),
        Rule::new().meta(Meta::Output).outside(LEASED).accept(),
        with_priority(UNQUEUED).accept(),
        small().meta(Meta::Protocol).differs([IPPROTO_TCP]).accept(),
        // A FIN keeps its place, or the sender would take the bytes that it overtook for lost.
        small()
            .meta(Meta::Protocol)
            .equals([IPPROTO_TCP])
            .load(TCP_FLAGS)
            .mask(&[TCP_FIN])
            .equals([0])
            .accept(),
    ];
    for control_port in control_ports {
        let is_control = |port| Rule::new().load(port).equals(control_port.to_be_bytes());
        rules.extend(PORTS.map(|port| is_control(port).accept()));
    }
    for family in FAMILIES {
        let is_for_peer = family.rule().load(family.destination).inside(family.peers);
        rules.push(is_for_peer.go_to(programs));
    }
    rules
}

/// Replaces the rules that give programs' packets their tags.
pub(super) fn programs<'a>(
    table: &Table,
    tagged: impl Iterator<Item = (u32, &'a Selector)>,
) -> Vec<Request> {
    let mut requests = vec![table.flush(LOCAL_PROGRAMS), table.flush(FORWARDED_PROGRAMS)];
    for (tag, selector) in tagged {
        let chain = match selector.is_forwarded() {
            true => FORWARDED_PROGRAMS,
            false => LOCAL_PROGRAMS,
        };
        for rule in matches(selector) {
            let rule = rule.value(tag.to_ne_bytes()).store_priority().go_to(STEER);
            requests.push(table.add_rule(chain, rule));
        }
    }
    requests
}

fn matches(selector: &Selector) -> Vec<Rule> {
    match selector {
        Selector::Cgroup { id, level } => vec![Rule::new().cgroup(*level).equals(id.to_ne_bytes())],
        Selector::User(uid) => vec![Rule::new().meta(Meta::User).equals(uid.to_ne_bytes())],
        Selector::Ports(ports) => {
            let [first, last] = [ports.start(), ports.end()].map(|port| port.to_be_bytes());
            let is_among = |port| Rule::new().load(port).between(first, last);
            PORTS.map(is_among).into()
        }
        Selector::Source(network) => {
            let family = Family::of(network.addr());
            let prefix = family
                .rule()
                .load(family.source)
                .mask(&octets(network.netmask()));
            vec![prefix.equals(octets(network.network()))]
        }
    }
}
