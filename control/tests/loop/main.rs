//! The real coordinator and daemon state machines, joined by a simulated network, disk and clock.

#![allow(clippy::unwrap_used)]
#![allow(
    clippy::disallowed_methods,
    reason = "the environment chooses the seeds"
)]

mod disk;
mod faults;
mod machine;
mod sharing;
mod world;
