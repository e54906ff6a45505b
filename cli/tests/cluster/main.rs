//! Real coordinators and daemons, driven as users drive them.

#![allow(clippy::unwrap_used)]

mod absence;
mod coflows;
mod deadlines;
mod isolation;
mod limits;
mod racks;
mod recovery;
mod security;
mod servers;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod threads;
