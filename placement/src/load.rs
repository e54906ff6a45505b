//! CPU load in fixed point, so that loads added and taken away millions of times do not drift.

/// Cores, in units of 2⁻⁵⁰.
pub(crate) type Load = i128;

const UNITS_PER_CORE: f64 = (1u64 << 50) as f64;

pub(crate) fn to_load(cores: f64) -> Load {
    (cores * UNITS_PER_CORE) as Load
}

pub(crate) fn to_cores(load: Load) -> f64 {
    load as f64 / UNITS_PER_CORE
}
