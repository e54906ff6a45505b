//! What must outlast the coordinator. The serde forms of these types are part of the stored format.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate, Settings};
use serde::{Deserialize, Serialize};

use crate::{CoflowId, FlowSpec, Status, Summary, Token};

/// A change to be written to disk, in order.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    Coflow(Header),
    Flows(CoflowId, Batch),
    /// A coflow's result, and what each of its flows came to.
    Ended(Summary, Vec<(Bytes, Status)>),
    /// A result has dropped out of the history.
    Expired(CoflowId),
    Host(HostRecord),
    HostForgotten(String),
    Settings(Settings),
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostRecord {
    pub name: String,
    pub incarnation: u64,
    pub link: Rate,
}

/// All that a coordinator starts from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Saved {
    /// The highest number ever given to a coflow.
    pub last_id: CoflowId,
    pub hosts: Vec<HostRecord>,
    pub running: Vec<(Header, Vec<Batch>)>,
    pub ended: Vec<(Header, Summary)>,
}
