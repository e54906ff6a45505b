//! Live replay, emulated networks and benchmarks for Convoy.
//!
//! A [`LocalCluster`] is real `convoy` processes, on loopback or on an emulated [`Network`]. A
//! [`Replay`] sends a trace through a cluster, and each of the [`bench`](mod@bench) module's
//! benchmarks starts its own.

pub mod bench;
mod cluster;
mod error;
mod network;
mod noise;
mod process;
mod quota;
mod replay;

pub use cluster::{HostPlan, LocalCluster, Net, Plan};
pub use error::Error;
pub use network::{Counters, Link, Network, Node};
pub use noise::Noise;
pub use quota::CpuQuota;
pub use replay::{Demo, Fresh, Progress, Replay, Venue};
