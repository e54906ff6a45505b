//! Waits for something that can only be polled.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Error;

/// How often to look, and for how long.
#[derive(Clone, Copy)]
pub(super) struct Poll {
    pub(super) every: Duration,
    pub(super) within: Duration,
}

impl Poll {
    /// Returns as soon as `is_done` says so. If the time runs out first, it fails with `failure`.
    pub(super) async fn until(
        self,
        failure: &str,
        mut is_done: impl AsyncFnMut() -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let began = Instant::now();
        while !is_done().await? {
            if began.elapsed() > self.within {
                return Err(Error::Failed(failure.to_owned()));
            }
            sleep(self.every).await;
        }
        Ok(())
    }
}
