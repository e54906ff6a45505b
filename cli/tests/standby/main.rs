//! Coordinators that stand by for each other on a real etcd, and stores that move.

#![allow(clippy::unwrap_used)]

mod etcd;
mod failover;
mod forwarding;
mod moving;
mod settings;
mod space;
mod standbys;
#[path = "../support/mod.rs"]
mod support;
