//! [`Cluster`](crate::Cluster) and [`Agent`] as programs drive them alone, without jobs or the data
//! protocol.
//!
//! The types here are public with all their fields, so they cannot grow. Convoy's own servers use
//! those of `sync` and `log`, and this module converts between the two. Where a message here has a
//! reason, an empty one means success.

mod agent;
mod cluster;
mod messages;
mod records;

pub use self::{
    agent::{Action, Agent},
    cluster::Effects,
    messages::{Report, Schedule},
    records::{Record, Saved},
};
