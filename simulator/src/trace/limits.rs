//! The largest trace that is accepted. Each check's message goes on from the name of what was checked.

use std::time::Duration;

use convoy_scheduler::Bytes;

pub(super) const HOSTS: u64 = 10_000;
pub(super) const FLOWS_IN_COFLOW: u64 = 1_000_000;
pub(super) const FLOWS_IN_TRACE: u64 = 50_000_000;
/// Leaves room for Unix times.
const ARRIVAL_MS: f64 = 1e13;
const SIZE: f64 = 1e15;

pub(super) fn hosts(count: u64) -> Result<usize, String> {
    match count {
        0 => Err("there must be at least 1 host".to_owned()),
        1..=HOSTS => Ok(count as usize),
        _ => Err(format!(
            "{count} hosts are past the limit of 10,000 hosts or ports"
        )),
    }
}

pub(super) fn flows(in_coflow: u64, in_trace: u64) -> Result<(), &'static str> {
    if in_coflow > FLOWS_IN_COFLOW {
        Err("the coflow is past the limit of 1,000,000 flows in a coflow")
    } else if in_trace > FLOWS_IN_TRACE {
        Err("the trace is past the limit of 50,000,000 flows in a trace")
    } else {
        Ok(())
    }
}

pub(super) fn arrival(ms: f64) -> Result<Duration, &'static str> {
    within(ms, ARRIVAL_MS, "is past the limit of 10^13 ms")
        .map(|ms| Duration::from_nanos((ms * 1e6).round() as u64))
}

pub(super) fn size(bytes: f64) -> Result<Bytes, &'static str> {
    within(bytes, SIZE, "is past the limit of 1 PB").map(|bytes| Bytes(bytes.round() as u64))
}

fn within(value: f64, limit: f64, too_large: &'static str) -> Result<f64, &'static str> {
    match value {
        _ if value.is_nan() => Err("is not a number"),
        _ if value < 0.0 => Err("is negative"),
        _ if value > limit => Err(too_large),
        _ => Ok(value),
    }
}
