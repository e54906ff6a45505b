//! Tells whether a trial measured the links or the machine.

use std::{io, time::Duration};

use sysinfo::System;

use crate::Net;

pub(super) const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// A CPU that is this busy, of 1, makes tasks wait.
const SATURATED: f64 = 0.95;
/// Past these, times are off by more than a few percent.
const NOTABLE_SHORTFALL: f64 = 0.03;
const NOTABLE_SATURATION: f64 = 0.25;
const NOTABLE_LATENESS_MS: f64 = 50.0;

/// Watches all of the machine's CPUs.
pub(super) struct CpuMeter(System);

impl CpuMeter {
    pub(super) fn new() -> io::Result<Self> {
        let mut meter = Self(System::new().map_err(io::Error::other)?);
        meter.busy_share();
        Ok(meter)
    }

    /// The share of the time since the last call for which they were busy.
    pub(super) fn busy_share(&mut self) -> f64 {
        self.0.refresh_cpu_usage();
        f64::from(self.0.global_cpu_usage()) / 100.0
    }
}

/// What a trial shows of a bottleneck other than the links.
#[derive(Default)]
pub(super) struct Signs {
    /// Bytes that were sent, and bytes that were granted but not sent.
    sent: f64,
    unused: f64,
    /// Samples of the CPU, and those in which it was saturated.
    samples: u32,
    saturated: u32,
    /// Each coflow's submission on the coordinator's clock, less its arrival on the trace's.
    offsets_ms: Vec<f64>,
}

impl Signs {
    pub(super) fn note_cpu(&mut self, busy: f64) {
        self.samples += 1;
        if busy >= SATURATED {
            self.saturated += 1;
        }
    }

    pub(super) fn note_coflow(&mut self, arrival: Duration, result: &convoy_client::Coflow) {
        self.sent += result.sent_bytes as f64;
        self.unused += result.shortfall_bytes as f64;
        self.offsets_ms
            .push(result.submitted_ms - arrival.as_secs_f64() * 1e3);
    }

    /// What a reader must be told. `net` is given if the cluster ran on this machine.
    pub(super) fn verdict(&self, net: Option<Net>, paced: bool) -> Option<String> {
        let shortfall = self.unused / (self.sent + self.unused).max(1.0);
        let saturation = f64::from(self.saturated) / f64::from(self.samples.max(1));
        let lateness = self.lateness_ms();
        let fell_short = shortfall > NOTABLE_SHORTFALL;
        // Busy cores did no harm if paced senders used their grants.
        let is_harmless = paced && !fell_short;
        let was_saturated = net.is_some() && saturation > NOTABLE_SATURATION && !is_harmless;

        let mut signs = Vec::new();
        if fell_short {
            let percent = shortfall * 100.0;
            signs.push(format!("senders left {percent:.0}% of their grants unused"));
        }
        if was_saturated {
            let percent = saturation * 100.0;
            signs.push(format!("every core was busy for {percent:.0}% of the time"));
        }
        if lateness > NOTABLE_LATENESS_MS {
            signs.push(format!(
                "one coflow in twenty was submitted {lateness:.0} ms late or more"
            ));
        }
        if signs.is_empty() {
            return None;
        }
        let finding = if !fell_short {
            "the machine's CPU may have been the limit"
        } else if was_saturated || net == Some(Net::Loopback) {
            "the machine's CPU, not the links, was the limit"
        } else {
            "the hosts' CPU was the limit, or links carried less than was handed out"
        };
        Some(format!("{finding} ({})", signs.join("; ")))
    }

    /// How much later than the promptest submission the 95th percentile was.
    fn lateness_ms(&self) -> f64 {
        let mut offsets = self.offsets_ms.clone();
        offsets.sort_by(f64::total_cmp);
        match offsets.first() {
            Some(promptest) => offsets[offsets.len() * 95 / 100] - promptest,
            None => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_the_signs() {
        let loopback = Some(Net::Loopback);
        let emulated = Some(Net::Emulated {
            queue: Duration::ZERO,
        });
        for (net, paced, unused, saturated, late_ms, expected) in [
            (loopback, true, 1.0, 9, 5.0, None),
            (loopback, true, 20.0, 0, 5.0, Some("not the links")),
            (emulated, true, 20.0, 9, 5.0, Some("not the links")),
            (emulated, true, 20.0, 0, 5.0, Some("or links carried less")),
            (emulated, false, 0.0, 1, 5.0, None),
            (emulated, false, 0.0, 9, 5.0, Some("may have been")),
            (None, false, 0.0, 9, 5.0, None),
            (None, true, 0.0, 0, 500.0, Some("500 ms late")),
        ] {
            let offsets_ms = vec![1e12 + late_ms, 1e12];
            let signs = Signs {
                sent: 100.0,
                unused,
                samples: 10,
                saturated,
                offsets_ms,
            };
            match (signs.verdict(net, paced), expected) {
                (Some(verdict), Some(words)) => assert!(verdict.contains(words), "{verdict}"),
                (verdict, expected) => assert_eq!(verdict.as_deref(), expected),
            }
        }
    }
}
