//! The ends of streams that wait for someone: a client to attach, or a request for its reply.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use crate::{
    Failure, FailureCode, FlowId, Token,
    data::{Endpoint, reasons},
    follower::ScheduleTime,
};

/// Which end of a stream a client takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Writer,
    Reader,
}

/// The answer to a client that asks for the end of a stream.
#[derive(Debug, Clone, PartialEq)]
pub enum Attachment {
    /// The stream's source for a writer, or its sink for a reader.
    Granted(Endpoint),
    Refused(Failure),
    /// The client may be here before the coordinator's word of the stream.
    Unknown,
}

#[derive(Default)]
pub(super) struct Awaited {
    ends: FxHashMap<(FlowId, Role), End>,
    deadlines: BTreeSet<(ScheduleTime, FlowId, Role)>,
}

struct End {
    endpoint: Endpoint,
    awaits: Party,
    state: State,
}

enum Party {
    /// A client that has this token.
    Client(Token),
    /// The assignment of the reply, after which the request goes to this target.
    Reply(Target),
}

/// Where a forwarded connection goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub address: Box<str>,
    /// It must be among the targets that this tenant is granted.
    pub tenant: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
enum State {
    Waiting {
        deadline: ScheduleTime,
        wait: Duration,
    },
    Taken,
    /// The flow ended before anyone came.
    Over,
}

impl Awaited {
    pub(super) fn await_client(
        &mut self,
        endpoint: Endpoint,
        role: Role,
        token: Token,
        since: ScheduleTime,
        wait: Duration,
    ) {
        self.insert(endpoint, role, Party::Client(token), since, wait);
    }

    pub(super) fn await_reply(
        &mut self,
        request: Endpoint,
        target: Target,
        since: ScheduleTime,
        wait: Duration,
    ) {
        self.insert(request, Role::Reader, Party::Reply(target), since, wait);
    }

    fn insert(
        &mut self,
        endpoint: Endpoint,
        role: Role,
        awaits: Party,
        since: ScheduleTime,
        wait: Duration,
    ) {
        let deadline = since + wait;
        let state = State::Waiting { deadline, wait };
        self.deadlines.insert((deadline, endpoint.flow, role));
        self.ends.insert(
            (endpoint.flow, role),
            End {
                endpoint,
                awaits,
                state,
            },
        );
    }

    pub(super) fn attach(&mut self, flow: FlowId, token: Token, role: Role) -> Attachment {
        let refuse = |code, reason| Attachment::Refused(Failure::new(code, reason));
        let Some(&End {
            endpoint,
            awaits: Party::Client(expected),
            state,
        }) = self.ends.get(&(flow, role))
        else {
            return Attachment::Unknown;
        };
        match state {
            _ if token != expected => refuse(FailureCode::Other, "the token is wrong".to_owned()),
            State::Taken => refuse(
                FailureCode::StreamTaken,
                format!("stream {flow} {}", reasons::TAKEN),
            ),
            State::Over => refuse(FailureCode::StreamOver, format!("stream {flow} is over")),
            State::Waiting { .. } => {
                self.stop_waiting(flow, role, State::Taken);
                Attachment::Granted(endpoint)
            }
        }
    }

    /// The sink and the target of the request that `reply` answers, if that is still waiting.
    pub(super) fn take_request(&mut self, reply: FlowId) -> Option<(Endpoint, Target)> {
        let request = reply.coflow().flow(reply.index().checked_sub(1)?);
        let End {
            endpoint,
            awaits: Party::Reply(target),
            state: State::Waiting { .. },
        } = self.ends.get(&(request, Role::Reader))?
        else {
            return None;
        };
        let found = (*endpoint, target.clone());
        self.stop_waiting(request, Role::Reader, State::Taken);
        Some(found)
    }

    pub(super) fn stop(&mut self, flow: FlowId) {
        self.stop_waiting(flow, Role::Writer, State::Over);
        self.stop_waiting(flow, Role::Reader, State::Over);
    }

    /// Drops a flow that has been stopped.
    pub(super) fn forget(&mut self, flow: FlowId) {
        self.ends.remove(&(flow, Role::Writer));
        self.ends.remove(&(flow, Role::Reader));
    }

    fn stop_waiting(&mut self, flow: FlowId, role: Role, next: State) {
        if let Some(end) = self.ends.get_mut(&(flow, role))
            && let State::Waiting { deadline, .. } = end.state
        {
            self.deadlines.remove(&(deadline, flow, role));
            end.state = next;
        }
    }

    pub(super) fn first_deadline(&self) -> Option<ScheduleTime> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    /// The next flow for which nobody has come in time.
    pub(super) fn pop_overdue(&mut self, now: ScheduleTime) -> Option<(FlowId, Failure)> {
        let &(_, flow, role) = self
            .deadlines
            .first()
            .filter(|&&(deadline, ..)| deadline <= now)?;
        let End {
            awaits,
            state: State::Waiting { wait, .. },
            ..
        } = self.ends.get(&(flow, role))?
        else {
            return None;
        };
        let failure = match awaits {
            Party::Client(_) => Failure::new(
                FailureCode::ClientGone,
                format!("no {role} came within {wait:?}"),
            ),
            Party::Reply(_) => Failure::new(FailureCode::StreamOver, "its reply is over"),
        };
        self.stop_waiting(flow, role, State::Over);
        Some((flow, failure))
    }
}
