//! Live replay, emulated networks and benchmarks for Convoy.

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
