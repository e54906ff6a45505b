//! Live replay, emulated networks and benchmarks for Convoy.

pub mod bench;
