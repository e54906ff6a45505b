//! What all of a daemon's tasks share, and how the state machine's actions are carried out.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use convoy_control::{Action, Agent, Assignment, FlowId, Payload};
use convoy_files::Root;
use convoy_scheduler::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Config, attach, copy, forward,
    http::Metrics,
    monitor::Monitor,
    receive::Inbox,
    send::{Cap, Outbox},
    streams::Streams,
    workers::Workers,
};

pub(crate) struct Host {
    pub(crate) config: Config,
    pub(crate) root: Option<Root>,
    pub(crate) outbox: Outbox,
    pub(crate) inbox: Inbox,
    pub(crate) streams: Streams,
    pub(crate) cap: Cap,
    pub(crate) metrics: Metrics,
    pub(crate) monitor: Monitor,
    pub(crate) workers: Arc<Workers>,
    /// How long to keep trying a peer that has stopped answering.
    pub(crate) patience: Mutex<Duration>,
    /// Rung when the state machine's next tick has come forward.
    pub(crate) alarm: Notify,
    agent: Mutex<Agent>,
    started: Instant,
}

impl Host {
    pub(crate) fn new(config: Config, root: Option<Root>) -> Self {
        Self {
            agent: Mutex::new(Agent::new(&config.name)),
            cap: Cap::new(config.link),
            metrics: Metrics::default(),
            monitor: Monitor::new(&config.name, &config.cpu),
            workers: Workers::new(&config.name, &config.workers),
            config,
            root,
            outbox: Outbox::default(),
            inbox: Inbox::default(),
            streams: Streams::default(),
            patience: Mutex::default(),
            alarm: Notify::new(),
            started: Instant::now(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.started.elapsed())
    }

    pub(crate) fn instant(&self, time: Timestamp) -> tokio::time::Instant {
        // A wait of centuries, at a rate near zero, would overflow.
        (self.started
            + time
                .0
                .min(self.started.elapsed() + Duration::from_secs(3600)))
        .into()
    }

    /// Uses the state machine, then wakes whichever tasks that concerns.
    pub(crate) fn agent<R>(&self, change: impl FnOnce(&mut Agent, Timestamp) -> R) -> R {
        let mut agent = self.agent.lock();
        let due = agent.due();
        let outcome = change(&mut agent, self.now());
        if agent
            .due()
            .is_some_and(|new| due.is_none_or(|old| new < old))
        {
            self.alarm.notify_one();
        }
        let changed = agent.take_changed();
        drop(agent);
        self.outbox.rates_changed(&changed);
        outcome
    }

    pub(crate) fn act(self: &Arc<Self>, action: Action) {
        match action {
            Action::Receive(assignment) => self.receive(assignment),
            Action::Send(assignment) => self.send(assignment),
            Action::Resend(assignment) => self.outbox.resend(self, assignment),
            Action::Stop(flow, reason) => self.stop(flow, &reason),
            Action::Forget(flow, reason) => {
                self.stop(flow, &reason);
                self.streams.forget(flow);
                if let Some(sink) = self.inbox.forget(flow) {
                    tokio::spawn(copy::discard(self.clone(), sink));
                }
            }
        }
    }

    fn receive(self: &Arc<Self>, assignment: Assignment) {
        let Some(drain) = self.inbox.expect(self, &assignment) else {
            return;
        };
        match &assignment.payload {
            Payload::Generated(_) => {}
            Payload::Files {
                to, into_directory, ..
            } => {
                let sink = copy::receive(self, &assignment, to, *into_directory, drain);
                self.inbox.keep_sink(assignment.flow, sink);
            }
            Payload::Stream | Payload::Reply => attach::await_reader(self, &assignment, drain),
            Payload::Request { target } => forward::connect(self, assignment.flow, target, drain),
        }
    }

    fn send(self: &Arc<Self>, assignment: Assignment) {
        let (flow, token, reply) = (
            assignment.flow,
            assignment.token,
            assignment.payload == Payload::Reply,
        );
        tracing::debug!(target: "convoy_daemon::told", coflow = flow.coflow().0, %flow, "told to send a flow");
        match self.outbox.send(self, assignment) {
            Some(spout) if reply => self.streams.offer_reply(flow, spout),
            Some(spout) => attach::await_writer(self, flow, token, spout),
            None => {}
        }
    }

    /// Gives a flow up and tells the coordinator why.
    pub(crate) fn fail(&self, flow: FlowId, reason: String) {
        tracing::debug!(%flow, "flow failed: {reason}");
        self.metrics.failures.inc();
        self.stop(flow, &reason);
        self.agent(|agent, _| agent.failed(flow, reason));
    }

    fn stop(&self, flow: FlowId, reason: &str) {
        self.streams.settle(flow, reason);
        self.outbox.stop(flow);
        self.inbox.stop(flow);
    }
}
