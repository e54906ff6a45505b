//! Jobs: placing them, having daemons run their workers, and keeping their results.

mod batch;
mod capacity;
mod entry;
mod generation;
mod hosts;
mod ledger;
mod placing;
mod service;
mod stream;
mod supervise;
mod view;

use std::{convert::Infallible, ops::Deref, sync::Arc, time::Duration};

use convoy_control::HostState;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tonic::Status;

use self::ledger::Ledger;
pub(crate) use self::ledger::{Row, Saved};
use crate::{StoreError, engine::Engine, loads::Loads};

/// How often hosts are checked on.
const PATROL: Duration = Duration::from_millis(250);
/// The most ended jobs that are kept, unless the coordinator's history is shorter.
const HISTORY: usize = 1000;

/// Clones share the jobs.
#[derive(Clone)]
pub(crate) struct Jobs(Arc<Shared>);

pub(crate) struct Shared {
    engine: Arc<Engine>,
    loads: Loads,
    ledger: Mutex<Ledger>,
    /// Held from reading the free capacity to reserving some of it.
    reserving: tokio::sync::Mutex<()>,
    /// Bounds the threads that place without reserving.
    advising: Arc<Semaphore>,
    unsaved: Notify,
    /// How many rows are on disk.
    saved: watch::Sender<u64>,
    /// Rung when a queued task may fit.
    room: Notify,
}

impl Deref for Jobs {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Jobs {
    pub(crate) fn open(engine: Arc<Engine>, loads: Loads) -> Result<Self, StoreError> {
        let history = engine.read(|cluster| cluster.config().history).min(HISTORY);
        let ledger = Ledger::restore(engine.store.jobs()?, history);
        Ok(Self(Arc::new(Shared {
            engine,
            loads,
            ledger: Mutex::new(ledger),
            reserving: tokio::sync::Mutex::new(()),
            advising: Arc::new(Semaphore::new(2)),
            unsaved: Notify::new(),
            saved: watch::Sender::new(0),
            room: Notify::new(),
        })))
    }

    /// Looks after the jobs until a write fails.
    pub(crate) async fn run(&self) -> StoreError {
        for id in self.update(|ledger| ledger.running_streams()) {
            tokio::spawn(stream::drive(self.clone(), id, None));
        }
        tokio::select! {
            error = self.save() => error,
            never = self.patrol() => match never {},
            never = batch::dispatch(self) => match never {},
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut Ledger) -> R) -> R {
        let mut ledger = self.ledger.lock();
        let outcome = change(&mut ledger);
        if !(ledger.rows.is_empty() && ledger.to_forget.is_empty()) {
            self.unsaved.notify_one();
        }
        if std::mem::take(&mut ledger.freed) {
            self.room.notify_one();
        }
        outcome
    }

    /// Waits until every change so far is on disk.
    async fn synced(&self) -> Result<(), Status> {
        let needed = self.update(|ledger| ledger.rows_taken + ledger.rows.len() as u64);
        let mut saved = self.saved.subscribe();
        saved
            .wait_for(|&saved| saved >= needed)
            .await
            .map(drop)
            .map_err(|_| Status::unavailable("shutting down"))
    }

    async fn save(&self) -> StoreError {
        loop {
            self.unsaved.notified().await;
            // Orders go out first, so that workers start while the disk syncs.
            tokio::task::yield_now().await;
            let (rows, to_forget, count) = self.update(|ledger| {
                ledger.rows_taken += ledger.rows.len() as u64;
                (
                    std::mem::take(&mut ledger.rows),
                    std::mem::take(&mut ledger.to_forget),
                    ledger.rows_taken,
                )
            });
            if !rows.is_empty()
                && let Err(error) = self
                    .engine
                    .store
                    .clone()
                    .run(move |store| store.write_jobs(rows))
                    .await
            {
                return error;
            }
            self.saved.send_replace(count);
            // Daemons keep exit statuses until now, so a crash before the write loses none.
            self.update(|ledger| ledger.forget(to_forget));
        }
    }

    async fn patrol(&self) -> Infallible {
        let timeout = self.engine.read(|cluster| cluster.config().host_timeout);
        loop {
            tokio::time::sleep(PATROL).await;
            self.update(|ledger| {
                let answers = |name: &str| {
                    matches!(self.host_state(name), HostState::Up | HostState::Draining)
                };
                ledger.patrol(answers, timeout);
            });
        }
    }

    fn host_state(&self, name: &str) -> HostState {
        self.engine.read(|cluster| cluster.host_state(name))
    }
}

/// Time since the Unix epoch.
fn now() -> Duration {
    std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
}
