//! A host's kernel, with its queues and the programs that send through them. It outlasts daemons.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use convoy_control::{
    shaper::{Change, ClassCount, LEASE, Pace, ProgramId, Reading, Sighting},
    sync::{ClassId, Traffic},
};
use convoy_scheduler::{Bytes, Rate, Timestamp};

use crate::{sim::ms, world::Env};

/// What TCP keeps queued for a connection.
const QUEUED: u64 = 130_000;
const STEP: Duration = ms(2);
/// How soon a connection must run free, once its daemon has no schedule or does not run.
const FAILS_OPEN_WITHIN: Duration = ms(3000);

#[derive(Default)]
pub(crate) struct Kernel {
    /// A program's number is its place here.
    programs: Vec<Arc<str>>,
    connections: usize,
    peers: BTreeSet<IpAddr>,
    steering: BTreeMap<(ProgramId, IpAddr), ClassId>,
    classes: BTreeMap<ClassId, Class>,
    leased_until: Timestamp,
    /// When a daemon that had a schedule last read the counters.
    last_scheduled: Timestamp,
    sighted: BTreeMap<(ProgramId, IpAddr), Bytes>,
    pub(crate) traffic: Traffic,
}

/// Each holds one connection's bytes.
struct Class {
    flow: Option<(ProgramId, IpAddr)>,
    pace: Pace,
    sent: u64,
    backlog: u64,
}

pub(crate) fn address_of(host: usize) -> IpAddr {
    IpAddr::from([10, 0, 0, host as u8])
}

impl Kernel {
    /// The rules go with the daemon's process. Its queues stay.
    pub(crate) fn daemon_died(&mut self) {
        self.peers.clear();
        self.steering.clear();
        self.sighted.clear();
    }

    /// A new daemon lets out what is queued, and removes the queues.
    pub(crate) fn install(&mut self) {
        self.classes.clear();
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.connections > 0 || !self.classes.is_empty()
    }

    pub(crate) fn read(&mut self, is_scheduled: bool, now: Timestamp) -> Reading {
        self.leased_until = now + LEASE;
        if is_scheduled {
            self.last_scheduled = now;
        }
        let count = |(&class, queue): (&ClassId, &Class)| ClassCount {
            class,
            sent: Bytes(queue.sent),
            backlog: Bytes(queue.backlog),
        };
        let sighted = std::mem::take(&mut self.sighted).into_iter();
        let sightings = sighted.map(|((program, address), sent)| Sighting {
            name: self.programs[usize::from(program.0)].clone(),
            program,
            address,
            sent,
        });
        Reading {
            classes: self.classes.iter().map(count).collect(),
            sightings: sightings.collect(),
            traffic: Some(self.traffic),
        }
    }

    /// Fails on any change that Linux would refuse, or that would lose a packet.
    pub(crate) fn apply(&mut self, change: Change) {
        match change {
            Change::AddPeer(address) => assert!(self.peers.insert(address)),
            Change::RemovePeer(address) => assert!(self.peers.remove(&address)),
            Change::AddClass(id, pace) => {
                let class = Class {
                    flow: None,
                    pace,
                    sent: 0,
                    backlog: 0,
                };
                assert!(self.classes.insert(id, class).is_none());
            }
            Change::SetPace(id, pace) => self.classes.get_mut(&id).unwrap().pace = pace,
            Change::RemoveClass(id) => {
                assert_eq!(self.classes.remove(&id).unwrap().backlog, 0);
                assert!(!self.steering.values().any(|&class| class == id));
            }
            Change::Steer(program, address, id) => {
                self.classes.get_mut(&id).unwrap().flow = Some((program, address));
                assert!(self.steering.insert((program, address), id).is_none());
            }
            Change::Unsteer(program, address) => {
                assert!(self.steering.remove(&(program, address)).is_some());
            }
        }
    }

    fn program(&mut self, name: &str) -> ProgramId {
        let known = self.programs.iter().position(|known| &**known == name);
        ProgramId(known.unwrap_or_else(|| {
            self.programs.push(name.into());
            self.programs.len() - 1
        }) as u16)
    }

    /// Sends some of a connection's `left` bytes for one step, and says how many.
    fn step(&mut self, flow: (ProgramId, IpAddr), left: u64, link: Rate, now: Timestamp) -> u64 {
        let allowed = |rate: Rate| left.min((rate.0.min(link.0) * STEP.as_secs_f64()) as u64);
        let is_watched = now < self.leased_until && self.peers.contains(&flow.1);
        let is_steered = is_watched && self.steering.contains_key(&flow);
        let mut classes = self.classes.values_mut();
        let class = classes.find(|class| class.flow == Some(flow));
        let Some(class) = class.filter(|class| is_steered || class.backlog > 0) else {
            if is_watched {
                *self.sighted.entry(flow).or_default() += Bytes(allowed(link));
            }
            return allowed(link);
        };
        let sent = match class.pace {
            Pace::Open => allowed(link),
            Pace::AtLeast(rate) | Pace::Exactly(rate) => allowed(rate),
        };
        let is_held = sent < allowed(link);
        assert!(
            !is_held || now - self.last_scheduled < FAILS_OPEN_WITHIN,
            "a connection is held with nobody to schedule it"
        );
        class.sent += sent;
        class.backlog = match is_steered {
            // TCP's window grows by what is acknowledged.
            true if is_held => (class.backlog.max(15_000) + sent).min(QUEUED),
            true => 0,
            false => class.backlog.saturating_sub(sent),
        }
        .min(left - sent);
        sent
    }
}

impl Env {
    /// Has the program of that name send so many bytes on a connection of its own.
    pub(crate) async fn send_direct(self: Rc<Self>, name: &str, [from, to]: [usize; 2], size: u64) {
        let kernel = &self.kernels[from];
        let link = self.machine(from).hello.link;
        let flow = (kernel.borrow_mut().program(name), address_of(to));
        kernel.borrow_mut().connections += 1;
        self.machine(from).has_program.set();
        let mut left = size;
        while left > 0 {
            self.sim.sleep(STEP).await;
            let sent = kernel.borrow_mut().step(flow, left, link, self.sim.now());
            self.count_traffic([from, to], sent);
            left -= sent;
        }
        kernel.borrow_mut().connections -= 1;
    }

    pub(crate) fn count_traffic(&self, [from, to]: [usize; 2], bytes: u64) {
        self.kernels[from].borrow_mut().traffic.sent += Bytes(bytes);
        self.kernels[to].borrow_mut().traffic.received += Bytes(bytes);
    }
}
