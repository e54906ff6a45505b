//! Coflow scheduling policies and rate allocation, free of I/O and clocks.

mod units;

pub use units::{Bytes, Rate, Timestamp, UnitError};
