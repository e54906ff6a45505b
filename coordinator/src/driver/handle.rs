//! How other threads reach the state.

use std::{
    iter,
    sync::{Arc, mpsc},
};

use convoy_control::{Refusal, coordinator::CoordinatorState, log::Position};
use convoy_proto::convert::refused;
use convoy_scheduler::Timestamp;
use tokio::{
    runtime,
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot,
    },
};
use tonic::Status;

use super::{CALLS_PER_TICK, Driver, Placer};
use crate::contact::Contacts;

/// The most calls that wait for the state's thread. Past that, their callers wait.
const QUEUED_CALLS: usize = 16_384;

pub(super) type Call = Box<dyn FnOnce(&mut Driver, Timestamp) + Send>;

pub(super) enum Input {
    Calls(Vec<Call>),
    /// The log is on disk up to here.
    Written(Position),
    /// The coordinator is stopping, or a write has failed.
    Stop,
}

/// Clones reach the same state.
#[derive(Clone)]
pub(crate) struct StateHandle {
    calls: UnboundedSender<Call>,
    places: Arc<Semaphore>,
    pub(crate) contacts: Contacts,
    pub(crate) placer: Placer,
}

fn shutting_down<E>(_: E) -> Status {
    Status::unavailable("shutting down")
}

/// Passes calls to the state's thread in batches, since waking it costs more than a report does.
/// This task's turn comes after those of the connections that were ready with the first.
async fn hand_over(mut queued: UnboundedReceiver<Call>, inputs: mpsc::Sender<Input>) {
    while let Some(first) = queued.recv().await {
        let others = iter::from_fn(|| queued.try_recv().ok());
        let batch = iter::once(first).chain(others).take(CALLS_PER_TICK);
        if inputs.send(Input::Calls(batch.collect())).is_err() {
            return;
        }
    }
}

impl StateHandle {
    pub(super) fn new(inputs: mpsc::Sender<Input>) -> Self {
        let (calls, queued) = unbounded_channel();
        tokio::spawn(hand_over(queued, inputs));
        Self {
            calls,
            places: Arc::new(Semaphore::new(QUEUED_CALLS)),
            contacts: Contacts::default(),
            placer: Placer::new(runtime::Handle::current()),
        }
    }

    /// Queues a call, whatever else is queued. It is for calls whose number is bounded otherwise.
    pub(crate) fn post(&self, call: impl FnOnce(&mut Driver, Timestamp) + Send + 'static) {
        // With the state's thread gone, there is nothing left to change.
        let _ = self.calls.send(Box::new(call));
    }

    /// Queues a call once there is room, and does not wait for it to be made.
    pub(crate) async fn send(&self, call: impl FnOnce(&mut Driver, Timestamp) + Send + 'static) {
        let place = self.places.clone().acquire_owned().await;
        self.post(move |driver, now| {
            call(driver, now);
            drop(place);
        });
    }

    /// Makes a call on the state's thread, and returns its result.
    pub(crate) async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Driver, Timestamp) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R, Status> {
        let (sender, result) = oneshot::channel();
        self.send(move |driver, now| {
            // The caller may have given up meanwhile.
            let _ = sender.send(call(driver, now));
        })
        .await;
        result.await.map_err(shutting_down)?.map_err(refused)
    }

    /// Like [`Self::call`], but a success is returned only once every change so far is on disk.
    /// Daemons hear of the changes meanwhile.
    pub(crate) async fn commit<R: Send + 'static>(
        &self,
        change: impl FnOnce(&mut CoordinatorState, Timestamp) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R, Status> {
        let (sender, result) = oneshot::channel();
        self.send(move |driver, now| {
            let result = change(&mut driver.state, now);
            let needed = if result.is_ok() {
                driver.state.log_end()
            } else {
                Position::default()
            };
            driver.waiters.once_written(needed, move || {
                // The caller may have given up meanwhile.
                let _ = sender.send(result);
            });
        })
        .await;
        result.await.map_err(shutting_down)?.map_err(refused)
    }
}
