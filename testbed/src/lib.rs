//! Live replay, emulated networks and benchmarks for Convoy.

pub mod bench;
mod cluster;
mod error;
mod network;
mod process;

pub use cluster::{HostPlan, LocalCluster, Net, Plan};
pub use error::Error;
pub use network::{Counters, Link, Network, Node};
