//! How other threads reach the state.

use std::sync::{Arc, mpsc};

use convoy_control::{Refusal, coordinator::CoordinatorState, log::Position};
use convoy_proto::convert::refused;
use convoy_scheduler::Timestamp;
use tokio::{
    runtime,
    sync::{
        Semaphore,
        mpsc::{UnboundedSender, unbounded_channel},
        oneshot,
    },
};
use tonic::Status;

use super::{
    Driver, Placer,
    batching::{Queued, Urgency, hand_over},
};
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
    calls: UnboundedSender<Queued>,
    places: Arc<Semaphore>,
    pub(crate) contacts: Contacts,
    pub(crate) placer: Placer,
}

fn shutting_down<E>(_: E) -> Status {
    Status::unavailable("shutting down")
}

impl StateHandle {
    pub(super) fn new(inputs: mpsc::Sender<Input>, contacts: Contacts) -> Self {
        let (calls, queued) = unbounded_channel();
        tokio::spawn(hand_over(queued, inputs));
        Self {
            calls,
            places: Arc::new(Semaphore::new(QUEUED_CALLS)),
            contacts,
            placer: Placer::new(runtime::Handle::current()),
        }
    }

    /// Queues a call, whatever else is queued. It is for calls whose number is bounded otherwise.
    pub(crate) fn post(&self, call: impl FnOnce(&mut Driver, Timestamp) + Send + 'static) {
        self.queue(Box::new(call), Urgency::Prompt);
    }

    fn queue(&self, call: Call, urgency: Urgency) {
        // With the state's thread gone, there is nothing left to change.
        let _ = self.calls.send((call, urgency));
    }

    /// Queues a call once there is room, and does not wait for it to be made.
    pub(crate) async fn send(
        &self,
        urgency: Urgency,
        call: impl FnOnce(&mut Driver, Timestamp) + Send + 'static,
    ) {
        let place = self.places.clone().acquire_owned().await;
        let call: Call = Box::new(move |driver, now| {
            call(driver, now);
            drop(place);
        });
        self.queue(call, urgency);
    }

    /// Makes a call on the state's thread, and returns its result.
    pub(crate) async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Driver, Timestamp) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R, Status> {
        self.call_with(Urgency::Prompt, call).await
    }

    pub(crate) async fn call_with<R: Send + 'static>(
        &self,
        urgency: Urgency,
        call: impl FnOnce(&mut Driver, Timestamp) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R, Status> {
        let (sender, result) = oneshot::channel();
        self.send(urgency, move |driver, now| {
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
        self.commit_on_driver(|driver, now| change(&mut driver.state, now))
            .await
    }

    pub(crate) async fn commit_on_driver<R: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Driver, Timestamp) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R, Status> {
        let (sender, result) = oneshot::channel();
        self.send(Urgency::Prompt, move |driver, now| {
            let result = change(driver, now);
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
