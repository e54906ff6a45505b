//! The coordinator's clock.

use std::time::{Duration, Instant, SystemTime};

use convoy_scheduler::Timestamp;

/// Time since the Unix epoch that never steps, so that setting the system's clock changes no
/// completion time.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    start: Instant,
    start_since_epoch: Duration,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self {
            start: Instant::now(),
            start_since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.start_since_epoch + self.start.elapsed())
    }
}
