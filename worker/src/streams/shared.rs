//! The exchange behind a lock, and the waking of the tasks and links that wait for it.

use std::{
    io,
    time::{Duration, Instant},
};

use convoy_placement::running::{Plan, Saved, Wiring, WordCountReport};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::exchange::{Batch, Exchange, Message, Wait};

pub(super) struct Shared {
    exchange: Mutex<Exchange>,
    /// One for each task.
    runnable: Vec<Condvar>,
    /// One for each peer.
    sendable: Vec<Notify>,
    started: Instant,
    saved: Mutex<Option<Saved>>,
    /// Why a task has failed.
    failure: Mutex<Option<io::Error>>,
    has_failed: Notify,
}

impl Shared {
    pub(super) fn new(plan: &Plan, wiring: &Wiring) -> Self {
        Self {
            exchange: Mutex::new(Exchange::new(plan, wiring)),
            runnable: wiring.tasks.iter().map(|_| Condvar::new()).collect(),
            sendable: plan.peers.iter().map(|_| Notify::new()).collect(),
            started: Instant::now(),
            saved: Mutex::default(),
            failure: Mutex::default(),
            has_failed: Notify::new(),
        }
    }

    /// Uses the exchange, then wakes whichever tasks and links that concerns.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Exchange) -> R) -> R {
        let mut exchange = self.exchange.lock();
        let outcome = change(&mut exchange);
        for task in exchange.take_runnable_tasks() {
            self.runnable[task].notify_one();
        }
        for peer in exchange.take_sendable_peers() {
            self.sendable[peer].notify_one();
        }
        outcome
    }

    /// Blocks until `task` has tuples to process. A source sleeps for at least `shortest_sleep`.
    pub(super) fn next_batch(&self, task: usize, shortest_sleep: Duration) -> Batch {
        let mut exchange = self.exchange.lock();
        loop {
            match exchange.begin(task, self.started.elapsed()) {
                Ok(batch) => return batch,
                Err(Wait::For(pause)) => {
                    self.runnable[task].wait_for(&mut exchange, pause.max(shortest_sleep));
                }
                Err(Wait::UntilWoken) => self.runnable[task].wait(&mut exchange),
            }
        }
    }

    /// Waits until there is something to send to `peer`, and takes all of it.
    pub(super) async fn next_messages(&self, peer: usize) -> Vec<Message> {
        self.sendable[peer].notified().await;
        self.exchange.lock().collect(peer)
    }

    pub(super) fn report(&self) -> WordCountReport {
        let report = self.exchange.lock().report(self.started.elapsed());
        let saved = self.saved.lock().clone();
        WordCountReport { report, saved }
    }

    pub(super) fn set_saved(&self, saved: Saved) {
        *self.saved.lock() = Some(saved);
    }

    pub(super) fn fail(&self, error: io::Error) {
        self.failure.lock().get_or_insert(error);
        self.has_failed.notify_one();
    }

    /// Waits for a task to fail.
    pub(super) async fn failure(&self) -> io::Error {
        loop {
            self.has_failed.notified().await;
            if let Some(error) = self.failure.lock().take() {
                return error;
            }
        }
    }
}
