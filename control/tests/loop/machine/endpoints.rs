//! Sources and sinks of streams: what attached clients and forwarding targets do.

use std::{cell::RefCell, rc::Rc, time::Duration};

use bytes::Bytes;
use convoy_control::{
    Failure, FailureCode, FlowId, Outcome, Token,
    daemon::{Attachment, DaemonState, Role},
    data::{Endpoint, Piece},
};
use convoy_scheduler::{self as units, Timestamp};
use futures_util::future::Either;

use super::Machine;
use crate::{
    sim::{Signal, Sim, ms, race},
    truth::content,
};

const ASSIGNMENT_WAIT: Duration = ms(2500);

#[derive(Default)]
pub(super) struct EndSignal {
    woken: Signal,
    outcome: RefCell<Option<Outcome>>,
}

impl EndSignal {
    pub(super) fn wake(&self) {
        self.woken.set();
    }

    pub(super) fn end(&self, outcome: Outcome) {
        self.outcome.replace(Some(outcome));
        self.wake();
    }
}

/// A source or a sink, as its task sees it.
#[derive(Clone)]
pub(crate) struct End {
    pub(crate) machine: Rc<Machine>,
    pub(super) endpoint: Endpoint,
    signal: Rc<EndSignal>,
}

impl Machine {
    pub(super) fn listen(self: &Rc<Self>, endpoint: Endpoint) -> End {
        let signal = Rc::new(EndSignal::default());
        self.endpoints.borrow_mut().insert(endpoint, signal.clone());
        End {
            machine: self.clone(),
            endpoint,
            signal,
        }
    }

    pub(crate) async fn attach(
        self: &Rc<Self>,
        flow: FlowId,
        token: Token,
        role: Role,
    ) -> Result<End, Failure> {
        let deadline = self.env.sim.now() + ASSIGNMENT_WAIT;
        loop {
            match self.update(|state, _| state.attach(flow, token, role)) {
                Attachment::Granted(endpoint) => return Ok(self.listen(endpoint)),
                Attachment::Refused(failure) => return Err(failure),
                Attachment::Unknown => {}
            }
            if self
                .env
                .sim
                .before(Some(deadline), self.next_assignment())
                .await
                .is_none()
            {
                return Err(Failure::new(
                    FailureCode::StreamOver,
                    "it is not on this host",
                ));
            }
        }
    }
}

impl End {
    pub(super) fn sim(&self) -> &Sim {
        &self.machine.env.sim
    }

    pub(super) fn update<R>(
        &self,
        input: impl FnOnce(&mut DaemonState, Endpoint, Timestamp) -> R,
    ) -> R {
        self.machine
            .update(|state, now| input(state, self.endpoint, now))
    }

    /// Asks the state machine each time that the endpoint is woken, until it has an answer.
    pub(super) async fn ask<T>(
        &self,
        question: fn(&mut DaemonState, Endpoint) -> Option<T>,
    ) -> Result<T, Failure> {
        loop {
            if let Some(outcome) = self.signal.outcome.borrow().clone() {
                return Err(outcome
                    .err()
                    .unwrap_or(Failure::new(FailureCode::StreamOver, "it is over")));
            }
            if let Some(answer) = self.update(|state, endpoint, _| question(state, endpoint)) {
                return Ok(answer);
            }
            self.signal.woken.wait().await;
        }
    }

    pub(super) async fn next_piece(&self) -> Result<Piece, Failure> {
        self.ask(DaemonState::next_piece).await
    }

    pub(crate) fn supply(&self, piece: Bytes) {
        self.update(|state, source, _| state.supply(source, piece));
    }

    /// Supplies all of `bytes`, in pieces and with pauses, and ends the flow.
    pub(crate) async fn supply_all(&self, mut bytes: Bytes) -> Outcome {
        self.supply(Bytes::new());
        while !bytes.is_empty() {
            let room = self.ask(DaemonState::room).await?;
            let most = room.max(self.sim().pick(1..100_000) as usize);
            self.supply(bytes.split_to(bytes.len().min(most)));
            self.hesitate().await;
        }
        self.update(|state, source, _| state.finish(source));
        Ok(())
    }

    /// Takes a whole stream, which must be the `expected` bytes, and confirms it.
    pub(crate) async fn take_all(&self, expected: &[u8]) -> Outcome {
        let mut rest = expected;
        while let Piece::Data(bytes) = self.next_piece().await? {
            rest = rest
                .strip_prefix(&bytes[..])
                .expect("a stream has the wrong bytes");
            self.hesitate().await;
            self.update(|state, sink, _| state.consumed(sink, bytes.len()));
        }
        assert!(rest.is_empty(), "a stream ended {} bytes early", rest.len());
        self.update(|state, sink, _| state.complete(sink, units::Bytes(expected.len() as u64)));
        Ok(())
    }

    pub(crate) async fn outcome(&self) -> Outcome {
        loop {
            if let Some(outcome) = self.signal.outcome.borrow().clone() {
                return outcome;
            }
            self.signal.woken.wait().await;
        }
    }

    /// Fails the flow, as the daemon does when its client dies.
    pub(crate) fn abandon(&self) {
        self.fail(Failure::new(
            FailureCode::ClientGone,
            "its client went away",
        ));
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.update(|state, endpoint, now| state.fail(endpoint, failure, now));
    }

    /// Programs and disks are slow now and then, except in a calm world.
    pub(super) async fn hesitate(&self) {
        if self.sim().chance(self.machine.env.hesitation.get()) {
            self.sim().pause(0..60).await;
        }
    }
}

/// A forwarding target. Its name is the length of the request, and it answers with the content
/// that is one byte longer.
pub(super) async fn echo(request: End, reply: End, target: Box<str>) {
    let length: u64 = target.parse().unwrap();
    let outcome = match race(request.take_all(&content(length)), reply.outcome()).await {
        Either::Left(Ok(())) => {
            let env = &request.machine.env;
            env.truth.borrow_mut().requests.insert(length);
            reply.supply_all(content(length + 1)).await
        }
        Either::Left(failed) | Either::Right(failed) => failed,
    };
    if let Err(failure) = outcome {
        request.fail(failure.clone());
        reply.fail(failure);
    }
}
