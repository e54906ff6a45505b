//! Starts, examines and explains a Convoy cluster.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`.

pub mod doctor;
pub mod explain;
pub mod health;
pub mod launch;
