//! How many threads of other programs want the CPU just now. A sample of its use tells of a lull
//! only when that may be over, and cannot tell one busy thread from eight.

use std::time::{Duration, Instant};

use convoy_proto::v1::{HostLoad, host_load::RunQueue};

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
/// A pause is at least this many times as long as the reading before it took, up to the longest.
const PAUSE_FACTOR: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The mean covers about this long.
const SMOOTHING: Duration = Duration::from_secs(10);
/// A load swings if two samples of the window are this many points apart.
const SWING: f32 = 50.0;
/// A host is watched for this long after it has last run a worker.
const INTEREST: Duration = Duration::from_secs(300);

pub(super) fn pause_after(reading: Duration) -> Duration {
    (reading * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

#[derive(Default)]
pub(super) struct Watch {
    /// When the first reading and the last were taken.
    span: Option<(Instant, Instant)>,
    last_workers: Option<Instant>,
}

impl Watch {
    /// It is only where workers have lately run beside a load that swings.
    pub(super) fn is_worthwhile(&mut self, load: &HostLoad, now: Instant) -> bool {
        if load.utilization != load.background {
            self.last_workers = Some(now);
        }
        let others = || load.background.iter().copied();
        let swing = others().fold(0.0, f32::max) - others().fold(100.0, f32::min);
        swing >= SWING && self.last_workers.is_some_and(|last| now - last < INTEREST)
    }

    /// Adds a reading to `load`, and says whether that should now be sent.
    pub(super) fn add(&mut self, load: &mut HostLoad, threads: usize, time: Instant) -> bool {
        let now = threads as f64;
        let before = load.run_queue;
        let (first, last) = before.and(self.span).unwrap_or((time, time));
        self.span = Some((first, time));
        let mean = match before {
            Some(before) if time > first => {
                let covered = (time - first).min(SMOOTHING);
                let weight = (time - last).div_duration_f64(covered).min(1.0);
                before.mean + weight * (now - before.mean)
            }
            _ => now,
        };
        load.run_queue = Some(RunQueue { now, mean });
        before.is_none_or(|before| before.now != now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_sent_and_the_mean_is_over_time() {
        let mut watch = Watch::default();
        let mut load = HostLoad::default();
        let start = Instant::now();
        let sent = [(0, 4), (1, 4), (2, 0), (4, 0)].map(|(second, threads)| {
            watch.add(&mut load, threads, start + Duration::from_secs(second))
        });
        assert_eq!(sent, [true, false, true, false]);
        assert_eq!(
            load.run_queue,
            Some(RunQueue {
                now: 0.0,
                mean: 1.0
            })
        );
    }

    #[test]
    fn only_a_swinging_host_with_workers_is_watched() {
        for (utilization, background, expected) in [
            ([30.0, 100.0], [0.0, 90.0], true),
            ([0.0, 90.0], [0.0, 90.0], false),
            ([30.0, 100.0], [10.0, 20.0], false),
        ] {
            let load = HostLoad {
                utilization: utilization.into(),
                background: background.into(),
                ..HostLoad::default()
            };
            let is_watched = Watch::default().is_worthwhile(&load, Instant::now());
            assert_eq!(is_watched, expected, "{load:?}");
        }
    }
}
