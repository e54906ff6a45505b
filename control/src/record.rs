//! What is stored of coflows and hosts. The serde forms of these types are the stored format.

use std::time::Duration;

use convoy_scheduler::Rate;
use serde::{Deserialize, Serialize};

use crate::{CoflowId, FlowSpec, Token};

/// The part of a coflow that daemons' reports cannot rebuild.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub id: CoflowId,
    pub name: String,
    pub token: Token,
    /// Since the Unix epoch.
    pub submitted: Duration,
    /// Present while the coflow is open.
    pub lease: Option<Duration>,
    pub shared: bool,
    pub unpaced: bool,
    /// It has been put in the fair queue for its port occupancy.
    pub wide: bool,
    /// The submission's idempotency key, and the fingerprint of its flows.
    pub key: Option<(String, u64)>,
}

/// Flows that joined a coflow together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// The index of the first.
    pub first: u32,
    pub key: Option<(String, u64)>,
    pub flows: Vec<FlowSpec>,
}

/// What a restarted coordinator needs to know of a host before it is back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostRecord {
    pub name: String,
    pub incarnation: u64,
    pub link: Rate,
}
