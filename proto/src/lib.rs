//! Convoy's gRPC API, data frames and transport security.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`, or stubs generated from
//! the .proto files.

mod channel;
pub mod convert;
pub mod frame;
pub mod security;
pub mod web;

pub use channel::{channel, check_address, describe};

/// Code generated from `convoy/v1/*.proto`.
#[allow(clippy::all, unreachable_pub)]
pub mod v1 {
    tonic::include_proto!("convoy.v1");
}

/// The API's descriptors, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The largest gRPC message, which has room for a coflow of a million flows.
pub const MESSAGE_LIMIT: usize = 256 << 20;

/// Where clients and daemons look for the coordinator by default.
pub const DEFAULT_COORDINATOR: &str = "127.0.0.1:7400";
