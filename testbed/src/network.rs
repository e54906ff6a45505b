//! An emulated network: a namespace for each host and one for the coordinator, joined by a bridge,
//! with a further bridge for each rack.
//!
//! The bridges have a namespace of their own, so nothing in the machine's namespace is touched. Each
//! namespace is held by a child process that ends with this one, so nothing is left behind.

mod link;
mod namespace;

use std::{
    ffi::OsStr,
    io, iter,
    net::Ipv4Addr,
    ops::Range,
    process::Command,
    thread::{self, JoinHandle},
};

use tokio::{
    runtime::{self, Handle},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;

pub use self::link::Link;
use self::namespace::Namespace;
use crate::Error;

/// As many as fit in one /24 beside the coordinator.
pub(crate) const MAX_HOSTS: usize = 250;
/// Holds every node's address.
const SUBNET: &str = "198.18.0.0/24";

/// A place on a [`Network`], or a process of a [`LocalCluster`](crate::LocalCluster).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Coordinator,
    /// Counted from 0.
    Host(usize),
}

impl Node {
    /// The coordinator and so many hosts, in order of [`index`](Self::index).
    pub(crate) fn all(hosts: usize) -> impl Iterator<Item = Self> {
        iter::once(Self::Coordinator).chain((0..hosts).map(Self::Host))
    }

    /// Its position in a list that has an item for each node.
    pub(crate) fn index(self) -> usize {
        match self {
            Self::Coordinator => 0,
            Self::Host(index) => index + 1,
        }
    }

    /// From the range that RFC 2544 sets aside for benchmarks.
    fn ip(self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, 0, self.index() as u8 + 1)
    }

    fn mac(self) -> String {
        format!("02:00:00:00:00:{:02x}", self.index() + 1)
    }

    /// The bridge's end of its link. Its own end is `eth0`.
    fn bridge_port(self) -> String {
        format!("port{}", self.index())
    }
}

/// The bytes that have passed a node's link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    pub sent: u64,
    pub received: u64,
}

/// Hosts with shaped links, and a coordinator with an unshaped one. Methods panic on a host that it
/// does not have.
pub struct Network {
    bridge: Namespace,
    /// By [`Node::index`].
    nodes: Vec<Namespace>,
}

impl Network {
    /// A network with a host for each link. It needs root.
    pub fn new(links: &[Link]) -> Result<Self, Error> {
        let network = Self::unshaped(links)?;
        for (index, link) in links.iter().enumerate() {
            let host = network.namespace(Node::Host(index));
            host.tc(&link.qdisc("eth0"))?;
        }
        network.shape_downlinks(links)?;
        Ok(network)
    }

    /// Likewise, but with both directions of each link shaped at the bridge. That leaves the hosts'
    /// own interfaces free for `convoy daemon --shape`.
    pub(crate) fn shaped_at_switch(links: &[Link]) -> Result<Self, Error> {
        let network = Self::unshaped(links)?;
        let mut devices = String::new();
        let mut uplinks = String::new();
        for (index, link) in links.iter().enumerate() {
            // Only what leaves an interface can be queued, so what arrives is sent out of another.
            let port = Node::Host(index).bridge_port();
            let detour = format!("in{port}");
            devices += &format!(
                "link add {detour} type ifb\n\
                 link set {detour} addrgenmode none\n\
                 link set {detour} up\n"
            );
            uplinks += &link.qdisc(&detour);
            uplinks += &format!(
                "qdisc add dev {port} ingress\n\
                 filter add dev {port} ingress u32 match u32 0 0 \
                 action mirred egress redirect dev {detour}\n"
            );
        }
        network.bridge.ip(&devices)?;
        network.bridge.tc(&uplinks)?;
        network.shape_downlinks(links)?;
        Ok(network)
    }

    fn unshaped(links: &[Link]) -> Result<Self, Error> {
        if links.len() > MAX_HOSTS {
            let hosts = links.len();
            return Err(Error::Invalid(format!(
                "{hosts} hosts are past an emulated network's limit of {MAX_HOSTS}"
            )));
        }
        for link in links {
            link.check()?;
        }
        let bridge = Namespace::new()?;
        let nodes = Node::all(links.len())
            .map(|_| Namespace::new())
            .collect::<Result<_, _>>()?;
        let network = Self { bridge, nodes };
        network.build_bridge()?;
        for node in network.all_nodes() {
            network.bring_up(node)?;
        }
        Ok(network)
    }

    /// Moves `hosts` to a bridge of their own, which `uplink` joins to the first.
    pub(crate) fn add_rack(
        &self,
        name: &str,
        hosts: Range<usize>,
        uplink: Link,
    ) -> Result<(), Error> {
        uplink.check()?;
        let up = format!("{name}up");
        let down = format!("{name}down");
        let mut script = format!(
            "link add {name} type bridge\n\
             link add {up} type veth peer name {down}\n\
             link set {up} master {name}\n\
             link set {down} master switch\n"
        );
        for device in [name, &up, &down] {
            script += &format!("link set {device} addrgenmode none\nlink set {device} up\n");
        }
        for port in hosts.map(|host| Node::Host(host).bridge_port()) {
            script += &format!("link set {port} master {name}\n");
        }
        self.bridge.ip(&script)?;
        self.bridge.tc(&(uplink.qdisc(&up) + &uplink.qdisc(&down)))
    }

    /// The node's address, which can be reached only from inside the network.
    pub fn address(&self, node: Node) -> Ipv4Addr {
        assert!(
            node.index() < self.nodes.len(),
            "the network has no {node:?}"
        );
        node.ip()
    }

    /// A command that runs `program` on `node`. The child's id is that of `program`.
    pub fn command(&self, node: Node, program: impl AsRef<OsStr>) -> Command {
        self.namespace(node).command(program)
    }

    /// The file by which `nsenter` enters the node.
    pub(crate) fn namespace_path(&self, node: Node) -> String {
        self.namespace(node).path()
    }

    /// Runs `work` on a new thread whose sockets, threads and child processes are all on `node`.
    pub fn spawn<T: Send + 'static>(
        &self,
        node: Node,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<io::Result<T>>> {
        let handle = self.namespace(node).open()?;
        thread::Builder::new().spawn(move || {
            handle.enter()?;
            Ok(work())
        })
    }

    /// A runtime whose tasks' sockets are all on `node`. It has one thread, which ends at `done`.
    pub(crate) async fn runtime(
        &self,
        node: Node,
        done: CancellationToken,
    ) -> Result<Handle, Error> {
        let (sender, receiver) = oneshot::channel();
        self.spawn(node, move || -> io::Result<()> {
            let runtime = runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            // This fails only if the caller has given up.
            let _ = sender.send(runtime.handle().clone());
            runtime.block_on(done.cancelled());
            Ok(())
        })?;
        let cannot_enter = |_| Error::Failed(format!("cannot enter the namespace of {node:?}"));
        receiver.await.map_err(cannot_enter)
    }

    /// Sets the congestion control of new connections between nodes, whatever the machine's default
    /// is.
    pub(crate) fn use_congestion(&self, name: &str) -> Result<(), Error> {
        let script = format!("route replace {SUBNET} dev eth0 congctl {name}\n");
        self.nodes.iter().try_for_each(|node| node.ip(&script))
    }

    /// The node's counters. They count headers too, but only once for a run of segments that TCP
    /// sent as one packet.
    pub fn counters(&self, node: Node) -> io::Result<Counters> {
        let interfaces = self.namespace(node).interfaces()?;
        let Some(link) = interfaces.get("eth0") else {
            return Err(io::Error::other(format!(
                "{node:?} has no interface counters"
            )));
        };
        Ok(Counters {
            sent: link.sent_bytes,
            received: link.recv_bytes,
        })
    }

    /// Silently drops everything to and from `node`, until [`Self::heal`].
    pub fn cut(&self, node: Node) -> Result<(), Error> {
        let port = node.bridge_port();
        let rules = format!("iifname {port} drop; oifname {port} drop;");
        self.set_rules(&node_table(node), &rules)
    }

    pub fn heal(&self, node: Node) -> Result<(), Error> {
        self.set_rules(&node_table(node), "")
    }

    /// Silently drops everything between two nodes, until [`Self::heal_pair`].
    pub fn cut_pair(&self, one: Node, other: Node) -> Result<(), Error> {
        let [a, b] = [one, other].map(Node::mac);
        let rules =
            format!("ether saddr {a} ether daddr {b} drop; ether saddr {b} ether daddr {a} drop;");
        self.set_rules(&pair_table(one, other), &rules)
    }

    pub fn heal_pair(&self, one: Node, other: Node) -> Result<(), Error> {
        self.set_rules(&pair_table(one, other), "")
    }

    fn all_nodes(&self) -> impl Iterator<Item = Node> {
        Node::all(self.nodes.len() - 1)
    }

    fn namespace(&self, node: Node) -> &Namespace {
        &self.nodes[node.index()]
    }

    /// Makes the bridge, with a veth pair to each node.
    fn build_bridge(&self) -> Result<(), Error> {
        let mut script = String::from(
            "link add switch type bridge\n\
             link set switch addrgenmode none\n\
             link set switch up\n",
        );
        for node in self.all_nodes() {
            let port = node.bridge_port();
            let mac = node.mac();
            let namespace = self.namespace(node).id();
            script += &format!(
                "link add {port} type veth peer name eth0 address {mac} netns {namespace}\n\
                 link set {port} addrgenmode none\n\
                 link set {port} master switch up\n"
            );
        }
        self.bridge.ip(&script)
    }

    /// Gives a node its address and its neighbours.
    fn bring_up(&self, node: Node) -> Result<(), Error> {
        let mut script = format!(
            "link set lo up\n\
             link set eth0 addrgenmode none\n\
             link set eth0 up\n\
             address add {}/24 dev eth0\n",
            node.ip()
        );
        // All namespaces share one limit on learnt neighbours, which 33 hosts would pass.
        for peer in self.all_nodes().filter(|&peer| peer != node) {
            let ip = peer.ip();
            let mac = peer.mac();
            script += &format!("neighbour add {ip} lladdr {mac} dev eth0 nud permanent\n");
        }
        self.namespace(node).ip(&script)
    }

    fn shape_downlinks(&self, links: &[Link]) -> Result<(), Error> {
        let mut downlinks = String::new();
        for (index, link) in links.iter().enumerate() {
            downlinks += &link.qdisc(&Node::Host(index).bridge_port());
        }
        self.bridge.tc(&downlinks)
    }

    /// Replaces the rules of one of the bridge's tables.
    fn set_rules(&self, table: &str, rules: &str) -> Result<(), Error> {
        let chain = format!("chain forward {{ type filter hook forward priority 0; {rules} }}");
        self.bridge.nft(&format!(
            "add table bridge {table}\n\
             flush table bridge {table}\n\
             table bridge {table} {{ {chain}; }}\n"
        ))
    }
}

/// Each cut has a table of its own, so that healing one leaves the others.
fn node_table(node: Node) -> String {
    format!("cut{}", node.index())
}

fn pair_table(one: Node, other: Node) -> String {
    format!("cut{}_{}", one.min(other).index(), one.max(other).index())
}
