//! The task that keeps a connection to one peer, and sends its flows over it.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use convoy_control::data::Frame;
use convoy_control::{Assignment, FlowId, PROTOCOL};
use convoy_scheduler::Timestamp;
use convoy_transport::{
    Codec,
    security::{Connection, Identity},
};
use futures_util::{FutureExt, StreamExt};
use indexmap::IndexMap;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use tokio::{sync::Notify, time::sleep_until};
use tokio_util::codec::FramedRead;

use super::{
    batch::Batch,
    cap::CELL,
    feed::Feed,
    outgoing::{NEVER, Outgoing, Turn},
    socket,
};
use crate::host::Host;

/// The most written before other tasks, the sync among them, get their turn.
const BATCH: usize = 1 << 20;
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
const WELCOME_TIMEOUT: Duration = Duration::from_secs(8);
/// How long to try an address that has never worked. It is more likely wrong than briefly down.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(100);
/// How long a shared connection is kept with no flows.
const KEEP_IDLE: Duration = Duration::from_secs(60);

pub(super) enum Command {
    /// Send this flow, or make sure of it at this address. A new stream comes with its feed.
    Send(Box<Assignment>, Option<Box<Feed>>),
    Stop(FlowId),
}

/// How other tasks reach a link.
#[derive(Default)]
pub(super) struct Mailbox {
    commands: Mutex<Vec<Command>>,
    rates_changed: AtomicBool,
    bell: Notify,
}

impl Mailbox {
    pub(super) fn post(&self, command: Command) {
        self.commands.lock().push(command);
        self.wake();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.commands.lock().is_empty()
    }

    pub(super) fn rates_changed(&self) {
        if !self.rates_changed.swap(true, Relaxed) {
            self.wake();
        }
    }

    pub(super) fn wake(&self) {
        self.bell.notify_one();
    }
}

pub(super) struct Link {
    host: Arc<Host>,
    mailbox: Arc<Mailbox>,
    destination: Arc<str>,
    address: Arc<str>,
    /// It carries paced flows, any number. Otherwise it carries one, and ends with it.
    shared: bool,
    flows: IndexMap<FlowId, Outgoing, FxBuildHasher>,
    /// Where the next pass starts, so that every flow gets its turn when batches are full.
    cursor: usize,
    /// Rates have changed since the last whole pass.
    stale: bool,
    /// Paced bytes not yet paid for at the host's cap.
    owed: usize,
    /// Since when the peer has not been reached, if it has not.
    trying: Option<Instant>,
}

impl Link {
    pub(super) fn spawn(host: &Arc<Host>, first: &Assignment, shared: bool) -> Arc<Mailbox> {
        let link = Self {
            host: host.clone(),
            mailbox: Arc::default(),
            destination: first.destination.clone(),
            address: first.address.clone(),
            shared,
            flows: IndexMap::default(),
            cursor: 0,
            stale: false,
            owed: 0,
            trying: None,
        };
        let mailbox = link.mailbox.clone();
        tokio::spawn(link.run());
        mailbox
    }

    async fn run(mut self) {
        loop {
            self.obey();
            if self.flows.is_empty() {
                if self.host.outbox.retire(&self.destination, &self.mailbox) {
                    return;
                }
                continue;
            }
            let dialled = *self.trying.get_or_insert_with(Instant::now);
            let outcome = self.connect().await;
            self.flows
                .values_mut()
                .for_each(|flow| flow.interrupt(Timestamp::default()));
            if let Err(error) = outcome {
                tracing::debug!(peer = &*self.destination, "data connection failed: {error}");
                if self.trying.is_some() {
                    self.give_up_if_late(dialled, &error);
                }
                if !self.flows.is_empty() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    fn give_up_if_late(&mut self, since: Instant, error: &io::Error) {
        let known = self
            .host
            .outbox
            .0
            .lock()
            .reached
            .contains(&(self.destination.clone(), self.address.clone()));
        let patience = *self.host.patience.lock();
        let first_try = !known && self.flows.values().all(Outgoing::is_untried);
        if since.elapsed()
            < if first_try {
                patience.min(FIRST_PATIENCE)
            } else {
                patience
            }
        {
            return;
        }
        let (from, to, address) = (&self.host.config.name, &self.destination, &self.address);
        let reason = format!(
            "host {from:?} cannot reach host {to:?} at {address} ({error}); check the network, and --advertise on {to}'s daemon"
        );
        for (flow, _) in self.flows.drain(..) {
            self.host.fail(flow, reason.clone());
        }
        self.trying = None;
    }

    /// Carries out the commands that have come. Says whether the peer has moved.
    fn obey(&mut self) -> bool {
        let mut moved = false;
        let commands = std::mem::take(&mut *self.mailbox.commands.lock());
        for command in commands {
            match command {
                Command::Send(assignment, feed) => {
                    if assignment.address != self.address {
                        (self.address, self.trying, moved) =
                            (assignment.address.clone(), None, true);
                    }
                    let sendable = feed.is_some() || !assignment.payload.is_stream();
                    if sendable && self.host.outbox.route(assignment.flow, Some(&self.mailbox)) {
                        self.flows
                            .entry(assignment.flow)
                            .or_insert_with(|| Outgoing::new(*assignment, feed));
                    }
                }
                Command::Stop(flow) => drop(self.flows.swap_remove(&flow)),
            }
        }
        moved
    }

    /// Connects and sends, until the connection breaks or is no longer wanted.
    async fn connect(&mut self) -> io::Result<()> {
        let (host, address, shared) = (self.host.clone(), self.address.clone(), self.shared);
        let peer = Identity::Host(self.destination.to_string());
        let tune = |socket: socket2::SockRef<'_>| socket::tune(socket, &host.config, shared);
        let mut dial = pin!(
            host.config
                .security
                .dial(&address, &peer, DIAL_TIMEOUT, tune)
        );
        loop {
            tokio::select! {
                connection = &mut dial => return self.carry(connection?).await,
                () = self.mailbox.bell.notified() => {
                    if self.obey() || self.flows.is_empty() {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn carry(&mut self, connection: Connection) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(connection);
        let mut replies = FramedRead::new(reader, Codec);
        let mut batch = Batch::default();
        let (from, to) = (self.host.config.name.clone(), self.destination.to_string());
        batch.push(Frame::Hello {
            protocol: PROTOCOL.into(),
            from,
            to,
        });
        let (connected, mut last_busy) = (self.host.now(), self.host.now());
        let mut timer = pin!(sleep_until(self.host.instant(NEVER)));
        let mut writing = false;
        loop {
            if self.obey() {
                return Ok(());
            }
            let now = self.host.now();
            let mut due = NEVER;
            if !self.flows.is_empty() {
                last_busy = now;
            } else if !self.shared || now - last_busy >= KEEP_IDLE {
                return Ok(());
            } else {
                due = last_busy + KEEP_IDLE;
            }
            if self.trying.is_some() {
                due = connected + WELCOME_TIMEOUT;
                if due <= now {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        "it accepts connections but does not answer",
                    ));
                }
            }
            if !writing {
                // While the cap holds a batch back, no more is added to it.
                let next = if self.owed < CELL {
                    self.fill(&mut batch)
                } else {
                    now
                };
                match self.host.cap.pay(&mut self.owed) {
                    Err(wait) => due = due.min(now + wait),
                    Ok(()) if batch.size() > 0 => writing = true,
                    Ok(()) => due = due.min(next),
                }
            }
            if due != NEVER {
                timer.as_mut().reset(self.host.instant(due));
            }
            let full = batch.size() >= BATCH / 4;
            tokio::select! {
                biased;
                reply = replies.next() => {
                    let mut reply = Some(reply);
                    while let Some(frame) = reply {
                        self.hear(frame.ok_or(io::ErrorKind::UnexpectedEof)??)?;
                        reply = replies.next().now_or_never();
                    }
                }
                written = batch.write_to(&mut writer), if writing => {
                    written?;
                    writing = false;
                    if full {
                        tokio::task::yield_now().await;
                    }
                }
                () = self.mailbox.bell.notified() => {}
                () = &mut timer, if due != NEVER => {}
            }
        }
    }

    /// Gives each flow that is due its turn, and returns when the next is due.
    fn fill(&mut self, batch: &mut Batch) -> Timestamp {
        let Self {
            host,
            mailbox,
            flows,
            cursor,
            stale,
            owed,
            ..
        } = self;
        *stale |= mailbox.rates_changed.swap(false, Relaxed);
        let on_port = self.shared && *self.destination != host.config.name;
        host.agent(|agent, now| {
            let paced = on_port && agent.is_paced();
            let most = if paced {
                BATCH.min(host.cap.largest_charge())
            } else {
                BATCH
            };
            let mut turn = Turn {
                host,
                link: mailbox,
                agent,
                batch,
                paced,
                now,
            };
            let mut due = NEVER;
            for _ in 0..flows.len() {
                let Some(room) = most.checked_sub(turn.batch.size()).filter(|&room| room > 0)
                else {
                    return now;
                };
                *cursor = (*cursor + 1) % flows.len();
                let flow = &mut flows[*cursor];
                if flow.wants_turn(*stale, now) {
                    let sent = flow.turn(&mut turn, room);
                    host.metrics.sent.inc_by(sent as u64);
                    *owed += if paced { sent } else { 0 };
                }
                due = due.min(flow.due);
            }
            *stale = false;
            due
        })
    }

    fn hear(&mut self, frame: Frame) -> io::Result<()> {
        match frame {
            Frame::Welcome => {
                self.trying = None;
                self.host
                    .outbox
                    .0
                    .lock()
                    .reached
                    .insert((self.destination.clone(), self.address.clone()));
            }
            Frame::Resume { flow, offset, held } => {
                if let Some(flow) = self.flows.get_mut(&flow) {
                    flow.resume(&self.host, &self.mailbox, offset, held)?;
                }
            }
            Frame::Ack {
                flow,
                confirmed,
                limit,
            } => {
                self.flows
                    .entry(flow)
                    .and_modify(|flow| flow.acknowledge(confirmed, limit));
            }
            Frame::Retry { flow } => {
                self.flows
                    .entry(flow)
                    .and_modify(|flow| flow.interrupt(self.host.now() + RETRY));
            }
            Frame::Done { flow } => {
                if self.flows.swap_remove(&flow).is_some() {
                    self.host.outbox.route(flow, None);
                    self.host.agent(|agent, now| agent.drained(flow, now));
                    self.host.streams.settle(flow, "");
                }
            }
            Frame::Fail { reason } => return Err(io::Error::other(reason)),
            _ => return Err(io::Error::other("it sent a frame that only a sender may")),
        }
        Ok(())
    }
}
