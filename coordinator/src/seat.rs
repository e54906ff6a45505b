//! Whether this coordinator leads, as the election says and the servers read.

use std::{sync::Arc, time::Duration};

use convoy_proto::v1;
use convoy_transport::leader::mark_failing_over;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tonic::Status;

use crate::{
    api::Upstream,
    contact::Contacts,
    etcd::{Member, Roster},
    leader::Leader,
    store::Usage,
};

/// etcd elects its own leader well within this time. Trouble that lasts longer is not waited out.
const PASSING_TROUBLE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) enum Role {
    /// No coordinator is known to lead.
    Waiting,
    /// This one has been elected, and is reading the store.
    Loading,
    Leading(Arc<Leader>),
    Following(Upstream),
}

/// Why this coordinator can take no part in elections.
struct Trouble {
    cause: String,
    since: Instant,
}

/// Clones are the same seat.
#[derive(Clone)]
pub(crate) struct Seat {
    /// There may be other coordinators.
    pub(crate) is_shared: bool,
    pub(crate) contacts: Contacts,
    pub(crate) rosters: Rosters,
    role: watch::Sender<Role>,
    trouble: Arc<Mutex<Option<Trouble>>>,
}

impl Seat {
    pub(crate) fn new(is_shared: bool) -> Self {
        Self {
            is_shared,
            contacts: Contacts::default(),
            rosters: Rosters::default(),
            role: watch::Sender::new(Role::Waiting),
            trouble: Arc::default(),
        }
    }

    pub(crate) fn take(&self, role: Role) {
        if let Role::Following(earlier) = self.role.send_replace(role) {
            earlier.end_calls();
        }
    }

    pub(crate) fn role(&self) -> Role {
        match &*self.role.borrow() {
            Role::Leading(leader) if !leader.is_current() => Role::Waiting,
            role => role.clone(),
        }
    }

    /// It is told of each role that is taken from now on.
    pub(crate) fn changes(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// Says whether the cause is new.
    pub(crate) fn note_trouble(&self, cause: String) -> bool {
        let mut trouble = self.trouble.lock();
        let earlier = trouble.take();
        let is_new = earlier
            .as_ref()
            .is_none_or(|earlier| earlier.cause != cause);
        let since = earlier.map_or_else(Instant::now, |earlier| earlier.since);
        *trouble = Some(Trouble { cause, since });
        is_new
    }

    /// Says whether there was any.
    pub(crate) fn clear_trouble(&self) -> bool {
        self.trouble.lock().take().is_some()
    }

    pub(crate) fn has_trouble(&self) -> bool {
        self.trouble.lock().is_some()
    }

    /// Whether a call that finds no leader had better wait for one.
    pub(crate) fn expects_leader(&self) -> bool {
        let trouble = self.trouble.lock();
        let is_passing = |trouble: &Trouble| trouble.since.elapsed() < PASSING_TROUBLE;
        trouble.as_ref().is_none_or(is_passing)
    }

    /// The answer to a call for which there is no leader.
    pub(crate) fn no_leader(&self) -> Status {
        self.unavailable("another coordinator is taking over")
    }

    /// Trouble with etcd, if there is any, is the deeper cause.
    pub(crate) fn unavailable(&self, cause: &str) -> Status {
        let status = Status::unavailable(match &*self.trouble.lock() {
            Some(trouble) => format!("no coordinator can lead: {}", trouble.cause),
            None => cause.to_owned(),
        });
        match self.expects_leader() {
            true => mark_failing_over(status),
            false => status,
        }
    }
}

/// The latest roster. There is none for a coordinator that has its store to itself.
#[derive(Clone, Default)]
pub(crate) struct Rosters(Arc<Mutex<Option<Roster>>>);

impl Rosters {
    pub(crate) fn set(&self, roster: Roster) {
        *self.0.lock() = Some(roster);
    }

    pub(crate) fn leadership(&self, usage: Option<Usage>) -> Option<v1::Leadership> {
        let mut roster = self.0.lock().clone()?;
        roster.members.sort_by(|a, b| a.address.cmp(&b.address));
        // One that has restarted is listed twice until its old lease ends.
        roster.members.dedup_by(|a, b| a.address == b.address);
        let coordinator = |member: Member| v1::Coordinator {
            address: member.address,
            version: member.version,
            settings_digest: member.settings_digest,
        };
        let usage = usage.unwrap_or_default();
        Some(v1::Leadership {
            leader: roster.leader.unwrap_or_default().address,
            term: roster.term.0,
            coordinators: roster.members.into_iter().map(coordinator).collect(),
            stored_bytes: usage.bytes,
            most_stored_bytes: usage.most_bytes,
        })
    }
}
