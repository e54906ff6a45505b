//! The daemon's state machine behind its lock, and the waking of the tasks that drive it.
//!
//! Nothing slow happens under the lock: checksums, copies and I/O are the tasks' own.

use std::{
    sync::{Arc, OnceLock},
    thread::Thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use convoy_control::{
    Failure, FlowId, Outcome, Token, copy,
    daemon::{Attachment, DaemonState, Role},
    data::{Effect, Endpoint, Inbound, Outbound},
    sync::Report,
};
use convoy_scheduler::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, futures::Notified, mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

/// No timer is set further ahead. A wait of centuries, at a rate near zero, would overflow.
const LONGEST_TIMER: Duration = Duration::from_hours(1);

/// Changes whenever an endpoint is woken, and holds its outcome once it has ended.
pub(crate) type EndpointSignal = watch::Receiver<Option<Outcome>>;

/// How the task of a connection to another daemon is reached.
#[derive(Default)]
pub(crate) struct OutboundSignal {
    pub(crate) transmit: Notify,
    pub(crate) hang_up: CancellationToken,
}

/// A task that the state machine wants started. Its signals are already listening.
pub(crate) enum Task {
    Dial {
        connection: Outbound,
        signal: Arc<OutboundSignal>,
        peer: Arc<str>,
        address: Arc<str>,
        paced: bool,
    },
    ReadFiles(ReadFiles),
    WriteFiles(WriteFiles),
    DiscardFiles(Endpoint),
    Forward {
        request: (Endpoint, EndpointSignal),
        reply: (Endpoint, EndpointSignal),
        target: convoy_control::daemon::Target,
    },
}

pub(crate) struct ReadFiles {
    pub(crate) source: (Endpoint, EndpointSignal),
    pub(crate) token: Token,
    pub(crate) path: Box<[u8]>,
    pub(crate) held: Bytes,
    pub(crate) role: copy::Role,
}

pub(crate) struct WriteFiles {
    pub(crate) sink: (Endpoint, EndpointSignal),
    pub(crate) token: Token,
    pub(crate) path: Box<[u8]>,
    pub(crate) into_directory: bool,
    pub(crate) role: copy::Role,
    pub(crate) own_source: Option<Box<[u8]>>,
}

pub(crate) struct State {
    locked: Mutex<Locked>,
    started: Instant,
    tick_is_sooner: Notify,
    assigned: Notify,
    tasks: mpsc::UnboundedSender<Task>,
    /// Woken when there are changes for the kernel.
    shaper_thread: OnceLock<Thread>,
    pub(crate) metrics: Metrics,
}

struct Locked {
    machine: DaemonState,
    next_tick: Option<Timestamp>,
    signals: Signals,
}

#[derive(Default)]
struct Signals {
    outbound: FxHashMap<Outbound, Arc<OutboundSignal>>,
    /// Notified when the connection has replies to send.
    inbound: FxHashMap<Inbound, Arc<Notify>>,
    endpoints: FxHashMap<Endpoint, watch::Sender<Option<Outcome>>>,
}

impl Signals {
    fn listen(&mut self, endpoint: Endpoint) -> (Endpoint, EndpointSignal) {
        (
            endpoint,
            self.endpoints.entry(endpoint).or_default().subscribe(),
        )
    }
}

impl State {
    /// Also returns the tasks to be started.
    pub(crate) fn new(name: &str) -> (Arc<Self>, mpsc::UnboundedReceiver<Task>) {
        let (tasks, to_start) = mpsc::unbounded_channel();
        let locked = Locked {
            machine: DaemonState::new(name),
            next_tick: None,
            signals: Signals::default(),
        };
        let state = Self {
            locked: Mutex::new(locked),
            started: Instant::now(),
            tick_is_sooner: Notify::new(),
            assigned: Notify::new(),
            tasks,
            shaper_thread: OnceLock::new(),
            metrics: Metrics::default(),
        };
        (Arc::new(state), to_start)
    }

    pub(crate) fn set_shaper_thread(&self, thread: Thread) {
        self.shaper_thread.get_or_init(|| thread);
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.started.elapsed())
    }

    pub(crate) fn instant(&self, time: Timestamp) -> tokio::time::Instant {
        let latest = self.now() + LONGEST_TIMER;
        (self.started + time.min(latest).0).into()
    }

    pub(crate) fn read<R>(&self, look: impl FnOnce(&DaemonState) -> R) -> R {
        look(&self.locked.lock().machine)
    }

    /// Calls the state machine, and carries out its effects.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut DaemonState) -> R) -> R {
        let mut locked = self.locked.lock();
        let result = change(&mut locked.machine);
        self.carry_out_effects(&mut locked);
        let due = locked.machine.due();
        if due.is_some_and(|due| locked.next_tick.is_none_or(|planned| due < planned)) {
            locked.next_tick = due;
            self.tick_is_sooner.notify_one();
        }
        result
    }

    /// Waits until the state machine is due, and ticks it.
    pub(crate) async fn next_tick(&self) -> Option<Report> {
        loop {
            let planned = self.locked.lock().next_tick;
            let sooner = self.tick_is_sooner.notified();
            match planned {
                Some(due) if due <= self.now() => break,
                Some(due) => {
                    // Either way, the time is looked at again.
                    let _ = tokio::time::timeout_at(self.instant(due), sooner).await;
                }
                None => sooner.await,
            }
        }
        // A state that is always due must not keep other tasks from their turn.
        tokio::task::coop::consume_budget().await;
        let mut locked = self.locked.lock();
        let report = locked.machine.tick(self.now());
        self.carry_out_effects(&mut locked);
        locked.next_tick = locked.machine.due();
        report
    }

    /// Completes when flows are next assigned, counting from this call.
    pub(crate) fn next_assignment(&self) -> Notified<'_> {
        self.assigned.notified()
    }

    /// Takes on a connection from `peer`. The second value is notified when it has replies.
    pub(crate) fn accept(&self, peer: &str) -> (Inbound, Arc<Notify>) {
        let mut locked = self.locked.lock();
        let connection = locked.machine.accept(peer);
        let has_replies = locked.signals.inbound.entry(connection).or_default();
        (connection, has_replies.clone())
    }

    pub(crate) fn closed(&self, connection: Inbound) {
        let mut locked = self.locked.lock();
        locked.machine.closed(connection);
        locked.signals.inbound.remove(&connection);
    }

    /// Asks for the end of a stream, and listens to it if it is granted.
    pub(crate) fn attach(
        &self,
        flow: FlowId,
        token: Token,
        role: Role,
    ) -> Option<Result<(Endpoint, EndpointSignal), Failure>> {
        let mut locked = self.locked.lock();
        match locked.machine.attach(flow, token, role) {
            Attachment::Granted(endpoint) => Some(Ok(locked.signals.listen(endpoint))),
            Attachment::Refused(failure) => Some(Err(failure)),
            Attachment::Unknown => None,
        }
    }

    /// This happens under the lock, so that no task misses the end of what it has just been given.
    fn carry_out_effects(&self, locked: &mut Locked) {
        for effect in locked.machine.take_effects() {
            self.carry_out(effect, &mut locked.signals);
        }
        let shaper = locked.machine.shaper();
        if shaper.is_some_and(|shaper| shaper.has_changes())
            && let Some(thread) = self.shaper_thread.get()
        {
            thread.unpark();
        }
    }

    fn carry_out(&self, effect: Effect, signals: &mut Signals) {
        match effect {
            Effect::Dial {
                connection,
                peer,
                address,
                paced,
            } => {
                let signal = signals.outbound.entry(connection).or_default().clone();
                self.start(Task::Dial {
                    connection,
                    signal,
                    peer,
                    address,
                    paced,
                });
            }
            Effect::Transmit(connection) => {
                if let Some(signal) = signals.outbound.get(&connection) {
                    signal.transmit.notify_one();
                }
            }
            Effect::HangUp(connection) => {
                if let Some(signal) = signals.outbound.remove(&connection) {
                    signal.hang_up.cancel();
                }
            }
            Effect::Reply(connection) => {
                if let Some(has_replies) = signals.inbound.get(&connection) {
                    has_replies.notify_one();
                }
            }
            Effect::Assigned => self.assigned.notify_waiters(),
            Effect::ReadFiles {
                source,
                token,
                path,
                held,
                role,
            } => {
                self.start(Task::ReadFiles(ReadFiles {
                    source: signals.listen(source),
                    token,
                    path,
                    held,
                    role,
                }));
            }
            Effect::WriteFiles {
                sink,
                token,
                path,
                into_directory,
                role,
                own_source,
            } => {
                self.start(Task::WriteFiles(WriteFiles {
                    sink: signals.listen(sink),
                    token,
                    path,
                    into_directory,
                    role,
                    own_source,
                }));
            }
            Effect::DiscardFiles(sink) => self.start(Task::DiscardFiles(sink)),
            Effect::Forward {
                request,
                reply,
                target,
            } => {
                self.start(Task::Forward {
                    request: signals.listen(request),
                    reply: signals.listen(reply),
                    target,
                });
            }
            Effect::Wake(endpoint) => {
                if let Some(signal) = signals.endpoints.get(&endpoint) {
                    signal.send_replace(None);
                }
            }
            Effect::Ended(endpoint, outcome) => {
                if let Some(signal) = signals.endpoints.remove(&endpoint) {
                    signal.send_replace(Some(outcome));
                }
            }
            Effect::Sending(flow) => {
                let coflow = flow.coflow().0;
                tracing::debug!(
                    target: "convoy_daemon::told",
                    coflow,
                    %flow,
                    "told to send a flow"
                );
            }
            Effect::GaveUp(flow, failure) => {
                tracing::debug!(%flow, "flow failed: {failure}");
                self.metrics.failures.inc();
            }
        }
    }

    fn start(&self, task: Task) {
        // Once the daemon has stopped, nothing is started.
        let _ = self.tasks.send(task);
    }
}
