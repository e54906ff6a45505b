//! One run of a simulated daemon: the real state machine, and a driver like the live one.

mod connections;
mod endpoints;
mod files;
mod session;
mod shaping;
mod workers;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    rc::Rc,
};

use convoy_control::{
    CoflowId, FlowId, Hello, PROTOCOL,
    daemon::DaemonState,
    data::{Effect, Endpoint, Inbound, Outbound},
    leadership::LatestTerm,
};
use convoy_scheduler::{Rate, Timestamp};
use futures_channel::oneshot;
use futures_util::future::AbortHandle;

pub(crate) use self::{
    endpoints::End,
    files::Staging,
    workers::{BLOCKS, FAILING_TASK, GPU},
};
use self::{endpoints::EndSignal, workers::Worker};
use crate::{
    coordinator::FromDaemon,
    network::Output,
    sim::{Process, Signal},
    world::Env,
};

pub(crate) struct Machine {
    env: Rc<Env>,
    index: usize,
    pub(crate) hello: Hello,
    pub(crate) process: Process,
    pub(crate) state: RefCell<DaemonState>,
    next_tick: Cell<Option<Timestamp>>,
    tick_is_sooner: Signal,
    /// A program has started, so the kernel's counters are worth reading often.
    pub(crate) has_program: Signal,
    /// The connection to the coordinator.
    session: RefCell<Option<Output<FromDaemon>>>,
    /// The session has had its first schedule.
    pub(crate) has_joined: Cell<bool>,
    pub(crate) sessions: Cell<u32>,
    term: RefCell<LatestTerm>,
    /// The election whose leader it last followed.
    election: Cell<u64>,
    /// The highest coflow that it has had a part in.
    highest_coflow: Cell<CoflowId>,

    outbound: RefCell<BTreeMap<Outbound, (Rc<Signal>, AbortHandle)>>,
    inbound: RefCell<BTreeMap<Inbound, Rc<Signal>>>,
    endpoints: RefCell<BTreeMap<Endpoint, Rc<EndSignal>>>,
    /// Dropped when flows are next assigned.
    awaiting_assignment: RefCell<Vec<oneshot::Sender<()>>>,
    /// The name under which each sink of files stages them.
    transfers: RefCell<BTreeMap<Endpoint, files::Transfer>>,
    /// What has arrived of the files that may be passed on.
    feeds: RefCell<BTreeMap<FlowId, Rc<files::Feed>>>,
    /// The bytes a second that its disk takes, if that is slow.
    pub(crate) disk_rate: Cell<Option<f64>>,
    workers: RefCell<BTreeMap<u64, Worker>>,
    /// The bytes of data sent so far for each flow.
    pub(crate) sent: RefCell<BTreeMap<FlowId, u64>>,
}

impl Machine {
    /// Each start has a new incarnation, and listens on a new port.
    pub(crate) fn start(env: &Rc<Env>, index: usize, link: Rate, incarnation: u64) -> Rc<Self> {
        let name = index.to_string();
        let machine = Rc::new(Self {
            env: env.clone(),
            index,
            process: Process::new(&env.sim),
            state: RefCell::new(DaemonState::new(&name)),
            hello: Hello {
                address: format!("{name}:{incarnation}"),
                name,
                incarnation,
                link,
                protocol: PROTOCOL,
                ..Hello::default()
            },
            next_tick: Cell::new(None),
            tick_is_sooner: Signal::default(),
            has_program: Signal::default(),
            session: RefCell::default(),
            has_joined: Cell::new(false),
            sessions: Cell::new(0),
            term: RefCell::default(),
            election: Cell::new(0),
            highest_coflow: Cell::default(),
            outbound: RefCell::default(),
            inbound: RefCell::default(),
            endpoints: RefCell::default(),
            awaiting_assignment: RefCell::default(),
            transfers: RefCell::default(),
            feeds: RefCell::default(),
            disk_rate: Cell::new(None),
            workers: RefCell::default(),
            sent: RefCell::default(),
        });
        // Some hosts have threads to spare.
        machine.state.borrow_mut().set_lanes(1 + index % 2);
        let rack = env.rack_of(index).map(Into::into);
        machine.state.borrow_mut().set_rack(rack);
        if env.shapes {
            machine.start_shaping();
        }
        machine.process.spawn(machine.clone().tick());
        machine.process.spawn(machine.clone().keep_session());
        machine
    }

    pub(crate) fn kill(&self) {
        self.process.kill();
        self.env.kernels[self.index].borrow_mut().daemon_died();
        self.session.take();
    }

    /// Whether it holds no flow, endpoint or worker.
    pub(crate) fn holds_nothing(&self) -> bool {
        let now = self.env.sim.now();
        let state = self.state.borrow();
        state.is_scheduled(now)
            && state.is_idle(now)
            && self.endpoints.borrow().is_empty()
            && self.transfers.borrow().is_empty()
            && self.workers.borrow().is_empty()
    }

    fn note(&self, event: fmt::Arguments) {
        self.env
            .sim
            .note(format_args!("host {} {event}", self.index));
    }

    /// Calls the state machine, and carries out its effects.
    fn update<R>(self: &Rc<Self>, input: impl FnOnce(&mut DaemonState, Timestamp) -> R) -> R {
        let result = input(&mut self.state.borrow_mut(), self.env.sim.now());
        let effects = self.state.borrow_mut().take_effects();
        for effect in effects {
            self.carry_out(effect);
        }
        self.change_kernel();
        let due = self.state.borrow().due();
        if due.is_some_and(|due| self.next_tick.get().is_none_or(|planned| due < planned)) {
            self.next_tick.set(due);
            self.tick_is_sooner.set();
        }
        result
    }

    async fn tick(self: Rc<Self>) {
        let sim = &self.env.sim;
        loop {
            let due = self.next_tick.get();
            if due.is_none_or(|due| due > sim.now()) {
                sim.before(due, self.tick_is_sooner.wait()).await;
                continue;
            }
            self.next_tick.set(None);
            let report = self.update(DaemonState::tick);
            assert!(
                self.next_tick.get().is_none_or(|due| due > sim.now()),
                "a tick left something due"
            );
            if let Some((report, session)) = report.zip(self.session.borrow().as_ref()) {
                session.send_unreliably(FromDaemon::Report(report));
            }
        }
    }

    /// Completes when flows are next assigned, counting from this call.
    fn next_assignment(&self) -> oneshot::Receiver<()> {
        let (sender, assigned) = oneshot::channel();
        self.awaiting_assignment.borrow_mut().push(sender);
        assigned
    }

    fn carry_out(self: &Rc<Self>, effect: Effect) {
        match effect {
            Effect::Dial {
                connection,
                peer,
                address,
                ..
            } => {
                let signal = Rc::new(Signal::default());
                let task =
                    self.clone()
                        .send(connection, peer.parse().unwrap(), address, signal.clone());
                self.outbound
                    .borrow_mut()
                    .insert(connection, (signal, self.process.spawn(task)));
            }
            Effect::Transmit(connection) => self.outbound.borrow()[&connection].0.set(),
            Effect::HangUp(connection) => self
                .outbound
                .borrow_mut()
                .remove(&connection)
                .unwrap()
                .1
                .abort(),
            Effect::Reply(connection) => self.inbound.borrow()[&connection].set(),
            Effect::Assigned => self.awaiting_assignment.borrow_mut().clear(),
            Effect::ReadFiles {
                source,
                path,
                held,
                role,
                ..
            } => {
                self.process
                    .spawn(files::read(self.listen(source), path, held, role));
            }
            Effect::WriteFiles {
                sink,
                token,
                path,
                role,
                ..
            } => {
                let transfer = (token.0, sink.flow);
                self.transfers.borrow_mut().insert(sink, transfer);
                if role.is_passed_on {
                    self.feeds.borrow_mut().insert(sink.flow, Rc::default());
                }
                self.process
                    .spawn(files::write(self.listen(sink), transfer, path, role));
            }
            Effect::DiscardFiles(sink) => {
                let transfer = self.transfers.borrow_mut().remove(&sink).unwrap();
                self.env.staging.borrow_mut().remove(&transfer);
                self.feeds.borrow_mut().remove(&sink.flow);
            }
            Effect::Forward {
                request,
                reply,
                target,
            } => {
                self.process.spawn(endpoints::echo(
                    self.listen(request),
                    self.listen(reply),
                    target.address,
                ));
            }
            Effect::Wake(endpoint) => self.endpoints.borrow()[&endpoint].wake(),
            Effect::Ended(endpoint, outcome) => {
                if let Some(signal) = self.endpoints.borrow_mut().remove(&endpoint) {
                    signal.end(outcome);
                }
            }
            Effect::Sending(flow) => self.note(format_args!("sends {flow}")),
            Effect::GaveUp(flow, failure) => self.note(format_args!("gives {flow} up: {failure}")),
        }
    }
}
