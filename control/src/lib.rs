//! The state machines of Convoy's coordinator and daemon, free of I/O and clocks.
//!
//! [`Cluster`] is the coordinator's half and [`Agent`] the daemon's. They talk through [`Report`]s
//! and [`Schedule`]s. Time comes in as an argument, and decisions go out as data.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`.

mod agent;
mod cluster;
#[doc(hidden)]
pub mod data;
mod ids;
pub mod limits;
mod message;
mod record;
mod refusal;
mod spec;
mod view;

pub use agent::{Action, Agent, Permit};
pub use cluster::{
    Bottleneck, Cluster, Config, Effects, Explanation, Port, QueueEntry, Receipt, Session,
};
pub use ids::{CoflowId, FlowId, Token};
pub use message::{Assignment, Hello, OutOfStep, PROTOCOL, Progress, Report, Schedule};
pub use record::{Batch, Header, HostRecord, Record, Saved};
pub use refusal::Refusal;
pub use spec::{CoflowSpec, FlowSpec, Payload, check_host_name};
pub use view::{FlowView, HostState, HostView, Status, Summary};
