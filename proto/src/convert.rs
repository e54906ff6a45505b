//! Checked conversions between the generated types and Convoy's own.

mod api;
mod jobs;
mod sync;

use std::time::Duration;

pub use api::{configured, refused};
use convoy_control::Token;
use tonic::Status;

pub fn token(bytes: &[u8]) -> Result<Token, Status> {
    bytes
        .try_into()
        .map(Token)
        .map_err(|_| Status::invalid_argument("a token has 16 bytes"))
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
