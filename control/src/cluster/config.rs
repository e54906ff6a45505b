//! The coordinator's settings, beside those of its policy.

use std::{ops::RangeInclusive, time::Duration};

use crate::Refusal;

const SYNC: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(10);
/// A shorter timeout could run out between an idle host's heartbeats and its reconnection.
const HOST_TIMEOUT: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_hours(24);

/// The coordinator's settings, beside those of its policy.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub sync: Duration,
    /// The share of each link's line rate that is handed out.
    pub utilization: f64,
    /// How long a host may be out of reach before its flows fail.
    pub host_timeout: Duration,
    /// How many results are kept, and as many again of shared coflows.
    pub history: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sync: Duration::from_millis(10),
            utilization: 0.92,
            host_timeout: Duration::from_secs(30),
            history: 10_000,
        }
    }
}

impl Config {
    pub fn validate(&self) -> Result<(), Refusal> {
        let Self {
            sync,
            utilization,
            host_timeout,
            history,
        } = *self;
        let problem = if !SYNC.contains(&sync) {
            format!("the sync interval must be from 1ms to 10s, not {sync:?}")
        } else if !(utilization > 0.0 && utilization <= 1.0) {
            format!("the utilization must be above 0 and at most 1, not {utilization}")
        } else if !HOST_TIMEOUT.contains(&host_timeout) {
            format!("the host timeout must be from 2s to 24h, not {host_timeout:?}")
        } else if history == 0 {
            "the history must hold at least one result".to_owned()
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(problem))
    }
}
