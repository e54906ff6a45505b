//! The one registry of hosts, which coflows, jobs and ranking all read.

mod directory;
mod host;
mod load;
mod racks;
mod session;
mod snapshot;
mod unscheduled;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
    sync::Arc,
};

use convoy_scheduler::{Bytes, HostId, Route};

pub(crate) use self::{
    directory::{Edition, Listing},
    host::{Host, Membership},
    session::{Outbox, Pace, Place, QueuedAssignment, SessionState, Shaping, WorkerCall},
    unscheduled::Unscheduled,
};
pub use self::{
    load::{HostLoad, MAX_SAMPLES},
    racks::Uplink,
    session::{Call, Session},
    snapshot::{HostSnapshot, ShapingView},
    unscheduled::PortRates,
};
use self::{racks::Uplinks, unscheduled::left_for_coflows};
use crate::{HostState, OutOfStep, Refusal, check_host_name};

/// How many connected hosts a refusal names.
const HOSTS_NAMED: usize = 20;

#[derive(Default)]
pub(crate) struct Registry {
    /// By [`HostId`].
    hosts: Vec<Host>,
    ids: BTreeMap<Arc<str>, HostId>,
    /// The slots of forgotten hosts.
    vacant: BTreeSet<HostId>,
    /// The hosts whose daemons shape an interface.
    shapers: BTreeSet<HostId>,
    /// How many hosts have a session.
    connected: usize,
    /// Counts sessions and calls, so that one is never taken for the one that it replaced.
    last_serial: u64,
    /// Hosts that have a new schedule to hear.
    woken: Vec<HostId>,
    edition: Edition,
    /// The edition that those daemons were last woken for.
    announced: Edition,
    pub(crate) uplinks: Uplinks,
}

impl Index<HostId> for Registry {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.hosts[id.0 as usize]
    }
}

impl IndexMut<HostId> for Registry {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.hosts[id.0 as usize]
    }
}

impl Registry {
    /// Every slot, in order of [`HostId`], forgotten hosts' included.
    pub(crate) fn slots(&self) -> &[Host] {
        &self.hosts
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.hosts.len() as u32).map(HostId)
    }

    /// The listed hosts, in order of name.
    pub(crate) fn listed(&self) -> impl ExactSizeIterator<Item = &Host> {
        self.ids.values().map(|&id| &self[id])
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Host> {
        self.ids.get(name).map(|&id| &self[id])
    }

    pub(crate) fn state(&self, name: &str) -> HostState {
        self.get(name).map_or(HostState::Down, Host::state)
    }

    /// Puts a host in its old slot, a vacant one or a new one.
    pub(crate) fn insert(&mut self, mut host: Host) -> HostId {
        let id = match self.ids.get(&host.name) {
            Some(&id) => {
                self.drop_session(id);
                host.listing = std::mem::take(&mut self[id].listing);
                id
            }
            None => self.take_free_slot(),
        };
        host.id = id;
        self.ids.insert(host.name.clone(), id);
        match self.hosts.get_mut(id.0 as usize) {
            Some(slot) => *slot = host,
            None => self.hosts.push(host),
        }
        id
    }

    fn take_free_slot(&mut self) -> HostId {
        let new = HostId(self.hosts.len() as u32);
        self.vacant.pop_first().unwrap_or(new)
    }

    /// Unlists a host, and frees its slot.
    pub(crate) fn forget(&mut self, id: HostId) {
        let host = &mut self.hosts[id.0 as usize];
        host.membership = Membership::Forgotten;
        self.ids.remove(&host.name);
        self.vacant.insert(id);
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// A session's state, unless it has ended or been replaced.
    pub(crate) fn session(&mut self, session: Session) -> Result<&mut SessionState, OutOfStep> {
        let host = self
            .hosts
            .get_mut(session.host.0 as usize)
            .ok_or(OutOfStep)?;
        let current = host.session.as_mut();
        current
            .filter(|state| state.serial == session.serial)
            .ok_or(OutOfStep)
    }

    /// Starts one of the calls that a daemon makes beside its session, and returns that session.
    pub(crate) fn begin_call(&mut self, name: &str) -> Result<(Call, &mut SessionState), Refusal> {
        let absent = || Refusal::Conflict(format!("host {name:?} is not connected"));
        let host = *self.ids.get(name).ok_or_else(absent)?;
        let call = Call {
            host,
            serial: self.next_serial(),
        };
        let session = self[host].session.as_mut().ok_or_else(absent)?;
        Ok((call, session))
    }

    /// Adds to a host's next schedule. A host with no session is told everything when it returns.
    pub(crate) fn tell(&mut self, id: HostId, add: impl FnOnce(&mut Outbox)) {
        let Some(session) = &mut self.hosts[id.0 as usize].session else {
            return;
        };
        add(&mut session.outbox);
        if !session.outbox.is_due {
            session.outbox.is_due = true;
            self.woken.push(id);
        }
    }

    /// Has a schedule sent to a host, even if it holds nothing new.
    pub(crate) fn wake(&mut self, id: HostId) {
        self.tell(id, |_| ());
    }

    /// For a host that has none.
    pub(crate) fn begin_session(&mut self, id: HostId, session: SessionState) {
        if session.shaping.is_some() {
            self.shapers.insert(id);
        }
        self.connected += 1;
        self[id].session = Some(session);
        self.wake(id);
    }

    /// Ends a host's session, and wakes whatever waits to send it a schedule.
    pub(crate) fn end_session(&mut self, id: HostId) {
        self.wake(id);
        self.drop_session(id);
    }

    fn drop_session(&mut self, id: HostId) {
        if self[id].session.is_some() {
            self.connected -= 1;
        }
        self[id].session = None;
        self.shapers.remove(&id);
    }

    pub(crate) fn connected(&self) -> usize {
        self.connected
    }

    /// Notes bytes that a flow has sent, so that they are not taken for unscheduled traffic.
    pub(crate) fn count_scheduled(&mut self, route: Route, sent: Bytes) {
        if !self.has_shapers() {
            return;
        }
        if let Some(shaping) = self[route.source].shaping_mut() {
            shaping.unscheduled.scheduled.sent += sent;
        }
        if let Some(shaping) = self[route.destination].shaping_mut() {
            shaping.unscheduled.scheduled.received += sent;
        }
    }

    pub(crate) fn has_shapers(&self) -> bool {
        !self.shapers.is_empty()
    }

    pub(crate) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(crate) fn take_woken(&mut self) -> Vec<HostId> {
        std::mem::take(&mut self.woken)
    }

    /// The host of that name, if it can take a new flow.
    pub(crate) fn available(&self, name: &str) -> Result<HostId, Refusal> {
        check_host_name(name)?;
        let problem = match self.get(name).map(|host| (host.id, host.state())) {
            // Silence is usually brief, and the flows fail in time if it is not.
            Some((id, HostState::Up | HostState::Silent)) => return Ok(id),
            Some((_, HostState::Draining)) => "is shutting down",
            Some((_, HostState::Down)) | None => "is not connected",
        };
        let connected = self.describe_connected();
        Err(Refusal::HostAbsent(format!(
            "host {name:?} {problem}; {connected}"
        )))
    }

    fn describe_connected(&self) -> String {
        let connected = self.listed().filter(|host| host.session.is_some());
        let names: Vec<&str> = connected.map(|host| &*host.name).collect();
        match names.len() {
            0 => NO_HOSTS.to_owned(),
            1..=HOSTS_NAMED => format!("connected hosts are {}", names.join(", ")),
            count => format!(
                "connected hosts are {} and {} more",
                names[..HOSTS_NAMED].join(", "),
                count - HOSTS_NAMED
            ),
        }
    }
}

pub(crate) const NO_HOSTS: &str =
    "no hosts are connected; start one with `convoy daemon --name NAME`";
