//! Drives the coordinator's state machine with a real clock, and carries out its effects.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use convoy_control::{Cluster, CoflowId, Hello, Record, Refusal, Session, Summary};
use convoy_proto::convert::refused;
use convoy_scheduler::{HostId, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    metrics::Metrics,
    store::{Store, StoreError},
};

/// Time since the Unix epoch that never steps, so that setting the system's clock changes no CCT.
pub(crate) struct Clock {
    start: Instant,
    epoch: Duration,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self {
            start: Instant::now(),
            epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.epoch + self.start.elapsed())
    }

    fn instant(&self, time: Timestamp) -> Instant {
        self.start + (time - Timestamp(self.epoch))
    }
}

pub(crate) struct Engine {
    state: Mutex<State>,
    pub(crate) store: Arc<Store>,
    pub(crate) metrics: Metrics,
    clock: Clock,
    /// Rung when the loop has something to do before it planned to wake.
    alarm: Notify,
    /// How many records are on disk.
    saved: watch::Sender<u64>,
}

struct State {
    cluster: Cluster,
    planned: Timestamp,
    /// Wakes the stream of schedules of each host's session.
    sessions: HashMap<HostId, Arc<Notify>>,
    watchers: HashMap<CoflowId, watch::Sender<Option<Summary>>>,
}

impl Engine {
    pub(crate) fn new(cluster: Cluster, store: Store, clock: Clock) -> Self {
        let state = State {
            cluster,
            planned: clock.now(),
            sessions: HashMap::new(),
            watchers: HashMap::new(),
        };
        Self {
            state: Mutex::new(state),
            store: Arc::new(store),
            metrics: Metrics::default(),
            clock,
            alarm: Notify::new(),
            saved: watch::Sender::new(0),
        }
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.clock.start.elapsed()
    }

    pub(crate) fn read<R>(&self, look: impl FnOnce(&Cluster) -> R) -> R {
        look(&self.state.lock().cluster)
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut Cluster, Timestamp) -> R) -> R {
        let mut state = self.state.lock();
        let outcome = change(&mut state.cluster, self.clock.now());
        if state.cluster.has_effects() || state.cluster.due() < state.planned {
            self.alarm.notify_one();
        }
        outcome
    }

    /// Makes a change and waits until it is on disk. Daemons hear of it meanwhile.
    pub(crate) async fn commit<R>(
        &self,
        change: impl FnOnce(&mut Cluster, Timestamp) -> Result<R, Refusal>,
    ) -> Result<R, Status> {
        let (outcome, needed) =
            self.update(|cluster, now| (change(cluster, now), cluster.recorded()));
        let outcome = outcome.map_err(refused)?;
        let mut saved = self.saved.subscribe();
        saved
            .wait_for(|&saved| saved >= needed)
            .await
            .map_err(|_| Status::unavailable("shutting down"))?;
        Ok(outcome)
    }

    /// Admits a daemon. The second value is rung when it has a schedule to hear, or has been replaced.
    pub(crate) fn join(&self, hello: Hello) -> Result<(Session, Arc<Notify>), Refusal> {
        let session = self.update(|cluster, now| cluster.join(hello, now))?;
        let bell = Arc::new(Notify::new());
        bell.notify_one();
        if let Some(replaced) = self
            .state
            .lock()
            .sessions
            .insert(session.host, bell.clone())
        {
            replaced.notify_one();
        }
        Ok((session, bell))
    }

    /// A channel that holds the coflow's result once there is one.
    pub(crate) fn result(&self, id: CoflowId) -> Result<watch::Receiver<Option<Summary>>, Refusal> {
        let mut state = self.state.lock();
        if !state.cluster.is_running(id) {
            return Ok(watch::channel(Some(state.cluster.summary(id)?)).1);
        }
        Ok(state.watchers.entry(id).or_default().subscribe())
    }

    pub(crate) async fn run(&self, stop: CancellationToken) -> Result<(), StoreError> {
        let (records, queue) = mpsc::unbounded_channel();
        let sync = async move {
            while !stop.is_cancelled() {
                let due = self.turn(&records);
                if due <= Instant::now() {
                    tokio::task::yield_now().await;
                    continue;
                }
                tokio::select! {
                    () = self.alarm.notified() => {}
                    () = tokio::time::sleep_until(due.into()) => {}
                    () = stop.cancelled() => {}
                }
            }
            self.turn(&records);
            Ok(())
        };
        tokio::try_join!(sync, self.save(queue)).map(drop)
    }

    fn turn(&self, records: &mpsc::UnboundedSender<Record>) -> Instant {
        let mut state = self.state.lock();
        let now = self.clock.now();
        if state.cluster.tick(now) {
            let cost = self.clock.now() - now;
            state.cluster.round_took(cost);
            self.metrics.round_took(cost);
        }
        let effects = state.cluster.take_effects();
        for host in effects.hosts {
            if let Some(bell) = state.sessions.get(&host) {
                bell.notify_one();
            }
        }
        for record in effects.records {
            // The writer stops only on an error, which ends the loop too.
            let _ = records.send(record);
        }
        state.planned = state.cluster.due();
        self.clock.instant(state.planned)
    }

    /// Writes all that has gathered during the last write in one transaction, off the loop's thread.
    async fn save(&self, mut queue: mpsc::UnboundedReceiver<Record>) -> Result<(), StoreError> {
        let mut count = 0;
        loop {
            let mut batch = Vec::new();
            if queue.recv_many(&mut batch, usize::MAX).await == 0 {
                return Ok(());
            }
            count += batch.len() as u64;
            // Schedules go out first: on a busy machine the writer could take the core that they need.
            tokio::task::yield_now().await;
            self.store
                .clone()
                .run(move |store| store.write(batch))
                .await?;
            for result in self.update(|cluster, _| cluster.saved(count)) {
                self.metrics.ended(&result);
                tracing::debug!(coflow = result.id.0, status = %result.status, cct = ?result.cct, "coflow ended");
                if result.status == convoy_control::Status::Failed {
                    tracing::warn!(coflow = result.id.0, "coflow failed: {}", result.reason);
                }
                if let Some(watchers) = self.state.lock().watchers.remove(&result.id) {
                    watchers.send_replace(Some(result));
                }
            }
            self.saved.send_replace(count);
        }
    }
}
