//! What goes wrong in a seeded run, and which failures that excuses.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use convoy_scheduler::Timestamp;

use crate::{network::Site, sim::ms, world::Env};

/// Short faults of hosts take no longer together, so that they cannot add up to a timeout.
const SHORT_FAULTS: Duration = ms(4000);
/// A coordinator knows that it has been away if that lasted so long.
const NOTICED_ABSENCE: Duration = ms(1100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    CrashCoordinator,
    PauseCoordinator,
    CutOffCoordinator,
    /// The coordinator crashes, and its store loses writes that it had confirmed.
    LoseLastWrites,
    /// The coordinator starts from a backup, which may be empty.
    RestoreBackup,
    /// Another leader is elected, and the old one runs on beside it, at once or when it wakes.
    DeposeLeader,
    KillDaemon,
    /// The host loses power, so that its connections only go quiet.
    PowerOffHost,
    FreezeDaemon,
    CutOffHost,
    ResetSession,
    ResetDataConnections,
}

impl Fault {
    pub(crate) const OF_COORDINATOR: &[Self] = &[
        Self::CrashCoordinator,
        Self::PauseCoordinator,
        Self::CutOffCoordinator,
        Self::LoseLastWrites,
        Self::RestoreBackup,
        Self::DeposeLeader,
    ];
    pub(crate) const OF_HOSTS: &[Self] = &[
        Self::KillDaemon,
        Self::PowerOffHost,
        Self::FreezeDaemon,
        Self::CutOffHost,
        Self::ResetSession,
        Self::ResetDataConnections,
    ];
}

/// What a fault has done that work cannot be expected to survive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Harm {
    /// The store has gone back in time.
    StateLost,
    Restarted(usize),
    /// The host was out of reach for about the host timeout, or longer.
    LongAway(usize),
    /// The host was out of reach for a moment, so new work for it may be refused.
    Away(usize),
    /// While daemons were finding the coordinator again, it was away once more, too briefly to know
    /// it or cut off. So it may stop waiting for them, and refuse new work.
    Flicker,
}

pub(crate) struct Faults {
    env: Rc<Env>,
    /// Each with when it was done.
    harms: RefCell<Vec<(Harm, Timestamp)>>,
    short_total: Cell<Duration>,
    over_at: Cell<Timestamp>,
    /// The coordinator has been away at least once.
    has_been_away: Cell<bool>,
}

impl Faults {
    pub(crate) fn new(env: &Rc<Env>) -> Rc<Self> {
        Rc::new(Self {
            env: env.clone(),
            harms: RefCell::default(),
            short_total: Cell::default(),
            over_at: Cell::default(),
            has_been_away: Cell::new(false),
        })
    }

    /// When the last fault so far is over.
    pub(crate) fn over_at(&self) -> Timestamp {
        self.over_at.get()
    }

    /// Whether that harm can have touched work that began at `since`. Work on a host that has come
    /// back is safe only once the coordinator has seen it back, which may take any time.
    pub(crate) fn did(&self, harm: Harm, since: Timestamp) -> bool {
        let is_lasting = harm != Harm::StateLost;
        let harms = self.harms.borrow();
        harms
            .iter()
            .any(|&(done, at)| done == harm && (is_lasting || at >= since))
    }

    /// Forgets the harms so far, once the cluster has settled.
    pub(crate) fn forget(&self) {
        self.harms.take();
    }

    fn note(&self, harm: Harm) {
        self.harms.borrow_mut().push((harm, self.env.sim.now()));
    }

    /// A long fault outlasts the host timeout and a lease, and now and then every other timeout.
    pub(crate) fn inject(&self, fault: Fault, is_long: bool) {
        let sim = &self.env.sim;
        let length = match is_long {
            false => ms(sim.pick(0..1500)),
            true if sim.chance(0.02) => ms(700_000),
            true => ms(sim.pick(11_000..45_000)),
        };
        self.over_at.set(self.over_at().max(sim.now() + length));
        if fault == Fault::CutOffCoordinator && self.env.site_of(0) == Site::Coordinator {
            self.inject_at_host(Fault::CutOffHost, 0, length, is_long);
        } else if Fault::OF_COORDINATOR.contains(&fault) {
            self.inject_at_coordinator(fault, length);
        } else {
            let host = sim.pick(0..self.env.machines().len() as u64) as usize;
            self.inject_at_host(fault, host, length, is_long);
        }
    }

    fn inject_at_coordinator(&self, fault: Fault, length: Duration) {
        let env = &self.env;
        env.sim.note(format_args!("{fault:?} for {length:?}"));
        self.note_absence(fault, length);
        match fault {
            Fault::PauseCoordinator => {
                if let Some(coordinator) = &*env.coordinator.borrow() {
                    coordinator.process.freeze(length);
                }
            }
            Fault::CutOffCoordinator => env.network.cut(Site::Coordinator, length),
            Fault::DeposeLeader => {
                let pause = env.sim.choose(&[Duration::ZERO, length]);
                env.depose(pause, env.sim.chance(0.5));
                // Daemons that stay with the old one are not there for the new one's first requests.
                self.note(Harm::Flicker);
            }
            _ => {
                env.crash_coordinator();
                let written = env.disk.borrow().transactions.len() as u64;
                match fault {
                    Fault::LoseLastWrites => {
                        self.take_store_back(written.saturating_sub(env.sim.pick(1..4)))
                    }
                    Fault::RestoreBackup => {
                        self.take_store_back(env.sim.pick(0..written + 1));
                        env.elections.forget_terms();
                    }
                    _ => {}
                }
                let env = env.clone();
                self.env.sim.spawn(async move {
                    env.sim.sleep(length).await;
                    env.start_coordinator();
                });
            }
        }
    }

    fn note_absence(&self, fault: Fault, length: Duration) {
        let goes_unnoticed = matches!(fault, Fault::PauseCoordinator | Fault::CutOffCoordinator)
            && length < NOTICED_ABSENCE;
        // A request that is waiting for them cannot tell a cut from their being dead.
        let machines = self.env.machines();
        let strands_daemons = fault == Fault::CutOffCoordinator
            && machines.iter().any(|machine| !machine.has_joined.get());
        if self.has_been_away.replace(true) && (goes_unnoticed || strands_daemons) {
            self.note(Harm::Flicker);
        }
    }

    fn take_store_back(&self, transactions: u64) {
        self.env
            .disk
            .borrow_mut()
            .transactions
            .truncate(transactions as usize);
        let (stored, _) = self.env.disk.borrow().load();
        let is_stored = |id| stored.ended.iter().any(|(header, _)| header.id == id);
        self.env.results.borrow_mut().retain(|&id, _| is_stored(id));
        self.note(Harm::StateLost);
    }

    fn inject_at_host(&self, fault: Fault, host: usize, length: Duration, is_long: bool) {
        let env = &self.env;
        let site = env.site_of(host);
        if fault == Fault::ResetDataConnections {
            let peer = env.sim.pick(0..env.machines().len() as u64) as usize;
            if peer != 0 || env.site_of(0) != Site::Coordinator {
                env.sim
                    .note(format_args!("{fault:?} from host {host} to {peer}"));
                env.network.reset([site, env.site_of(peer)]);
            }
            return;
        }
        if is_long {
            self.note(Harm::LongAway(host));
        } else if self.short_total.get() + length > SHORT_FAULTS {
            return;
        } else {
            self.short_total.set(self.short_total.get() + length);
        }
        env.sim
            .note(format_args!("{fault:?} at host {host} for {length:?}"));
        self.note(Harm::Away(host));
        if site == Site::Coordinator && matches!(fault, Fault::CutOffHost | Fault::PowerOffHost) {
            self.note_absence(Fault::CutOffCoordinator, length);
        }
        match fault {
            Fault::FreezeDaemon => env.machine(host).process.freeze(length),
            Fault::CutOffHost => env.network.cut(site, length),
            Fault::ResetSession => env.network.reset([site, Site::Coordinator]),
            _ => {
                if fault == Fault::PowerOffHost {
                    env.network.cut(site, length);
                }
                env.restart_daemon(host, length);
                self.note(Harm::Restarted(host));
            }
        }
    }
}
