//! How Convoy's programs listen, dial and prove who they are.
//!
//! Dialling needs no feature. `server` adds listening and the HTTP server, and `authority` the
//! making of certificates.
//!
//! This crate is a part of Convoy's own programs. Applications use `convoy-client`.

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod address;
mod channel;
mod codec;
#[doc(hidden)]
pub mod leader;
#[doc(hidden)]
pub mod released;
pub mod security;
#[cfg(feature = "server")]
pub mod web;

#[doc(hidden)]
pub use channel::{CONNECTION_WINDOW, forwarding_channel};
pub use channel::{channel, check_address, describe};
pub use codec::Codec;
#[doc(hidden)]
pub use codec::{ClientCodec, ToClient};
