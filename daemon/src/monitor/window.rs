//! The latest samples, and when they are worth a message to the coordinator.

use convoy_proto::v1::HostLoad;

use super::probe::Sample;

/// Samples kept.
const WINDOW: usize = 30;
/// The window is sent after this many new samples.
const BATCH: usize = 5;
/// It is sent at once after a move of this many points from the last sample sent.
const SHARP_CHANGE: f32 = 20.0;

#[derive(Default)]
pub(super) struct Window {
    unsent: usize,
    last_sent: Option<Sample>,
}

impl Window {
    /// Adds `sample` to `load`, and says whether that should now be sent.
    pub(super) fn add(&mut self, load: &mut HostLoad, sample: Sample) -> bool {
        push(&mut load.utilization, sample.utilization);
        push(&mut load.background, sample.background);
        load.workers = sample.workers;
        self.unsent += 1;
        let is_sharp = self
            .last_sent
            .is_none_or(|sent| distance(sent, sample) >= SHARP_CHANGE);
        let is_due = is_sharp || self.unsent >= BATCH;
        if is_due {
            self.unsent = 0;
            self.last_sent = Some(sample);
        }
        is_due
    }
}

fn push(samples: &mut Vec<f32>, percent: f32) {
    samples.push(percent);
    if samples.len() > WINDOW {
        samples.remove(0);
    }
}

fn distance(one: Sample, other: Sample) -> f32 {
    let utilization = (one.utilization - other.utilization).abs();
    let background = (one.background - other.background).abs();
    utilization.max(background)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_samples_go_in_batches_and_a_sharp_change_at_once() {
        let mut window = Window::default();
        let mut load = HostLoad::default();
        let mut add = |percent| {
            window.add(
                &mut load,
                Sample {
                    utilization: percent,
                    background: percent,
                    workers: 0.0,
                },
            )
        };
        let sent = [3.0, 4.0, 9.0, 2.0, 3.0, 3.0, 80.0, 75.0].map(&mut add);
        assert_eq!(sent, [true, false, false, false, false, true, true, false]);
        for percent in 0..100 {
            add(percent as f32);
        }
        assert_eq!(
            (load.utilization.len(), load.utilization[0]),
            (WINDOW, 70.0)
        );
    }
}
