//! The last minutes of a cluster's traffic, for the live page's charts.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Rate, Timestamp};
use parking_lot::Mutex;

use crate::seat::{Role, Seat};

const INTERVAL: Duration = Duration::from_secs(2);
/// Five minutes.
pub(super) const SAMPLES: usize = 150;
/// A chart's coordinates run from 0 to this, downwards.
pub(super) const HEIGHT: f64 = 100.0;

#[derive(Clone, Copy)]
struct Sample {
    at: Timestamp,
    /// Since the coordinator began to lead.
    sent: Bytes,
    running: usize,
}

/// Clones share the samples.
#[derive(Clone, Default)]
pub(crate) struct History(Arc<Mutex<VecDeque<Sample>>>);

/// The latest value is at the right edge.
#[derive(Default)]
pub(super) struct Chart {
    /// For an SVG polyline.
    pub(super) points: String,
    pub(super) peak: f64,
}

impl Chart {
    fn of(values: &[f64]) -> Self {
        let peak = values.iter().copied().fold(0.0, f64::max);
        let first = SAMPLES + 1 - values.len();
        let point = |(x, value): (usize, &f64)| {
            let share = if peak > 0.0 { value / peak } else { 0.0 };
            format!("{x},{:.1} ", HEIGHT * (1.0 - share))
        };
        Self {
            points: (first..).zip(values).map(point).collect(),
            peak,
        }
    }

    pub(super) fn peak_rate(&self) -> Rate {
        Rate(self.peak)
    }
}

impl History {
    pub(crate) async fn record(self, seat: Seat) -> Infallible {
        loop {
            match take_sample(&seat).await {
                Some(sample) => self.add(sample),
                None => self.0.lock().clear(),
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// The bytes sent each second.
    pub(super) fn traffic(&self) -> Chart {
        let samples = self.0.lock();
        let rate = |(before, after): (&Sample, &Sample)| {
            let time = (after.at - before.at).max(INTERVAL);
            (after.sent - before.sent).0 as f64 / time.as_secs_f64()
        };
        let pairs = samples.iter().zip(samples.iter().skip(1));
        Chart::of(&Vec::from_iter(pairs.map(rate)))
    }

    pub(super) fn running(&self) -> Chart {
        let samples = self.0.lock();
        let counts = samples.iter().map(|sample| sample.running as f64);
        Chart::of(&Vec::from_iter(counts))
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock();
        if samples.len() > SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

/// Nothing unless this coordinator leads.
async fn take_sample(seat: &Seat) -> Option<Sample> {
    let Role::Leading(leader) = seat.role() else {
        return None;
    };
    let read = leader.state.call(|driver, now| {
        let tenants = driver.state.cluster.tenants();
        Ok(Sample {
            at: now,
            sent: tenants.iter().map(|tenant| tenant.sent).sum(),
            running: tenants.iter().map(|tenant| tenant.running).sum(),
        })
    });
    read.await.ok()
}
