//! Everything that a daemon decides about flows: following schedules, enforcing them, and both
//! sides of the data protocol.
//!
//! A driver calls [`DaemonState`] for each thing that happens. After each call it carries out
//! [`DaemonState::take_effects`], and sees to it that [`DaemonState::tick`] is called when
//! [`DaemonState::due`] says.

mod awaited;

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use convoy_scheduler::{self as units, Timestamp};

use self::awaited::Awaited;
pub use self::awaited::{Attachment, Role, Target};
use crate::{
    Assignment, CoflowId, Failure, FailureCode, FlowId, Hello, OutOfStep, Outcome, Payload, Token,
    buckets::Buckets,
    copy::{self, Notes},
    data::{
        Break, Effect, Effects, Endpoint, Frame, Inbound, Outbound, Piece, Receiver, SendContext,
        Sender, Transmitted, Violation,
    },
    follower::{Command, Follower},
    shaper::{Reading, Shaper},
    sync::{Join, Report, Schedule},
};

/// How long a forwarded connection waits for the client that made it. That client attaches at once
/// unless it has died, and its coflow must then end within the ten seconds of a lease.
const CONNECTION_WAIT: Duration = Duration::from_secs(9);
/// How long a stream waits for its writer, which may be a worker that has yet to start.
const WRITER_WAIT: Duration = Duration::from_secs(30);
/// How long a stream waits for its reader, whom a person may have to start.
const READER_WAIT: Duration = Duration::from_mins(10);

/// The roles that one schedule tells of.
type Roles = BTreeMap<FlowId, copy::Role>;

pub struct DaemonState {
    follower: Follower<Buckets>,
    sender: Sender,
    receiver: Receiver,
    awaited: Awaited,
    effects: Effects,
}

/// The control loop.
impl DaemonState {
    pub fn new(name: &str) -> Self {
        Self {
            follower: Follower::new(name, Buckets::default()),
            sender: Sender::new(name.into()),
            receiver: Receiver::default(),
            awaited: Awaited::default(),
            effects: Effects::default(),
        }
    }

    /// Lets flows to one host spread over so many connections, which as many threads can serve.
    pub fn set_lanes(&mut self, lanes: usize) {
        self.sender.lanes = lanes;
    }

    /// It counts from the next session on.
    pub fn set_rack(&mut self, rack: Option<String>) {
        self.follower.rack = rack;
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        for flow in self.follower.enforcer_mut().take_new_rates() {
            self.sender.rate_changed(flow, &mut self.effects);
        }
        self.effects.take()
    }

    /// Does whatever has come due, and returns a report if one should be sent.
    pub fn tick(&mut self, now: Timestamp) -> Option<Report> {
        self.with_sender(now, Sender::tick);
        while let Some((flow, failure)) = self.awaited.pop_overdue(self.follower.clock().read(now))
        {
            self.give_up(flow, failure, now);
        }
        self.follower.tick(now)
    }

    /// When [`Self::tick`] should next be called, unless something happens first.
    pub fn due(&self) -> Option<Timestamp> {
        let awaited = self
            .awaited
            .first_deadline()
            .and_then(|deadline| self.follower.clock().when(deadline));
        [self.follower.due(), self.sender.due(), awaited]
            .into_iter()
            .flatten()
            .min()
    }

    /// The message that opens a session.
    pub fn join(&self, hello: Hello) -> Join {
        self.follower.join(hello)
    }

    /// Ends the session.
    pub fn disconnect(&mut self) {
        self.follower.disconnect();
    }

    /// The least pause before a try to reconnect, which may be the first since a session ended. It
    /// is zero unless the host is one of a crowd.
    #[doc(hidden)]
    pub fn least_pause(&self, is_first: bool) -> Duration {
        self.follower.least_pause(is_first)
    }

    pub fn apply(&mut self, mut schedule: Schedule, now: Timestamp) -> Result<(), OutOfStep> {
        let roles: Roles = schedule.roles.drain(..).collect();
        self.sender.patience = schedule.patience;
        let has_assignments = !schedule.assignments.is_empty();
        for command in self.follower.apply(schedule, now)? {
            self.execute(command, &roles, now);
        }
        if has_assignments {
            self.effects.push(Effect::Assigned);
        }
        Ok(())
    }

    /// Tells the coordinator to send no new flows this way.
    pub fn shut_down(&mut self) {
        self.follower.shut_down();
    }

    /// Whether the daemon could stop and lose no flow.
    pub fn is_idle(&self, now: Timestamp) -> bool {
        self.follower.is_idle(now)
    }

    /// Whether a schedule is in force. If not, the link is shared evenly.
    pub fn is_scheduled(&self, now: Timestamp) -> bool {
        self.follower.clock().is_running(now)
    }

    /// The rate that a flow is held to.
    pub fn rate(&self, flow: FlowId) -> units::Rate {
        self.follower.enforcer().rate(flow)
    }

    fn execute(&mut self, command: Command, roles: &Roles, now: Timestamp) {
        let role_in = |assignment: &Assignment| roles.get(&assignment.flow).cloned();
        match command {
            Command::Receive(assignment) => {
                self.begin_receiving(role_in(&assignment), assignment, now)
            }
            Command::Redirect(assignment) => self.receiver.redirect(assignment),
            Command::Send(assignment) => self.begin_sending(role_in(&assignment), assignment, now),
            Command::Resend(assignment) => self.with_sender(now, |sender, context| {
                sender.resend(role_in(&assignment), assignment, context)
            }),
            Command::Stop(flow, outcome) => self.stop(flow, &outcome, now),
            Command::Forget(flow, outcome) => {
                self.stop(flow, &outcome, now);
                self.receiver.forget(flow, &mut self.effects);
                self.awaited.forget(flow);
            }
        }
    }

    fn begin_receiving(
        &mut self,
        role: Option<copy::Role>,
        assignment: Assignment,
        now: Timestamp,
    ) {
        let Some(sink) = self.receiver.expect(&assignment, &mut self.effects) else {
            return;
        };
        let token = assignment.token;
        let since = self.follower.clock().read(now);
        match assignment.payload {
            Payload::Files {
                from,
                to: path,
                into_directory,
            } => {
                self.effects.push(Effect::WriteFiles {
                    sink,
                    token,
                    path,
                    into_directory,
                    role: role.unwrap_or_default(),
                    own_source: (assignment.source == assignment.destination).then_some(from),
                });
            }
            Payload::Request { target: address } => {
                let tenant = role.and_then(|role| role.tenant);
                let target = Target { address, tenant };
                self.awaited
                    .await_reply(sink, target, since, CONNECTION_WAIT)
            }
            Payload::Reply => {
                self.awaited
                    .await_client(sink, Role::Reader, token, since, CONNECTION_WAIT)
            }
            Payload::Stream => {
                self.awaited
                    .await_client(sink, Role::Reader, token, since, READER_WAIT)
            }
            Payload::Generated(_) => {}
        }
    }

    fn begin_sending(&mut self, role: Option<copy::Role>, assignment: Assignment, now: Timestamp) {
        let token = assignment.token;
        let wait = match assignment.payload {
            Payload::Request { .. } => CONNECTION_WAIT,
            _ => WRITER_WAIT,
        };
        let is_reply = assignment.payload == Payload::Reply;
        let Some(source) = self.with_sender(now, |sender, context| {
            sender.send(role, assignment, context)
        }) else {
            return;
        };
        if !is_reply {
            let since = self.follower.clock().read(now);
            self.awaited
                .await_client(source, Role::Writer, token, since, wait);
        } else if let Some((request, target)) = self.awaited.take_request(source.flow) {
            self.effects.push(Effect::Forward {
                request,
                reply: source,
                target,
            });
        } else {
            self.give_up(
                source.flow,
                Failure::new(FailureCode::StreamOver, "its request is over"),
                now,
            );
        }
    }

    fn stop(&mut self, flow: FlowId, outcome: &Outcome, now: Timestamp) {
        self.with_sender(now, |sender, context| sender.stop(flow, outcome, context));
        self.receiver.stop(flow, outcome, &mut self.effects);
        self.awaited.stop(flow);
    }

    /// Fails a flow here, and tells the coordinator why.
    fn give_up(&mut self, flow: FlowId, failure: Failure, now: Timestamp) {
        self.stop(flow, &Err(failure.clone()), now);
        self.follower.failed(flow, failure.clone(), now);
        self.effects.push(Effect::GaveUp(flow, failure));
    }

    fn with_sender<R>(
        &mut self,
        now: Timestamp,
        change: impl FnOnce(&mut Sender, &mut SendContext) -> R,
    ) -> R {
        let mut failures = Vec::new();
        let mut context = SendContext {
            follower: &mut self.follower,
            effects: &mut self.effects,
            failures: &mut failures,
            now,
        };
        let result = change(&mut self.sender, &mut context);
        for (flow, failure) in failures {
            self.give_up(flow, failure, now);
        }
        result
    }
}

/// Programs' own sockets.
impl DaemonState {
    /// Says where programs reach this host.
    pub fn set_addresses(&mut self, addresses: Vec<IpAddr>) {
        self.follower.set_addresses(addresses);
    }

    /// Makes this a daemon that shapes `interface`, from its next session on.
    pub fn shape(&mut self, interface: &str) {
        self.follower.shaper = Some(Shaper::new(interface));
    }

    /// After any call, it may have changes for the kernel.
    pub fn shaper(&mut self) -> Option<&mut Shaper> {
        self.follower.shaper.as_mut()
    }

    /// Takes in what the kernel has counted.
    pub fn read_kernel(&mut self, reading: Reading, now: Timestamp) {
        self.follower.read_kernel(reading, now);
    }
}

/// Connections to other daemons.
impl DaemonState {
    /// Adds a connection's next frames, with at most `most_paced` bytes of paced data. It is called
    /// once the connection is made, and again whenever it is due and the last frames are written.
    pub fn transmit(
        &mut self,
        connection: Outbound,
        most_paced: usize,
        frames: &mut Vec<Frame>,
        now: Timestamp,
    ) -> Transmitted {
        self.with_sender(now, |sender, context| {
            sender.transmit(connection, most_paced, frames, context)
        })
    }

    pub fn receive_reply(&mut self, connection: Outbound, frame: Frame, now: Timestamp) {
        self.with_sender(now, |sender, context| {
            sender.receive_reply(connection, frame, context)
        });
    }

    /// Notes that a connection could not be made, or has broken.
    pub fn broke(&mut self, connection: Outbound, cause: &Break, now: Timestamp) {
        self.with_sender(now, |sender, context| {
            sender.broke(connection, cause, context)
        });
    }
}

/// Connections from other daemons.
impl DaemonState {
    /// Takes on a connection whose Hello has been checked. It has a first reply at once.
    pub fn accept(&mut self, peer: &str) -> Inbound {
        self.receiver.accept(peer.into())
    }

    /// Until when a connection should hold back a [`Frame::Open`] that has outrun its assignment.
    /// It asks again on [`Effect::Assigned`].
    pub fn hold_until(
        &mut self,
        connection: Inbound,
        flow: FlowId,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.receiver.hold_until(connection, flow, now)
    }

    pub fn receive(&mut self, connection: Inbound, frame: Frame) -> Result<(), Violation> {
        if let Some((flow, length)) = self
            .receiver
            .receive(connection, frame, &mut self.effects)?
        {
            self.arrived(flow, length);
        }
        Ok(())
    }

    pub fn take_replies(&mut self, connection: Inbound) -> Vec<Frame> {
        self.receiver.take_replies(connection)
    }

    pub fn closed(&mut self, connection: Inbound) {
        self.receiver.closed(connection);
    }

    /// Whether a connection has opened a flow that the coordinator assigned, with its token.
    pub fn is_trusted(&self, connection: Inbound) -> bool {
        self.receiver.is_trusted(connection)
    }

    /// Whether a flow has been assigned to arrive here, and its coflow is not over.
    pub fn expects(&self, flow: FlowId) -> bool {
        self.receiver.expects(flow)
    }

    /// Whether a flow's bytes are kept for a sink, and not dropped on arrival.
    pub fn keeps_bytes(&self, flow: FlowId) -> bool {
        self.receiver.keeps_bytes(flow)
    }

    fn arrived(&mut self, flow: FlowId, length: units::Bytes) {
        self.receiver.stop(flow, &Ok(()), &mut self.effects);
        self.follower.received(flow, length);
    }
}

/// Sources and sinks. A call for an endpoint that has ended does nothing.
impl DaemonState {
    /// Gives a client the end of a stream that it asks for.
    pub fn attach(&mut self, flow: FlowId, token: Token, role: Role) -> Attachment {
        self.awaited.attach(flow, token, role)
    }

    /// How many bytes a source should supply next, or nothing if it must wait to be woken.
    pub fn room(&mut self, source: Endpoint) -> Option<usize> {
        self.sender.room(source)
    }

    /// Takes a source's next bytes. The first, even if empty, show that a connection is live.
    pub fn supply(&mut self, source: Endpoint, bytes: Bytes) {
        self.sender.supply(source, Some(bytes), &mut self.effects);
    }

    /// Notes that a source has no more bytes.
    pub fn finish(&mut self, source: Endpoint) {
        self.sender.supply(source, None, &mut self.effects);
    }

    /// Notes how many bytes a source's files have, and how many of those the receiver holds.
    pub fn listed_files(
        &mut self,
        source: Endpoint,
        total: units::Bytes,
        held: units::Bytes,
        now: Timestamp,
    ) {
        if self.sender.has_source(source) {
            self.follower.resumed(source.flow, held, Some(total), now);
        }
    }

    /// The next bytes of what the receiver of a source's files has answered to their survey, or
    /// nothing if it must wait to be woken.
    pub fn next_answer(&mut self, source: Endpoint) -> Option<Bytes> {
        self.sender.next_answer(source)
    }

    /// Has a flow of files begin a new attempt, with a new source.
    pub fn retry_source(&mut self, source: Endpoint, now: Timestamp) {
        self.with_sender(now, |sender, context| sender.retry(source, context));
    }

    /// Whether the host has a part in the coflow that has this token.
    pub fn holds(&self, coflow: CoflowId, token: Token) -> bool {
        self.follower.holds(coflow, token)
    }

    /// A sink's next piece, or nothing if it must wait to be woken.
    pub fn next_piece(&mut self, sink: Endpoint) -> Option<Piece> {
        self.receiver.next_piece(sink, &mut self.effects)
    }

    /// Adds to `pieces` about `most` bytes of any data that follows a sink's last piece.
    pub fn more_data(&mut self, sink: Endpoint, most: usize, pieces: &mut Vec<Bytes>) {
        self.receiver
            .more_data(sink, most, pieces, &mut self.effects);
    }

    /// Makes room for so many more bytes.
    pub fn consumed(&mut self, sink: Endpoint, count: usize) {
        self.receiver.consumed(sink, count, &mut self.effects);
    }

    /// Tells a sender of files what is already held.
    pub fn resume_files(&mut self, sink: Endpoint, held: Bytes) {
        self.receiver.resume_files(sink, held, &mut self.effects);
    }

    /// Answers a sender's survey of its files.
    pub fn answer(&mut self, sink: Endpoint, bytes: Bytes) {
        self.receiver.answer(sink, bytes, &mut self.effects);
    }

    /// Has a sender of files begin a new attempt.
    pub fn retry_files(&mut self, sink: Endpoint) {
        self.receiver.retry_files(sink, &mut self.effects);
    }

    /// Confirms a flow: all `length` bytes are where they belong.
    pub fn complete(&mut self, sink: Endpoint, length: units::Bytes) {
        if self.receiver.has_sink(sink) {
            self.arrived(sink.flow, length);
        }
    }

    /// Like [`Self::complete`], with what there is to tell of the files.
    pub fn complete_files(&mut self, sink: Endpoint, length: units::Bytes, notes: Notes) {
        if self.receiver.has_sink(sink) {
            self.follower.keep_notes(sink.flow, notes);
            self.arrived(sink.flow, length);
        }
    }

    /// Fails the flow of a source or a sink.
    pub fn fail(&mut self, endpoint: Endpoint, failure: Failure, now: Timestamp) {
        if self.sender.has_source(endpoint) || self.receiver.has_sink(endpoint) {
            self.give_up(endpoint.flow, failure, now);
        }
    }
}
