//! The real coordinator and daemon state machines, joined by a simulated network, disk and clock.
//!
//! Each simulated process is a set of tasks that do what the live driver's do. A task runs only
//! when a message, an effect or a timer wakes it, so a wake-up that a state machine forgets leaves
//! work hanging, and fails the test.

#![allow(clippy::unwrap_used)]
#![allow(
    clippy::disallowed_methods,
    reason = "the environment chooses the seeds"
)]

mod clients;
mod coordinator;
mod direct;
mod disk;
mod election;
mod faults;
mod kernel;
mod machine;
mod network;
mod racks;
mod recovery;
mod relays;
mod seeds;
mod sharing;
mod sim;
mod tenants;
mod traffic;
mod truth;
mod world;
