//! Convoy's gRPC API.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`, or stubs
//! generated from the .proto files.

#[cfg(feature = "server")]
mod codec;
pub mod convert;

#[cfg(not(feature = "server"))]
use tonic_prost::ProstCodec as Codec;

#[cfg(feature = "server")]
use self::codec::Codec;

#[cfg(feature = "transport")]
pub use convoy_transport::{channel, check_address, describe, security, web};

/// The frames on a daemon's data port.
#[cfg(feature = "transport")]
pub mod frame {
    pub use convoy_control::data::{FIRST_WINDOW, HEADER, MAX_BODY, reasons};
    pub use convoy_transport::released::{Codec, Frame};
}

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
