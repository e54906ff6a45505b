//! Tells whether a round measured the links or the machine.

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
pub(super) struct Gauge(System);

impl Gauge {
    pub(super) fn new() -> io::Result<Self> {
        let mut gauge = Self(System::new().map_err(io::Error::other)?);
        gauge.busy();
        Ok(gauge)
    }

    /// The share of the time since the last call for which they were busy.
    pub(super) fn busy(&mut self) -> f64 {
        self.0.refresh_cpu_usage();
        f64::from(self.0.global_cpu_usage()) / 100.0
    }
}

#[derive(Default)]
pub(super) struct Strain {
    sent: f64,
    unused: f64,
    samples: u32,
    saturated: u32,
    /// Each coflow's submission on the coordinator's clock, less its arrival on the trace's.
    offsets_ms: Vec<f64>,
}

impl Strain {
    pub(super) fn note_cpu(&mut self, busy: f64) {
        self.samples += 1;
        self.saturated += u32::from(busy >= SATURATED);
    }

    pub(super) fn note_coflow(&mut self, arrival: Duration, result: &convoy_client::Coflow) {
        self.sent += result.sent_bytes as f64;
        self.unused += result.shortfall_bytes as f64;
        self.offsets_ms
            .push(result.submitted_ms - arrival.as_secs_f64() * 1e3);
    }

    /// What a reader must be told. `net` is given if the cluster ran on this machine.
    pub(super) fn verdict(mut self, net: Option<Net>, paced: bool) -> Option<String> {
        self.offsets_ms.sort_by(f64::total_cmp);
        let p95 = self.offsets_ms.get(self.offsets_ms.len() * 95 / 100);
        let lateness = p95
            .zip(self.offsets_ms.first())
            .map_or(0.0, |(p95, promptest)| p95 - promptest);
        let shortfall = self.unused / (self.sent + self.unused).max(1.0);
        let saturation = f64::from(self.saturated) / f64::from(self.samples.max(1));

        let short = (shortfall > NOTABLE_SHORTFALL).then(|| {
            format!(
                "senders left {:.0}% of their grants unused",
                shortfall * 100.0
            )
        });
        // Busy cores did no harm if paced senders used their grants.
        let saturated = (net.is_some()
            && saturation > NOTABLE_SATURATION
            && (short.is_some() || !paced))
            .then(|| {
                format!(
                    "every core was busy for {:.0}% of the time",
                    saturation * 100.0
                )
            });
        let late = (lateness > NOTABLE_LATENESS_MS)
            .then(|| format!("one coflow in twenty was submitted {lateness:.0} ms late or more"));
        let finding = match (net, &short, &saturated) {
            (Some(Net::Loopback), Some(_), _) | (_, Some(_), Some(_)) => {
                "the machine's CPU, not the links, was the limit"
            }
            (_, Some(_), None) => {
                "the hosts' CPU was the limit, or links carried less than was handed out"
            }
            _ => "the machine's CPU may have been the limit",
        };
        let signs: Vec<_> = [short, saturated, late].into_iter().flatten().collect();
        (!signs.is_empty()).then(|| format!("{finding} ({})", signs.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_the_signs() {
        let (loopback, emulated) = (
            Some(Net::Loopback),
            Some(Net::Emulated {
                queue: Duration::ZERO,
            }),
        );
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
            let strain = Strain {
                sent: 100.0,
                unused,
                samples: 10,
                saturated,
                offsets_ms,
            };
            match (strain.verdict(net, paced), expected) {
                (Some(verdict), Some(words)) => assert!(verdict.contains(words), "{verdict}"),
                (verdict, expected) => assert_eq!(verdict.as_deref(), expected),
            }
        }
    }
}
