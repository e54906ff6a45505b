//! A simulated cluster: a coordinator, its disk, its hosts and the network between them.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use convoy_control::{CoflowId, Config, FlowView, Summary};
use convoy_scheduler::{Rate, Settings};
use futures_executor::LocalPool;

use crate::{
    coordinator::Coordinator,
    disk::Disk,
    election::Elections,
    kernel::Kernel,
    machine::{Machine, Staging},
    network::{Network, Site},
    sim::{Sim, ms},
    truth::Truth,
};

/// All that simulated tasks share. It starts calm: nothing is slow, late or lost.
pub(crate) struct Env {
    pub(crate) sim: Sim,
    pub(crate) network: Rc<Network>,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    /// Host 0 is on the coordinator's machine.
    is_colocated: bool,
    /// Daemons shape programs' own sockets.
    pub(crate) shapes: bool,
    pub(crate) racks: &'static str,

    pub(crate) kernels: Vec<RefCell<Kernel>>,
    pub(crate) coordinator: RefCell<Option<Rc<Coordinator>>>,
    pub(crate) elections: Elections,
    machines: RefCell<Vec<Rc<Machine>>>,
    pub(crate) disk: RefCell<Disk>,
    pub(crate) staging: RefCell<Staging>,

    /// The most milliseconds that a write takes, and that a daemon pauses between sessions.
    pub(crate) disk_latency: Cell<u64>,
    pub(crate) reconnection: Cell<u64>,
    /// The chance that a source or a sink pauses after a piece.
    pub(crate) hesitation: Cell<f64>,

    pub(crate) truth: RefCell<Truth>,
    /// Results as the coordinator has made them final, unless its store has since lost them.
    pub(crate) results: RefCell<BTreeMap<CoflowId, Summary>>,
}

impl Env {
    pub(crate) fn site_of(&self, host: usize) -> Site {
        if host == 0 && self.is_colocated {
            Site::Coordinator
        } else {
            Site::Host(host)
        }
    }

    pub(crate) fn rack_of(&self, host: usize) -> Option<&'static str> {
        self.racks.get(host..=host)
    }

    /// A host's latest daemon, which may be dead.
    pub(crate) fn machine(&self, host: usize) -> Rc<Machine> {
        self.machines.borrow()[host].clone()
    }

    pub(crate) fn machines(&self) -> Vec<Rc<Machine>> {
        self.machines.borrow().clone()
    }

    pub(crate) fn crash_coordinator(&self) {
        if let Some(coordinator) = self.coordinator.take() {
            coordinator.crash();
        }
    }

    /// Starts the coordinator, unless it is running.
    pub(crate) fn start_coordinator(self: &Rc<Self>) {
        if self.coordinator.borrow().is_some() {
            return;
        }
        let coordinator = Coordinator::start(self);
        for (&id, result) in &*self.results.borrow() {
            if let Ok(restored) = coordinator.state.borrow().cluster.summary(id) {
                assert_eq!(&restored, result, "a result changed");
            }
        }
        self.coordinator.replace(Some(coordinator));
    }

    /// Kills a daemon, and starts another after `pause`.
    pub(crate) fn restart_daemon(self: &Rc<Self>, host: usize, pause: Duration) {
        let old = self.machine(host);
        if old.process.is_dead() {
            return;
        }
        old.kill();
        let env = self.clone();
        self.sim.spawn(async move {
            env.sim.sleep(pause).await;
            let new = Machine::start(&env, host, old.hello.link, old.hello.incarnation + 1);
            env.machines.borrow_mut()[host] = new;
        });
    }
}

pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    /// Each host's line rate.
    pub(crate) links: Vec<Rate>,
    pub(crate) is_colocated: bool,
    pub(crate) shapes: bool,
    /// A letter for each host, which names its rack. A host past the end is in none.
    pub(crate) racks: &'static str,
}

pub(crate) struct World {
    pub(crate) env: Rc<Env>,
    pool: LocalPool,
}

impl World {
    /// A cluster all of whose hosts have joined.
    pub(crate) fn new(setup: Setup) -> Self {
        let pool = LocalPool::new();
        let sim = Sim::new(setup.seed, &pool);
        let env = Rc::new(Env {
            network: Network::new(&sim),
            sim,
            config: setup.config,
            settings: setup.settings,
            is_colocated: setup.is_colocated,
            shapes: setup.shapes,
            racks: setup.racks,
            kernels: setup.links.iter().map(|_| RefCell::default()).collect(),
            coordinator: RefCell::default(),
            elections: Elections::default(),
            machines: RefCell::default(),
            disk: RefCell::default(),
            staging: RefCell::default(),
            disk_latency: Cell::new(0),
            reconnection: Cell::new(2),
            hesitation: Cell::new(0.0),
            truth: RefCell::default(),
            results: RefCell::default(),
        });
        env.start_coordinator();
        for (host, &link) in setup.links.iter().enumerate() {
            env.machines
                .borrow_mut()
                .push(Machine::start(&env, host, link, 1));
        }
        let mut world = Self { env, pool };
        world.run(ms(10));
        world
    }

    pub(crate) fn run(&mut self, time: Duration) {
        let sim = &self.env.sim;
        sim.run_until(sim.now() + time, &mut self.pool);
    }

    pub(crate) fn coordinator(&self) -> Rc<Coordinator> {
        self.env.coordinator.borrow().clone().unwrap()
    }

    /// The flows of the coflows that have not ended.
    pub(crate) fn running_flows(&self) -> Vec<(CoflowId, FlowView)> {
        let coordinator = self.coordinator();
        let cluster = &coordinator.state.borrow().cluster;
        let mut all = Vec::new();
        for coflow in cluster.running(CoflowId(u64::MAX)) {
            let flows = cluster.flows(coflow.id, 0..coflow.flows).unwrap();
            all.extend(flows.into_iter().map(|flow| (coflow.id, flow)));
        }
        all
    }

    /// The sender and the receiver of each running flow, and the rate that it really has.
    fn hops(&self) -> Vec<([usize; 2], f64)> {
        let mut hops = Vec::new();
        for (coflow, flow) in self.running_flows() {
            let indexes = flow.index..flow.index + 1;
            let relay = self
                .cluster(|cluster| cluster.relays(coflow, indexes))
                .pop();
            let sender = relay.map_or(flow.spec.source, |(_, relay)| relay);
            let ends = [sender, flow.spec.destination].map(|name| name.parse().unwrap());
            let machine = self.env.machine(ends[0]);
            let rate = machine.state.borrow().rate(coflow.flow(flow.index));
            hops.push((ends, rate.0));
        }
        hops
    }

    /// What each host's uplink and downlink really carry.
    pub(crate) fn loads(&self) -> Vec<[f64; 2]> {
        let mut loads = vec![[0.0; 2]; self.env.machines().len()];
        for ([sender, receiver], rate) in self.hops() {
            loads[sender][0] += rate;
            loads[receiver][1] += rate;
        }
        loads
    }

    /// What really leaves a rack, and what enters it.
    pub(crate) fn rack_load(&self, rack: &str) -> [f64; 2] {
        let mut load = [0.0; 2];
        for (ends, rate) in self.hops() {
            match ends.map(|host| self.env.rack_of(host) == Some(rack)) {
                [true, false] => load[0] += rate,
                [false, true] => load[1] += rate,
                _ => {}
            }
        }
        load
    }

    pub(crate) fn set_uplink(&self, rack: &str, megabits: Option<f64>) {
        let now = self.env.sim.now();
        let set = self.cluster(|cluster| cluster.set_uplink(rack, megabits.map(Rate::mbit), now));
        set.unwrap();
    }
}

impl Drop for World {
    /// The processes and the environment hold each other.
    fn drop(&mut self) {
        self.env.coordinator.take();
        self.env.elections.deposed.take();
        self.env.machines.take();
    }
}
