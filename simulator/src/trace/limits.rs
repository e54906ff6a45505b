//! The largest trace that is accepted.
//!
//! The messages of [`arrival`] and [`size`] go on from the name of what was checked.

use std::time::Duration;

use convoy_scheduler::Bytes;

const MAX_HOSTS: u64 = 10_000;
const MAX_FLOWS_IN_COFLOW: u64 = 1_000_000;
const MAX_FLOWS_IN_TRACE: u64 = 50_000_000;
/// Leaves room for Unix times.
const MAX_ARRIVAL_MS: f64 = 1e13;
/// A float holds every size up to this exactly.
const MAX_FLOW_BYTES: f64 = 1e15;

pub(super) fn hosts(count: u64) -> Result<usize, String> {
    match count {
        0 => Err("there must be at least 1 host".to_owned()),
        1..=MAX_HOSTS => Ok(count as usize),
        _ => Err(format!(
            "{count} hosts are past the limit of 10,000 hosts or ports"
        )),
    }
}

pub(super) fn flows_in_coflow(count: u64) -> Result<(), &'static str> {
    if count > MAX_FLOWS_IN_COFLOW {
        return Err("the coflow is past the limit of 1,000,000 flows in a coflow");
    }
    Ok(())
}

pub(super) fn flows_in_trace(count: u64) -> Result<(), &'static str> {
    if count > MAX_FLOWS_IN_TRACE {
        return Err("the trace is past the limit of 50,000,000 flows in a trace");
    }
    Ok(())
}

pub(super) fn arrival(ms: f64) -> Result<Duration, &'static str> {
    check_amount(ms, MAX_ARRIVAL_MS, "is past the limit of 10^13 ms")?;
    Ok(Duration::from_nanos((ms * 1e6).round() as u64))
}

pub(super) fn size(bytes: f64) -> Result<Bytes, &'static str> {
    check_amount(bytes, MAX_FLOW_BYTES, "is past the limit of 1 PB")?;
    Ok(Bytes(bytes.round() as u64))
}

fn check_amount(value: f64, max: f64, too_large: &'static str) -> Result<(), &'static str> {
    if value.is_nan() {
        Err("is not a number")
    } else if value < 0.0 {
        Err("is negative")
    } else if value > max {
        Err(too_large)
    } else {
        Ok(())
    }
}
