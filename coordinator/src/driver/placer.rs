//! Runs placements, which can take seconds, where they delay no round and no call.

use std::{io, sync::Arc, time::Duration};

use convoy_control::jobs::PlacementTask;
use tokio::{
    runtime,
    sync::{Semaphore, oneshot},
};

use super::StateHandle;

/// A thread at this niceness gets a tenth of the time of one that competes with it.
const NICENESS: i32 = 10;
/// The most threads for placements that reserve nothing, and so can pile up.
const ADVISORY_THREADS: usize = 2;
/// The pause before another try at starting a thread.
const SPAWN_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Placer {
    runtime: runtime::Handle,
    advisory_places: Arc<Semaphore>,
}

impl Placer {
    pub(super) fn new(runtime: runtime::Handle) -> Self {
        Self {
            runtime,
            advisory_places: Arc::new(Semaphore::new(ADVISORY_THREADS)),
        }
    }

    /// Runs a task, and gives its answer to the state.
    pub(super) fn place(&self, task: PlacementTask, state: StateHandle) {
        let placer = self.clone();
        let task = Arc::new(task);
        self.runtime.spawn(async move {
            // The state waits for every answer, so the task cannot be given up.
            let answer = loop {
                let shared = task.clone();
                let run = move || shared.run();
                let outcome = if task.is_urgent() {
                    at_low_priority(run).await
                } else {
                    placer.advise(run).await
                };
                match outcome {
                    Ok(answer) => break answer,
                    Err(error) => tracing::warn!("cannot place a job: {error}; trying again"),
                }
                tokio::time::sleep(SPAWN_RETRY).await;
            };
            state.post(move |driver, now| driver.state.placed(answer, now));
        });
    }

    /// Runs `work` that reserves nothing, when its turn comes.
    pub(crate) async fn advise<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let place = self.advisory_places.clone().acquire_owned().await;
        at_low_priority(move || {
            // It is held until the work is done, even if the caller has given up.
            let _place = place;
            work()
        })
        .await
    }
}

/// Runs `work` on a thread of its own, since a thread cannot get its priority back.
async fn at_low_priority<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = oneshot::channel();
    std::thread::Builder::new()
        .name("placement".into())
        .spawn(move || {
            // This fails only if the whole process is nicer still.
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
            // The caller may have given up meanwhile.
            let _ = sender.send(work());
        })?;
    result.await.map_err(io::Error::other)
}
