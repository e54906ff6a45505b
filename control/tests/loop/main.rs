//! The real coordinator and daemon state machines, joined by a simulated network, disk and clock.

#![allow(clippy::unwrap_used)]

mod disk;
mod faults;
mod machine;
mod sharing;
mod world;
