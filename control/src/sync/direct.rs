//! What is said of traffic that never enters a daemon.

use std::{net::IpAddr, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Rate};

/// A program that has sent nothing for this long has ended its burst. It is well below the 200 ms
/// between a quick job's iterations, and above most stalls within one.
pub const BURST_GAP: Duration = Duration::from_millis(75);

/// A daemon's number for the queue that holds what one program sends to one host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(pub u16);

/// The state of a direct flow at its sender.
#[derive(Debug, Clone, PartialEq)]
pub struct DirectProgress {
    pub class: ClassId,
    /// The program's [label](crate::terms::Program).
    pub name: Arc<str>,
    pub destination: Arc<str>,
    /// Sent since it was last reported.
    pub more: Bytes,
    pub activity: Activity,
    /// The rate that it gets whatever its grant, so that its queue would empty in time if the
    /// daemon died.
    pub least: Rate,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Activity {
    Idle,
    /// It can use no more than this.
    Limited(Rate),
    /// It uses all that it gets.
    Backlogged,
}

/// A host of the cluster, by the addresses at which programs reach it.
#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub name: Arc<str>,
    /// None once it has left the cluster.
    pub addresses: Vec<IpAddr>,
}

/// All the payload that has passed a host's interface, in a coflow or not. Counts are cumulative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    pub sent: Bytes,
    pub received: Bytes,
}
