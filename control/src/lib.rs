//! The state machines of Convoy's coordinator and daemon, free of I/O and clocks.
//!
//! Time comes in as an argument, and decisions go out as data. The live servers and the seeded
//! fault test drive the same two states:
//!
//! - `coordinator::CoordinatorState` holds the coflows ([`Cluster`]) and the jobs, on one registry
//!   of hosts, one clock and one log.
//! - `daemon::DaemonState` follows schedules, enforces them, and runs the data protocol.
//!
//! [`Cluster`] and [`Agent`] can also be driven alone, with [`Report`]s and [`Schedule`]s.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`.

mod buckets;
mod clock;
mod cluster;
mod enforcer;
mod failure;
mod follower;
mod hosts;
mod ids;
pub mod limits;
mod numbers;
mod record;
mod refusal;
mod released;
mod spec;
mod view;

#[doc(hidden)]
pub mod coordinator;
#[doc(hidden)]
pub mod copy;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod data;
#[doc(hidden)]
pub mod features;
#[doc(hidden)]
pub mod jobs;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod leadership;
#[doc(hidden)]
pub mod log;
#[doc(hidden)]
pub mod shaper;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub mod terms;

pub use buckets::Permit;
pub use cluster::{Bottleneck, Cluster, Config, Explanation, Port, QueueEntry, Receipt};
pub use failure::FailureCode;
#[doc(hidden)]
pub use failure::{Failure, Outcome};
pub use hosts::Session;
pub use ids::{CoflowId, FlowId, Token};
#[doc(hidden)]
pub use numbers::lost_message;
pub use record::{Batch, Header, HostRecord};
pub use refusal::Refusal;
pub use released::{Action, Agent, Effects, Record, Report, Saved, Schedule};
pub use spec::{CoflowSpec, FlowSpec, Payload, check_host_name};
#[doc(hidden)]
pub use spec::{check_direct_name, check_rack_name};
pub use sync::{Assignment, Hello, OutOfStep, PROTOCOL, Progress};
#[doc(hidden)]
pub use view::CoflowView;
pub use view::{FlowView, HostState, HostView, Status, Summary};
