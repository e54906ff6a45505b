//! An emulated network: a namespace for each host and one for the coordinator, joined by a bridge.
//!
//! The bridge has a namespace of its own, so nothing in the machine's namespace is touched. Each namespace is
//! held by a child process that ends with this one, so nothing is left behind.

mod namespace;

use std::{
    ffi::OsStr,
    io,
    net::Ipv4Addr,
    process::Command,
    thread::{self, JoinHandle},
    time::Duration,
};

use convoy_scheduler::Rate;

use self::namespace::Namespace;
use crate::Error;

/// As many as fit in one /24 beside the coordinator.
pub(crate) const MOST_HOSTS: usize = 250;

/// A place on a [`Network`], or a process of a [`LocalCluster`](crate::LocalCluster).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Coordinator,
    /// Counted from 0.
    Host(usize),
}

impl Node {
    pub(crate) fn slot(self) -> usize {
        match self {
            Self::Coordinator => 0,
            Self::Host(index) => index + 1,
        }
    }
}

/// A host's link, which is the same in both directions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Link {
    /// The line rate.
    pub rate: Rate,
    /// How long a packet may wait before the link drops it.
    pub queue: Duration,
}

impl Link {
    /// The bucket must hold a 64 KiB offloaded packet with all its headers, and a millisecond of a fast link.
    fn burst(self) -> f64 {
        (self.rate.0 / 1000.0).max(73_728.0)
    }

    /// The most bytes that may wait.
    fn limit(self) -> f64 {
        self.burst() + self.rate.0 * self.queue.as_secs_f64()
    }

    /// The kernel keeps the queue's bytes, and the nanoseconds of a packet, in 32 bits.
    fn check(self) -> Result<(), Error> {
        let Self { rate, queue } = self;
        if rate < Rate::mbit(0.5) {
            Err(Error::Invalid(format!(
                "{rate} is below an emulated link's limit of 500kbit"
            )))
        } else if self.limit() > f64::from(u32::MAX) {
            Err(Error::Invalid(format!(
                "a queue of {queue:?} at {rate} is past an emulated link's limit of 4 GB"
            )))
        } else {
            Ok(())
        }
    }

    fn shaper(self, interface: &str) -> String {
        let (bits, burst, limit) = (self.rate.0 * 8.0, self.burst(), self.limit());
        format!(
            "qdisc add dev {interface} root tbf rate {bits:.0}bit burst {burst:.0} limit {limit:.0}\n"
        )
    }
}

/// The bytes that have passed a node's link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    pub sent: u64,
    pub received: u64,
}

/// Hosts with shaped links, and a coordinator with an unshaped one. Methods panic on a host that it does not have.
pub struct Network {
    bridge: Namespace,
    /// By [`Node::slot`].
    nodes: Vec<Namespace>,
}

impl Network {
    /// A network with a host for each link. It needs root.
    pub fn new(links: &[Link]) -> Result<Self, Error> {
        if links.len() > MOST_HOSTS {
            let hosts = links.len();
            return Err(Error::Invalid(format!(
                "{hosts} hosts are past an emulated network's limit of {MOST_HOSTS}"
            )));
        }
        links.iter().try_for_each(|link| link.check())?;
        let bridge = Namespace::new()?;
        let nodes = (0..=links.len())
            .map(|_| Namespace::new())
            .collect::<Result<Vec<_>, _>>()?;

        let mut wiring =
            "link add switch type bridge\nlink set switch addrgenmode none\nlink set switch up\n"
                .to_owned();
        for (slot, node) in nodes.iter().enumerate() {
            let (mac, id) = (mac(slot), node.id());
            wiring += &format!(
                "link add port{slot} type veth peer name eth0 address {mac} netns {id}\n\
                 link set port{slot} addrgenmode none\nlink set port{slot} master switch up\n"
            );
        }
        bridge.configure("ip", "-batch", &wiring)?;
        let downlinks: String = links
            .iter()
            .zip(1..)
            .map(|(link, slot)| link.shaper(&format!("port{slot}")))
            .collect();
        bridge.configure("tc", "-batch", &downlinks)?;

        for (slot, node) in nodes.iter().enumerate() {
            let mut script = format!(
                "link set lo up\nlink set eth0 addrgenmode none\nlink set eth0 up\naddress add {}/24 dev eth0\n",
                address(slot)
            );
            // All namespaces share one limit on learnt neighbours, which 33 hosts would pass.
            for peer in (0..nodes.len()).filter(|&peer| peer != slot) {
                script += &format!(
                    "neighbour add {} lladdr {} dev eth0 nud permanent\n",
                    address(peer),
                    mac(peer)
                );
            }
            node.configure("ip", "-batch", &script)?;
        }
        for (link, host) in links.iter().zip(&nodes[1..]) {
            host.configure("tc", "-batch", &link.shaper("eth0"))?;
        }
        Ok(Self { bridge, nodes })
    }

    /// Its address, which can be reached only from inside the network.
    pub fn address(&self, node: Node) -> Ipv4Addr {
        assert!(
            node.slot() < self.nodes.len(),
            "the network has no {node:?}"
        );
        address(node.slot())
    }

    /// A command that runs `program` on `node`. The child's id is that of `program`.
    pub fn command(&self, node: Node, program: impl AsRef<OsStr>) -> Command {
        self.nodes[node.slot()].command(program)
    }

    /// Runs `work` on a new thread whose sockets, threads and child processes are all on `node`.
    pub fn spawn<T: Send + 'static>(
        &self,
        node: Node,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<io::Result<T>>> {
        let enter = self.nodes[node.slot()].door()?;
        thread::Builder::new().spawn(move || enter().map(|()| work()))
    }

    /// Counts headers too, but only once for a run of segments that TCP sent as one packet.
    pub fn counters(&self, node: Node) -> io::Result<Counters> {
        let table = self.nodes[node.slot()].interfaces()?;
        let row = table
            .lines()
            .find_map(|line| line.trim().strip_prefix("eth0:"))
            .unwrap_or_default();
        let column = |index| row.split_whitespace().nth(index)?.parse().ok();
        let counters = column(0)
            .zip(column(8))
            .map(|(received, sent)| Counters { sent, received });
        counters.ok_or_else(|| io::Error::other(format!("{node:?} has no interface counters")))
    }

    /// Silently drops everything to and from `node`, until [`Self::heal`].
    pub fn cut(&self, node: Node) -> Result<(), Error> {
        let port = node.slot();
        self.filter(
            &format!("cut{port}"),
            &format!("iifname port{port} drop; oifname port{port} drop;"),
        )
    }

    pub fn heal(&self, node: Node) -> Result<(), Error> {
        self.filter(&format!("cut{}", node.slot()), "")
    }

    /// Silently drops everything between two nodes, until [`Self::heal_pair`].
    pub fn cut_pair(&self, one: Node, other: Node) -> Result<(), Error> {
        let (a, b) = (one.min(other).slot(), one.max(other).slot());
        let rules =
            format!("iifname port{a} oifname port{b} drop; iifname port{b} oifname port{a} drop;");
        self.filter(&format!("cut{a}_{b}"), &rules)
    }

    pub fn heal_pair(&self, one: Node, other: Node) -> Result<(), Error> {
        self.filter(
            &format!("cut{}_{}", one.min(other).slot(), one.max(other).slot()),
            "",
        )
    }

    /// Replaces the rules of one of the bridge's tables.
    fn filter(&self, table: &str, rules: &str) -> Result<(), Error> {
        let script = format!(
            "add table bridge {table}\nflush table bridge {table}\n\
             table bridge {table} {{ chain forward {{ type filter hook forward priority 0; {rules} }}; }}\n"
        );
        self.bridge.configure("nft", "-f", &script)
    }
}

/// From the range that RFC 2544 sets aside for benchmarks.
fn address(slot: usize) -> Ipv4Addr {
    Ipv4Addr::new(198, 18, 0, slot as u8 + 1)
}

fn mac(slot: usize) -> String {
    format!("02:00:00:00:00:{:02x}", slot + 1)
}
