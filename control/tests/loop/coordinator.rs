//! One run of a simulated coordinator: the real state machine, and a driver like the live one.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use convoy_control::{
    CoflowId, CoflowView, Refusal, Session, Status,
    coordinator::{Call, CoordinatorState, Effect, HostLoad, Origin, Uplink},
    jobs::{JobId, RequestId, WorkerHello, WorkerOrder, WorkerUpdate},
    log::{Position, Transaction},
    sync::{Join, Report, Schedule},
};
use convoy_scheduler::{HostId, Timestamp};
use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;

use crate::{
    election::Mandate,
    network::{Input, Output, Socket},
    sim::{Process, Signal, ms},
    world::Env,
};

/// gRPC gives a connection up after this long without an answer to its pings.
const KEEPALIVE: Duration = ms(20_000);

#[derive(Clone)]
pub(crate) enum FromDaemon {
    Join(Box<Join>),
    Report(Report),
    Load(HostLoad),
    WorkerHello(WorkerHello),
    Workers(Vec<WorkerUpdate>),
}

#[derive(Clone)]
pub(crate) enum ToDaemon {
    Schedule(Box<Schedule>),
    Order(WorkerOrder),
}

/// What a client waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Awaited {
    Write(Position),
    Coflow(CoflowId),
    Job(JobId),
}

type Admission = Result<JobId, Refusal>;

struct Connection {
    session: Session,
    workers: Option<Call>,
    output: Output<ToDaemon>,
}

pub(crate) struct Coordinator {
    env: Rc<Env>,
    pub(crate) process: Process,
    pub(crate) mandate: Mandate,
    pub(crate) state: RefCell<CoordinatorState>,
    has_input: Signal,
    connections: RefCell<BTreeMap<HostId, Connection>>,
    written: Cell<Position>,
    waiters: RefCell<BTreeMap<Awaited, Vec<oneshot::Sender<()>>>>,
    admissions: RefCell<Vec<Option<oneshot::Sender<Admission>>>>,
    /// The highest coflow that each host's daemon had heard of when it joined.
    pub(crate) seen_by: RefCell<BTreeMap<String, CoflowId>>,
}

impl Coordinator {
    pub(crate) fn start(env: &Rc<Env>) -> Rc<Self> {
        env.sim.note(format_args!("the coordinator starts"));
        let (stored, jobs) = env.disk.borrow().load();
        let state = CoordinatorState::restore(
            env.config.clone(),
            env.settings.clone(),
            stored,
            jobs,
            env.sim.bytes(),
            env.sim.now(),
        );
        let coordinator = Rc::new(Self {
            env: env.clone(),
            process: Process::new(&env.sim),
            mandate: env.elections.elect(),
            state: RefCell::new(state),
            has_input: Signal::default(),
            connections: RefCell::default(),
            written: Cell::default(),
            waiters: RefCell::default(),
            admissions: RefCell::default(),
            seen_by: RefCell::default(),
        });
        let (transactions, to_write) = mpsc::unbounded();
        coordinator
            .process
            .spawn(coordinator.clone().drive(transactions));
        coordinator
            .process
            .spawn(coordinator.clone().write(to_write));
        coordinator
    }

    pub(crate) fn crash(&self) {
        self.process.kill();
        self.connections.take();
        self.waiters.take();
        self.admissions.take();
    }

    /// Gives the state an input.
    pub(crate) fn update<R>(&self, input: impl FnOnce(&mut CoordinatorState, Timestamp) -> R) -> R {
        self.has_input.set();
        input(&mut self.state.borrow_mut(), self.env.sim.now())
    }

    pub(crate) async fn wait_for(&self, awaited: Awaited) {
        let (sender, woken) = oneshot::channel();
        self.waiters
            .borrow_mut()
            .entry(awaited)
            .or_default()
            .push(sender);
        let _ = woken.await;
    }

    /// Waits until every change so far is on disk.
    pub(crate) async fn commit(&self) {
        let end = self.state.borrow().log_end();
        if end > self.written.get() {
            self.wait_for(Awaited::Write(end)).await;
        }
    }

    pub(crate) fn admission(&self) -> (RequestId, oneshot::Receiver<Admission>) {
        let (sender, answer) = oneshot::channel();
        let mut admissions = self.admissions.borrow_mut();
        admissions.push(Some(sender));
        (RequestId(admissions.len() as u64 - 1), answer)
    }

    async fn drive(self: Rc<Self>, transactions: mpsc::UnboundedSender<Transaction>) {
        let sim = &self.env.sim;
        loop {
            let ran_round = self.state.borrow_mut().tick(sim.now());
            if ran_round {
                self.check_grants();
            }
            loop {
                let effects = self.state.borrow_mut().take_effects();
                if effects.is_empty() {
                    break;
                }
                for effect in effects {
                    self.carry_out(effect);
                }
            }
            if let Some(transaction) = self.state.borrow_mut().take_transaction() {
                transactions.unbounded_send(transaction).unwrap();
            }
            let due = self.state.borrow().due();
            sim.before(Some(due), self.has_input.wait()).await;
        }
    }

    fn check_grants(&self) {
        for host in self.state.borrow().cluster.hosts() {
            let granted = host.sending.0.max(host.receiving.0);
            assert!(
                granted <= host.usable.0 * 1.000_001 + 1.0,
                "over capacity: {host:?}"
            );
        }
        for rack in self.state.borrow().cluster.racks() {
            let is_within = |uplink: Uplink| {
                let granted = uplink.granted.uplink.0.max(uplink.granted.downlink.0);
                granted <= uplink.usable.0 * 1.000_001 + 1.0
            };
            assert!(rack.uplink.is_none_or(is_within), "over capacity: {rack:?}");
        }
    }

    fn carry_out(self: &Rc<Self>, effect: Effect) {
        match effect {
            Effect::Schedule(host) => self.send_schedule(host),
            Effect::Order(call, order) => {
                let connections = self.connections.borrow();
                if let Some(connection) = connections
                    .get(&call.host)
                    .filter(|known| known.workers == Some(call))
                {
                    connection.output.send(ToDaemon::Order(order));
                }
            }
            Effect::Place(task) => {
                let this = self.clone();
                self.process.spawn(async move {
                    this.env.sim.pause(0..200).await;
                    this.update(|state, now| state.placed(task.run(), now));
                });
            }
            Effect::Admitted(RequestId(request), answer) => {
                let sender = self.admissions.borrow_mut()[request as usize].take();
                let _ = sender.expect("a request was answered twice").send(answer);
            }
            Effect::CoflowEnded(result) => self.coflow_ended(result),
            Effect::JobEnded(job) => {
                self.waiters.borrow_mut().remove(&Awaited::Job(job));
            }
            Effect::Info(job, event) | Effect::Warning(job, event) => {
                self.env.sim.note(format_args!("job {job}: {event}"));
            }
        }
    }

    fn send_schedule(&self, host: HostId) {
        let mut connections = self.connections.borrow_mut();
        let Some(connection) = connections.get(&host) else {
            return;
        };
        match self
            .state
            .borrow_mut()
            .next_schedule(connection.session, self.env.sim.now())
        {
            Ok(Some(schedule)) => {
                let has_address = schedule
                    .assignments
                    .iter()
                    .all(|flow| !flow.address.is_empty());
                assert!(has_address, "an assignment has no address");
                // Nothing would show that a first schedule was lost.
                let is_first = schedule.number == 1;
                let message = ToDaemon::Schedule(Box::new(schedule));
                if is_first {
                    connection.output.send(message);
                } else {
                    connection.output.send_unreliably(message);
                }
            }
            Ok(None) => {}
            Err(_) => {
                connections.remove(&host);
            }
        }
    }

    fn coflow_ended(&self, result: CoflowView) {
        let summary = result.summary;
        self.env.sim.note(format_args!("on disk: {summary:?}"));
        if summary.status == Status::Completed {
            for flow in self.env.disk.borrow().flows(summary.id) {
                assert!(
                    self.env.truth.borrow().has_arrived(flow),
                    "a false success: {flow:?} of {summary:?}"
                );
            }
        }
        self.waiters
            .borrow_mut()
            .remove(&Awaited::Coflow(summary.id));
        let earlier = self.env.results.borrow_mut().insert(summary.id, summary);
        assert!(earlier.is_none(), "a coflow ended twice");
    }

    async fn write(self: Rc<Self>, mut transactions: mpsc::UnboundedReceiver<Transaction>) {
        while let Some(mut merged) = transactions.next().await {
            self.env.sim.pause(0..self.env.disk_latency.get() + 1).await;
            while let Ok(next) = transactions.try_recv() {
                merged.entries.extend(next.entries);
                merged.end = next.end;
            }
            if !self.env.elections.may_write(&self.mandate) {
                // A live one stands down on this answer, but may not get it before its lease ends.
                std::future::pending::<()>().await;
            }
            self.env.disk.borrow_mut().transactions.push(merged.entries);
            self.written.set(merged.end);
            self.update(|state, now| state.written(merged.end, now));
            let is_waiting = |awaited: &Awaited, _: &mut _| !matches!(awaited, Awaited::Write(end) if *end <= merged.end);
            self.waiters.borrow_mut().retain(is_waiting);
        }
    }

    /// Takes a daemon's connection. The kernel does that even for a process that is frozen.
    pub(crate) fn accept(
        self: &Rc<Self>,
        (output, mut input): Socket<ToDaemon, FromDaemon>,
        origin: Origin,
        seen: CoflowId,
    ) {
        let this = self.clone();
        self.process.spawn(async move {
            let Some(FromDaemon::Join(join)) = this.receive(&mut input, origin).await else {
                return;
            };
            let name = join.hello.name.clone();
            let Ok(session) = this.update(|state, now| state.join(*join, origin, now)) else {
                return;
            };
            this.seen_by.borrow_mut().insert(name, seen);
            let connection = Connection {
                session,
                workers: None,
                output,
            };
            this.connections
                .borrow_mut()
                .insert(session.host, connection);
            while let Some(message) = this.receive(&mut input, origin).await
                && this.take_message(session, message).is_some()
            {}
            this.update(|state, now| state.cluster.leave(session, now));
        });
    }

    async fn receive(&self, input: &mut Input<FromDaemon>, origin: Origin) -> Option<FromDaemon> {
        let message = self.env.sim.within(KEEPALIVE, input.receive()).await??;
        self.update(|state, now| state.note_contact(origin, now));
        Some(message)
    }

    /// Nothing if the session cannot go on.
    fn take_message(&self, session: Session, message: FromDaemon) -> Option<()> {
        let mut connections = self.connections.borrow_mut();
        let connection = connections
            .get_mut(&session.host)
            .filter(|known| known.session == session)?;
        self.update(|state, now| match message {
            FromDaemon::Join(_) => None,
            FromDaemon::Report(report) => state.report(session, report, now).ok(),
            FromDaemon::Load(load) => state.begin_load_call(load).ok().map(drop),
            FromDaemon::WorkerHello(hello) => {
                connection.workers = Some(state.begin_worker_call(&hello, now).ok()?);
                Some(())
            }
            FromDaemon::Workers(updates) => {
                state.report_workers(connection.workers?, updates, now).ok()
            }
        })
    }
}
