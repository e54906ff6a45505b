//! A flow's source and its sink, as the tasks that serve them see them.

use std::sync::Arc;

use bytes::Bytes;
use convoy_control::{
    Failure, FailureCode, Outcome,
    copy::Notes,
    daemon::DaemonState,
    data::{Endpoint, Piece},
};
use convoy_scheduler as units;

use crate::state::{EndpointSignal, State};

/// About the most that a sink takes at once. It is still in the cache when it is written.
const BATCH: usize = 1 << 20;

/// What a source and a sink have in common. Clones stand for the same endpoint.
#[derive(Clone)]
pub(crate) struct Handle {
    state: Arc<State>,
    endpoint: Endpoint,
    signal: EndpointSignal,
}

impl Handle {
    pub(crate) fn new(state: &Arc<State>, (endpoint, signal): (Endpoint, EndpointSignal)) -> Self {
        Self {
            state: state.clone(),
            endpoint,
            signal,
        }
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    /// Waits for the endpoint to end. It ends well when its flow has arrived whole.
    pub(crate) async fn outcome(&self) -> Outcome {
        let mut signal = self.signal.clone();
        let ended = signal.wait_for(Option::is_some).await;
        let outcome = ended.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(over(self.endpoint)))
    }

    /// Never returns for an endpoint that ends well.
    pub(crate) async fn failure(&self) -> Failure {
        match self.outcome().await {
            Ok(()) => std::future::pending().await,
            Err(failure) => failure,
        }
    }

    /// Fails the flow, unless the endpoint has ended.
    pub(crate) fn fail(&self, failure: Failure) {
        let now = self.state.now();
        self.state
            .update(|machine| machine.fail(self.endpoint, failure, now));
    }

    /// Asks the state machine each time that the endpoint is woken, until it has an answer. An
    /// endpoint that ends first has been cut short, even if its flow has arrived by other means.
    async fn ask<T>(
        &mut self,
        question: fn(&mut DaemonState, Endpoint) -> Option<T>,
    ) -> Result<T, Failure> {
        loop {
            if let Some(outcome) = &*self.signal.borrow_and_update() {
                return Err(outcome.clone().err().unwrap_or_else(|| over(self.endpoint)));
            }
            if let Some(answer) = self
                .state
                .update(|machine| question(machine, self.endpoint))
            {
                return Ok(answer);
            }
            self.signal
                .changed()
                .await
                .map_err(|_| over(self.endpoint))?;
        }
    }
}

fn over(endpoint: Endpoint) -> Failure {
    Failure::new(
        FailureCode::StreamOver,
        format!("stream {} is over", endpoint.flow),
    )
}

/// Where a flow's bytes go in.
pub(crate) struct Source(pub(crate) Handle);

impl Source {
    /// Waits for room, and says how many bytes are worth supplying.
    pub(crate) async fn room(&mut self) -> Result<usize, Failure> {
        self.0.ask(DaemonState::room).await
    }

    /// The first bytes, even if there are none, tell the far end that a connection is live.
    pub(crate) fn supply(&self, bytes: Bytes) {
        self.0
            .state
            .update(|machine| machine.supply(self.0.endpoint, bytes));
    }

    /// Says that there are no more bytes.
    pub(crate) fn finish(&self) {
        self.0
            .state
            .update(|machine| machine.finish(self.0.endpoint));
    }

    /// Waits for more of the receiver's answer to a survey of files.
    pub(crate) async fn answer(&mut self) -> Result<Bytes, Failure> {
        self.0.ask(DaemonState::next_answer).await
    }

    /// Has the flow of files begin a new attempt, with a new source.
    pub(crate) fn retry(&self) {
        let now = self.0.state.now();
        self.0
            .state
            .update(|machine| machine.retry_source(self.0.endpoint, now));
    }

    /// Says how many bytes the files have, and how many of those the receiver holds.
    pub(crate) fn listed_files(&self, total: u64, held: u64) {
        let Handle {
            state, endpoint, ..
        } = &self.0;
        let now = state.now();
        state.update(|machine| {
            machine.listed_files(*endpoint, units::Bytes(total), units::Bytes(held), now)
        });
    }
}

/// Where a flow's bytes come out. The sender's window bounds what can wait there.
pub(crate) struct Sink(pub(crate) Handle);

impl Sink {
    pub(crate) async fn next(&mut self) -> Result<Piece, Failure> {
        self.0.ask(DaemonState::next_piece).await
    }

    /// The piece of data just taken, and those that are waiting behind it.
    pub(crate) fn with_more_data(&self, first: Bytes) -> Vec<Bytes> {
        let mut pieces = vec![first];
        self.0
            .state
            .update(|machine| machine.more_data(self.0.endpoint, BATCH, &mut pieces));
        pieces
    }

    /// Makes room for so many more bytes.
    pub(crate) fn consumed(&self, count: usize) {
        self.0
            .state
            .update(|machine| machine.consumed(self.0.endpoint, count));
    }

    /// Tells a sender of files what is already held.
    pub(crate) fn resume_files(&self, held: Bytes) {
        self.0
            .state
            .update(|machine| machine.resume_files(self.0.endpoint, held));
    }

    /// Answers a sender's survey of its files.
    pub(crate) fn answer(&self, bytes: Bytes) {
        self.0
            .state
            .update(|machine| machine.answer(self.0.endpoint, bytes));
    }

    /// Like [`Self::complete`], with what there is to tell of the files.
    pub(crate) fn complete_files(&self, length: u64, notes: Notes) {
        let length = units::Bytes(length);
        self.0
            .state
            .update(|machine| machine.complete_files(self.0.endpoint, length, notes));
    }

    /// Has a sender of files begin a new attempt.
    pub(crate) fn retry_files(&self) {
        self.0
            .state
            .update(|machine| machine.retry_files(self.0.endpoint));
    }

    /// Confirms the flow: all `length` bytes are where they belong.
    pub(crate) fn complete(&self, length: u64) {
        self.0
            .state
            .update(|machine| machine.complete(self.0.endpoint, units::Bytes(length)));
    }
}
