//! What etcd does for simulated coordinators: it gives each leader a term, and takes writes only
//! from the latest. A deposed leader runs on beside its successor until it notices.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use convoy_control::{
    Status,
    leadership::{Lease, Term},
};
use convoy_scheduler::Policy;

use crate::{coordinator::Coordinator, network::Site, sharing::world, sim::ms, world::Env};

const LEASE: Duration = ms(2000);
/// Where there are standbys, a connection is given up once its pings go unanswered for this long.
pub(crate) const QUICK_KEEPALIVE: Duration = ms(2500);

#[derive(Default)]
pub(crate) struct Elections {
    pub(crate) has_standbys: Cell<bool>,
    /// How many there have been. Unlike the term, this never goes back with the store.
    count: Cell<u64>,
    term: Cell<Term>,
    pub(crate) deposed: RefCell<Vec<Rc<Coordinator>>>,
}

/// What a coordinator has won.
pub(crate) struct Mandate {
    pub(crate) election: u64,
    pub(crate) term: Cell<Term>,
}

impl Elections {
    pub(crate) fn elect(&self) -> Mandate {
        self.count.set(self.count.get() + 1);
        self.term.set(self.term.get().next());
        Mandate {
            election: self.count.get(),
            term: self.term.clone(),
        }
    }

    pub(crate) fn may_write(&self, mandate: &Mandate) -> bool {
        mandate.election == self.count.get()
    }

    /// The term with which a coordinator answers a daemon. A deposed one answers too, with the term
    /// that it has, so that the daemon's own check is put to the test.
    pub(crate) fn answer(&self, mandate: &Mandate, seen: Term) -> Term {
        let needed = mandate.term.get().needed_for(seen);
        if let Some(needed) = needed.filter(|_| self.may_write(mandate)) {
            self.term.set(needed);
            mandate.term.set(needed);
        }
        mandate.term.get()
    }

    /// As in a new etcd, into which a backup is restored. Every coordinator must be stopped for that.
    pub(crate) fn forget_terms(&self) {
        self.term.take();
        for old in self.deposed.take() {
            old.crash();
        }
    }

    /// Fails if a daemon has gone from one election's leader to an earlier one's.
    pub(crate) fn check_order(&self, left: u64, joined: u64) {
        assert!(
            joined >= left,
            "a daemon went from the leader of election {left} back to that of {joined}"
        );
    }
}

impl Env {
    /// Elects another leader, and has the old one stand still for `pause`. If its clock stands still
    /// too, it wakes with all of its lease to run.
    pub(crate) fn depose(self: &Rc<Self>, pause: Duration, stops_clock: bool) {
        let Some(old) = self.coordinator.take() else {
            return;
        };
        old.process.freeze(pause);
        let unnoticed = if stops_clock { pause } else { Duration::ZERO };
        let lease = Lease::granted(LEASE, self.sim.now() + unnoticed);
        self.elections.deposed.borrow_mut().push(old.clone());
        self.start_coordinator();

        let env = self.clone();
        self.sim.spawn(async move {
            env.sim.sleep(pause).await;
            env.sim.sleep_until(lease.end()).await;
            env.sim.note(format_args!("a deposed leader stands down"));
            old.crash();
            let mut deposed = env.elections.deposed.borrow_mut();
            deposed.retain(|other| !Rc::ptr_eq(other, &old));
        });
    }

    /// The coordinator that a daemon finds: any that is awake and says that it leads.
    pub(crate) fn find_leader(&self) -> Option<Rc<Coordinator>> {
        let deposed = self.elections.deposed.borrow();
        let mut awake = deposed.iter().filter(|old| !old.process.is_frozen());
        let mistaken = awake.find(|_| self.sim.chance(0.5)).cloned();
        mistaken.or_else(|| self.coordinator.borrow().clone())
    }
}

#[test]
fn a_leader_that_wakes_deposed_changes_nothing_and_wins_no_daemon_back() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    world.env.elections.has_standbys.set(true);
    let id = world.submit(&[(0, 1, 100_000_000)]);
    world.run(ms(50));
    let old = world.coordinator();
    world.env.depose(ms(4000), true);
    world.run(ms(4010));

    old.update(|state, now| state.cluster.cancel(id, now))
        .unwrap();
    for _ in 0..20 {
        for host in 0..2 {
            let session = [Site::Host(host), Site::Coordinator];
            world.env.network.reset(session);
        }
        world.run(ms(50));
    }
    assert!(!old.process.is_dead(), "there were not two leaders");
    world.run(ms(10_000));
    assert_eq!(world.summary(id).status, Status::Completed);
}

#[test]
fn daemons_follow_a_leader_whose_store_has_forgotten_their_term() {
    let mut world = world(Policy::Ostb, &[100.0; 2]);
    for _ in 0..3 {
        world.env.depose(Duration::ZERO, false);
        world.run(ms(3000));
    }
    world.env.crash_coordinator();
    world.env.elections.forget_terms();
    world.env.start_coordinator();
    world.run(ms(100));
    let id = world.submit(&[(0, 1, 1000)]);
    world.run(ms(100));
    assert_eq!(world.summary(id).status, Status::Completed);
}
