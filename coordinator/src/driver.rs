//! The thread that owns the coordinator's state: it feeds it inputs, and carries out its effects.

mod arrivals;
mod batching;
mod daemons;
mod handle;
mod placer;
mod waiters;
mod writer;

use std::{
    io,
    sync::{Arc, mpsc},
    time::Duration,
};

use convoy_control::{
    CoflowView, Status,
    coordinator::{CoordinatorState, Effect, Origin},
    log::Position,
};
use convoy_scheduler::Timestamp;
use tokio::sync::oneshot;

pub(crate) use self::{batching::Urgency, handle::StateHandle, placer::Placer};
use self::{
    daemons::Daemons,
    handle::{Call, Input},
    waiters::Waiters,
    writer::Writer,
};
use crate::{Error, StoreError, clock::Clock, contact::Contacts, metrics::Metrics, store::Store};

/// Once so many calls have been made the state is ticked, so that a flood delays no round.
const CALLS_PER_TICK: usize = 1024;

/// Likewise once calls have taken this long, so that many large reads delay a round by only one.
const TIME_PER_TICK: Duration = Duration::from_millis(1);

/// What an input may use, on the state's thread.
pub(crate) struct Driver {
    pub(crate) state: CoordinatorState,
    pub(crate) daemons: Daemons,
    pub(crate) waiters: Waiters,
    pub(crate) metrics: Metrics,
    handle: StateHandle,
    writer: Writer,
    clock: Clock,
    /// How long calls have taken since the last tick.
    busy_for: Duration,
}

/// The state's thread, which stops when this is dropped.
pub(crate) struct DriverThread {
    inputs: mpsc::Sender<Input>,
    outcome: oneshot::Receiver<Result<(), StoreError>>,
}

pub(crate) fn start(
    state: CoordinatorState,
    store: Arc<dyn Store>,
    clock: Clock,
    contacts: Contacts,
) -> io::Result<(StateHandle, DriverThread)> {
    let (inputs, queue) = mpsc::channel();
    let handle = StateHandle::new(inputs.clone(), contacts);
    let driver = Driver {
        state,
        daemons: Daemons::default(),
        waiters: Waiters::default(),
        metrics: Metrics::default(),
        handle: handle.clone(),
        writer: Writer::start(store, inputs.clone())?,
        clock,
        busy_for: Duration::ZERO,
    };
    let (finished, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .name("state".into())
        .spawn(move || {
            // Nobody waits for the outcome of a coordinator that was dropped.
            let _ = finished.send(driver.run(&queue));
        })?;
    Ok((handle, DriverThread { inputs, outcome }))
}

impl DriverThread {
    pub(crate) fn stop(&self) {
        // This fails only if the thread has already stopped.
        let _ = self.inputs.send(Input::Stop);
    }

    /// Waits until the thread has stopped and its writes are done, or one has failed.
    pub(crate) async fn finished(&mut self) -> Result<(), Error> {
        let outcome = (&mut self.outcome).await;
        let outcome = outcome.map_err(|_| io::Error::other("the state's thread has panicked"))?;
        Ok(outcome?)
    }
}

impl Drop for DriverThread {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Driver {
    fn run(mut self, queue: &mpsc::Receiver<Input>) -> Result<(), StoreError> {
        loop {
            let first = queue.recv_timeout(self.state.due() - self.clock.now()).ok();
            self.note_contacts();
            let mut calls_made = 0;
            for input in first.into_iter().chain(queue.try_iter()) {
                match input {
                    Input::Calls(calls) => {
                        calls_made += calls.len();
                        self.make_calls(calls);
                    }
                    Input::Written(position) => self.written(position, self.clock.now()),
                    Input::Stop => {
                        self.write_log();
                        return self.writer.finish();
                    }
                }
                if calls_made >= CALLS_PER_TICK {
                    break;
                }
            }
            self.advance();
        }
    }

    fn advance(&mut self) {
        self.tick();
        self.carry_out_effects();
        self.write_log();
        self.busy_for = Duration::ZERO;
    }

    fn make_calls(&mut self, calls: Vec<Call>) {
        for call in calls {
            let now = self.clock.now();
            call(self, now);
            self.busy_for += self.clock.now() - now;
            if self.busy_for >= TIME_PER_TICK {
                self.advance();
            }
        }
    }

    fn note_contacts(&mut self) {
        for origin in [Origin::Remote, Origin::Local] {
            if self.handle.contacts.take(origin) {
                self.state.note_contact(origin, self.clock.now());
            }
        }
    }

    fn written(&mut self, position: Position, now: Timestamp) {
        self.state.written(position, now);
        self.waiters.written(position);
    }

    fn tick(&mut self) {
        let began = self.clock.now();
        let ran_round = self.state.tick(began);
        if ran_round {
            let cost = self.clock.now() - began;
            self.state.cluster.round_took(cost);
            self.metrics.round_took(cost);
        }
    }

    fn carry_out_effects(&mut self) {
        // A schedule that leaves assignments behind asks for the next.
        loop {
            let effects = self.state.take_effects();
            if effects.is_empty() {
                return;
            }
            let now = self.clock.now();
            for effect in effects {
                self.carry_out(effect, now);
            }
        }
    }

    fn carry_out(&mut self, effect: Effect, now: Timestamp) {
        match effect {
            Effect::Schedule(host) => self.daemons.send_schedule(host, &mut self.state, now),
            Effect::Order(call, order) => self.daemons.send_order(call, order),
            Effect::Place(task) => self.handle.placer.place(task, self.handle.clone()),
            Effect::Admitted(request, answer) => self.waiters.admitted(request, answer),
            Effect::CoflowEnded(result) => self.coflow_ended(result),
            Effect::JobEnded(job) => self.waiters.job_ended(job),
            Effect::Info(job, message) => tracing::info!(job, "{message}"),
            Effect::Warning(job, message) => tracing::warn!(job, "{message}"),
        }
    }

    fn coflow_ended(&mut self, result: CoflowView) {
        let summary = &result.summary;
        let coflow = summary.id.0;
        tracing::debug!(coflow, status = %summary.status, cct = ?summary.cct, "coflow ended");
        if summary.status == Status::Failed {
            tracing::warn!(coflow, "coflow failed: {}", summary.reason);
        }
        self.metrics.ended(summary);
        self.daemons.arrivals.forget(summary.id);
        self.waiters.coflow_ended(result);
    }

    fn write_log(&mut self) {
        if let Some(transaction) = self.state.take_transaction() {
            self.writer.write(transaction);
        }
    }
}
