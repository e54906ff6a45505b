//! The exchange behind a lock, and the waking of the tasks and links that wait for it.

use std::time::{Duration, Instant};

use convoy_placement::running::{Plan, Report, Wiring};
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
}

impl Shared {
    pub(super) fn new(plan: &Plan, wiring: &Wiring) -> Self {
        Self {
            exchange: Mutex::new(Exchange::new(plan, wiring)),
            runnable: wiring.tasks.iter().map(|_| Condvar::new()).collect(),
            sendable: plan.peers.iter().map(|_| Notify::new()).collect(),
            started: Instant::now(),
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

    pub(super) fn report(&self) -> Report {
        self.exchange.lock().report(self.started.elapsed())
    }
}
