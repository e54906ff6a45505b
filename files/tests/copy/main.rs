//! Copies between real directories, through the public API.

#![allow(clippy::unwrap_used)]

mod altered;
mod confinement;
mod naming;
mod options;
mod passing;
mod relay;
mod resources;
mod resume;
mod round_trip;
mod rsync;
mod sides;
