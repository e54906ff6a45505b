//! Connections between simulated machines. Like TCP's, they keep order and wait out a cut.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::{Rc, Weak},
    time::Duration,
};

use convoy_scheduler::Timestamp;
use futures_channel::mpsc;
use futures_util::StreamExt;

use crate::sim::{Sim, ms};

/// How long a dial waits for a path.
const DIAL_TIMEOUT: Duration = ms(900);
/// How many messages a connection holds before its writer has to wait.
const BUFFERED: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Site {
    Coordinator,
    Host(usize),
    Clients,
}

type Reset = Weak<dyn Fn()>;

pub(crate) struct Network {
    sim: Sim,
    cut_until: RefCell<BTreeMap<Site, Timestamp>>,
    /// Pairs of sites with no path between them, ever.
    pub(crate) unroutable: RefCell<Vec<[Site; 2]>>,
    /// The most milliseconds that a message takes.
    pub(crate) latency: Cell<u64>,
    /// The chance that a message is late, and that one of the control loop is lost or repeated.
    pub(crate) mishap: Cell<f64>,
    /// Connections open, and stall at their first data, as on a path whose MTU is too small.
    pub(crate) drops_large_packets: Cell<bool>,
    /// Each connection's two sites, and what breaks it.
    connections: RefCell<Vec<([Site; 2], Reset)>>,
}

impl Network {
    pub(crate) fn new(sim: &Sim) -> Rc<Self> {
        Rc::new(Self {
            sim: sim.clone(),
            cut_until: RefCell::default(),
            unroutable: RefCell::default(),
            latency: Cell::new(0),
            mishap: Cell::new(0.0),
            drops_large_packets: Cell::new(false),
            connections: RefCell::default(),
        })
    }

    /// Cuts a site off from all others.
    pub(crate) fn cut(&self, site: Site, time: Duration) {
        let mut cut_until = self.cut_until.borrow_mut();
        let until = cut_until.entry(site).or_default();
        *until = (*until).max(self.sim.now() + time);
    }

    /// When the path between two sites is next whole.
    fn whole_at(&self, [a, b]: [Site; 2]) -> Timestamp {
        let until = |site| {
            self.cut_until
                .borrow()
                .get(&site)
                .copied()
                .unwrap_or_default()
        };
        if a == b {
            Timestamp::default()
        } else {
            until(a).max(until(b))
        }
    }

    pub(crate) async fn path(&self, sites: [Site; 2]) {
        while self.whole_at(sites) > self.sim.now() {
            self.sim.sleep_until(self.whole_at(sites)).await;
        }
    }

    /// Says whether a dial gets through.
    pub(crate) async fn dial(&self, sites: [Site; 2]) -> bool {
        if self.unroutable.borrow().contains(&sites) {
            self.sim.sleep(DIAL_TIMEOUT).await;
            return false;
        }
        self.sim
            .within(DIAL_TIMEOUT, self.path(sites))
            .await
            .is_some()
    }

    /// Returns once the path has been cut for about `time`.
    pub(crate) async fn stalled(&self, sites: [Site; 2], time: Duration) {
        loop {
            self.sim.sleep(ms(2000)).await;
            if self.sim.within(time, self.path(sites)).await.is_none() {
                return;
            }
        }
    }

    /// Resets the connections between two sites. What is under way in them is lost.
    pub(crate) fn reset(&self, sites: [Site; 2]) {
        for (ends, reset) in &*self.connections.borrow() {
            if let Some(reset) = reset.upgrade().filter(|_| *ends == sites) {
                reset();
            }
        }
    }

    /// The two ends of a new connection from the first site to the second.
    pub(crate) fn connect<Up: 'static, Down: 'static>(
        self: &Rc<Self>,
        sites: [Site; 2],
    ) -> (Socket<Up, Down>, Socket<Down, Up>) {
        let (up, from_caller) = mpsc::unbounded();
        let (down, from_callee) = mpsc::unbounded();
        let senders = (Rc::new(up), Rc::new(down));
        let is_reset = Rc::new(Cell::new(false));
        let reset: Rc<dyn Fn()> = {
            let senders = (Rc::downgrade(&senders.0), Rc::downgrade(&senders.1));
            let is_reset = is_reset.clone();
            Rc::new(move || {
                is_reset.set(true);
                senders.0.upgrade().inspect(|sender| sender.close_channel());
                senders.1.upgrade().inspect(|sender| sender.close_channel());
            })
        };
        let mut connections = self.connections.borrow_mut();
        connections.retain(|(_, reset)| reset.strong_count() > 0);
        connections.push((sites, Rc::downgrade(&reset)));

        let line = Line {
            network: self.clone(),
            sites,
            is_reset,
            _reset: reset,
        };
        (
            line.clone().socket(senders.0, from_callee),
            line.socket(senders.1, from_caller),
        )
    }
}

/// What the two ends of a connection share.
#[derive(Clone)]
struct Line {
    network: Rc<Network>,
    sites: [Site; 2],
    is_reset: Rc<Cell<bool>>,
    _reset: Rc<dyn Fn()>,
}

/// A message, and when it can arrive.
type Packet<T> = (Timestamp, T);

impl Line {
    fn socket<Out, In>(
        self,
        sender: Rc<mpsc::UnboundedSender<Packet<Out>>>,
        receiver: mpsc::UnboundedReceiver<Packet<In>>,
    ) -> Socket<Out, In> {
        let output = Output {
            network: self.network.clone(),
            sender,
        };
        (
            output,
            Input {
                line: self,
                receiver,
                next: None,
            },
        )
    }
}

pub(crate) type Socket<Out, In> = (Output<Out>, Input<In>);

/// The connection closes when this is dropped.
pub(crate) struct Output<T> {
    network: Rc<Network>,
    sender: Rc<mpsc::UnboundedSender<Packet<T>>>,
}

impl<T> Output<T> {
    pub(crate) fn send(&self, message: T) {
        let Network {
            sim,
            latency,
            mishap,
            ..
        } = &*self.network;
        let mut delay = Duration::from_micros(sim.pick(0..latency.get() * 1000 + 1));
        if sim.chance(mishap.get()) {
            delay += ms(sim.pick(0..300));
        }
        // The other end may have gone.
        let _ = self.sender.unbounded_send((sim.now() + delay, message));
    }

    /// Waits while the other end has left too much unread, as a socket's writer does.
    pub(crate) async fn writable(&self) {
        while self.sender.len() > BUFFERED && !self.sender.is_closed() {
            self.network.sim.sleep(ms(50)).await;
        }
    }

    /// Sends a message that may be lost or repeated, as the control loop must allow for.
    pub(crate) fn send_unreliably(&self, message: T)
    where
        T: Clone,
    {
        let Network { sim, mishap, .. } = &*self.network;
        if sim.chance(mishap.get()) {
            self.send(message.clone());
        }
        if !sim.chance(mishap.get()) {
            self.send(message);
        }
    }
}

pub(crate) struct Input<T> {
    line: Line,
    receiver: mpsc::UnboundedReceiver<Packet<T>>,
    /// Taken from the channel and not yet delivered, so that a wait can be given up.
    next: Option<Packet<T>>,
}

impl<T> Input<T> {
    /// Nothing once the connection has closed or been reset.
    pub(crate) async fn receive(&mut self) -> Option<T> {
        let Line {
            network,
            sites,
            is_reset,
            ..
        } = &self.line;
        if self.next.is_none() {
            self.next = self.receiver.next().await;
        }
        if let Some((arrives, _)) = &self.next {
            network.sim.sleep_until(*arrives).await;
        }
        network.path(*sites).await;
        let (_, message) = self.next.take()?;
        (!is_reset.get()).then_some(message)
    }
}
