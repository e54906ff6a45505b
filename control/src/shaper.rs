//! Enforcing rates on programs' own sockets, with a queue in the kernel for each direct flow.
//!
//! A driver reads the kernel's counters at each interval, passes them in as a [`Reading`], and
//! makes the [`Change`]s that come out. The daemon knows nothing of these flows' coflows: it
//! reports each class by its program's label, and the coordinator grants rates by class.

mod class;
mod peers;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use convoy_scheduler::{Bytes, Rate, Timestamp};

use self::{class::Class, peers::Peers};
use crate::{
    features, limits,
    sync::{ClassId, Report, Schedule, Traffic},
    terms::{Terms, unknown_tenant},
};

/// The kernel steers packets into classes for this long after the daemon last told it to.
pub const LEASE: Duration = Duration::from_millis(600);
/// A class's rate is always enough to empty it in this time. With [`LEASE`], that bounds how long
/// a daemon that has died can hold a packet.
pub const DRAIN: Duration = Duration::from_millis(1600);
/// The gap between readings of the interface's counters, and the longest between any.
pub const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
/// The share of the uplink that a flow is sure of until its grant comes.
const STARTING_SHARE: f64 = 1.0 / 32.0;
/// While this share of the link is in use, the interface's counters are reported whenever read.
const NOTABLE_TRAFFIC: f64 = 0.02;

/// The driver's number for some processes or sockets whose traffic goes together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProgramId(pub u16);

/// What the kernel has counted.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub classes: Vec<ClassCount>,
    pub sightings: Vec<Sighting>,
    /// Present once in each [`LONGEST_INTERVAL`].
    pub traffic: Option<Traffic>,
}

#[derive(Debug, Clone, Copy)]
pub struct ClassCount {
    pub class: ClassId,
    /// Since the class was added.
    pub sent: Bytes,
    pub backlog: Bytes,
}

/// Bytes that a program has sent to a peer since the last reading, with no class to go into.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub program: ProgramId,
    /// Its [label](crate::terms::Program).
    pub name: Arc<str>,
    pub address: IpAddr,
    pub sent: Bytes,
}

/// How fast a class may send.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// As fast as TCP would.
    Open,
    /// This fast, and faster while other classes leave the uplink unused.
    AtLeast(Rate),
    Exactly(Rate),
}

/// What the driver must do in the kernel, in order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    /// Look at what programs send to this address.
    AddPeer(IpAddr),
    RemovePeer(IpAddr),
    AddClass(ClassId, Pace),
    SetPace(ClassId, Pace),
    /// It is empty, and nothing is steered into it.
    RemoveClass(ClassId),
    /// Put what the program sends to the address in the class.
    Steer(ProgramId, IpAddr, ClassId),
    Unsteer(ProgramId, IpAddr),
}

pub struct Shaper {
    interface: String,
    peers: Peers,
    classes: BTreeMap<ClassId, Class>,
    by_flow: BTreeMap<(ProgramId, Arc<str>), ClassId>,
    changes: Vec<Change>,

    interval: Duration,
    uplink: Rate,
    /// Until when the grants hold. Nothing under the `tcp` policy.
    paced_until: Option<Timestamp>,
    is_unknown_to_coordinator: bool,
    /// Nothing until a coordinator has been heard, and none if that has no tenants.
    tenants: Option<Vec<Arc<str>>>,

    last_reading: Timestamp,
    unreported_traffic: Option<Traffic>,
    reported_traffic: (Timestamp, Traffic),
}

/// What the driver calls.
impl Shaper {
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The gap until the next reading.
    pub fn interval(&self, has_programs: bool) -> Duration {
        if has_programs {
            self.interval.min(LONGEST_INTERVAL)
        } else {
            LONGEST_INTERVAL
        }
    }

    /// Why the coordinator would not schedule a program on these terms, as far as that is known.
    pub fn refusal_of(&self, terms: &Terms) -> Option<String> {
        if self.is_unknown_to_coordinator {
            return Some(features::lacking("the coordinator", features::DIRECT));
        }
        let tenants = self.tenants.as_ref().filter(|_| !terms.is_plain())?;
        if tenants.is_empty() {
            return Some(features::lacking("the coordinator", features::TENANTS));
        }
        let tenant = terms.owner.tenant();
        (!tenants.iter().any(|known| **known == *tenant)).then(|| unknown_tenant(tenant))
    }

    /// The programs that have bytes on the move, which can outlast their processes.
    pub fn busy_programs(&self) -> BTreeSet<ProgramId> {
        let busy = self.classes.values().filter(|class| class.is_busy());
        busy.map(|class| class.program).collect()
    }

    /// Closes the classes of a program that has ended.
    pub fn forget(&mut self, program: ProgramId) {
        let classes = self.classes.values_mut();
        for class in classes.filter(|class| class.program == program) {
            class.unsteer(|_| true, &mut self.changes);
        }
    }

    /// Starts over with a kernel that has no peers and no classes.
    pub fn reinstall(&mut self) {
        self.changes = self.peers.addresses().map(Change::AddPeer).collect();
        for (&id, class) in &mut self.classes {
            class.reinstall(id, &mut self.changes);
        }
    }
}

/// What the follower calls.
impl Shaper {
    pub(crate) fn new(interface: &str) -> Self {
        Self {
            interface: interface.to_owned(),
            peers: Peers::default(),
            classes: BTreeMap::new(),
            by_flow: BTreeMap::new(),
            changes: Vec::new(),
            interval: LONGEST_INTERVAL,
            uplink: Rate(0.0),
            paced_until: None,
            is_unknown_to_coordinator: false,
            tenants: None,
            last_reading: Timestamp::default(),
            unreported_traffic: None,
            reported_traffic: Default::default(),
        }
    }

    pub(crate) fn interface(&self) -> &str {
        &self.interface
    }

    pub(crate) fn is_sending(&self) -> bool {
        self.classes.values().any(Class::is_sending)
    }

    pub(crate) fn apply(&mut self, schedule: &Schedule, now: Timestamp) {
        self.interval = schedule.interval;
        self.uplink = schedule.uplink;
        self.paced_until = schedule.paced.then_some(now + schedule.lifetime);
        if schedule.number == 1 {
            self.is_unknown_to_coordinator = schedule.peers.is_none();
            self.peers.clear();
        }
        if schedule.number == 1 || !schedule.tenants.is_empty() {
            self.tenants = Some(schedule.tenants.clone());
        }
        if schedule.number == 1 || schedule.peers.is_some() {
            let peers = schedule.peers.as_deref().unwrap_or_default();
            self.peers.update(peers, &mut self.changes);
            for class in self.classes.values_mut() {
                let destination = class.destination.clone();
                let has_moved = |address| self.peers.at(address) != Some(&destination);
                class.unsteer(has_moved, &mut self.changes);
            }
        }
        for (id, rate) in &schedule.direct_grants {
            if let Some(class) = self.classes.get_mut(id) {
                class.grant(*rate);
            }
        }
        self.set_paces(now);
    }

    /// Says whether there is news to report.
    pub(crate) fn read(&mut self, reading: Reading, now: Timestamp) -> bool {
        let period = now - self.last_reading;
        self.last_reading = now;
        self.unreported_traffic = reading.traffic.or(self.unreported_traffic);
        for count in reading.classes {
            if let Some(class) = self.classes.get_mut(&count.class) {
                class.count(count.sent, count.backlog);
            }
        }
        for sighting in reading.sightings {
            self.note_sighting(sighting, now);
        }
        self.remove_closed();
        for class in self.classes.values_mut() {
            class.review(period, now);
            if class.is_disused(now) {
                class.unsteer(|_| true, &mut self.changes);
            }
        }
        self.set_paces(now);
        let has_news = self.classes.values().any(|class| class.has_news(now));
        has_news
            || reading
                .traffic
                .is_some_and(|traffic| self.is_notable(traffic, now))
    }

    /// Adds what the coordinator has not heard, which in a session's first report is everything.
    pub(crate) fn add_news(&mut self, report: &mut Report, now: Timestamp) {
        for (&id, class) in &mut self.classes {
            if class.has_news(now) || (report.number == 1 && class.is_sending()) {
                report.direct.push(class.take_progress(id, now));
            }
        }
        report.traffic = self.unreported_traffic.take();
        if let Some(traffic) = report.traffic {
            self.reported_traffic = (now, traffic);
        }
    }

    fn is_notable(&self, traffic: Traffic, now: Timestamp) -> bool {
        let (then, reported) = self.reported_traffic;
        let most = (traffic.sent - reported.sent).max(traffic.received - reported.received);
        let notable = NOTABLE_TRAFFIC * self.uplink.0 * (now - then).as_secs_f64();
        most.0 as f64 > notable
    }

    fn note_sighting(&mut self, sighting: Sighting, now: Timestamp) {
        let Some(destination) = self.peers.at(sighting.address).cloned() else {
            return;
        };
        let flow = (sighting.program, destination);
        let known = self.by_flow.get(&flow).copied();
        let Some(id) = known.or_else(|| self.add_class(flow, sighting.name, now)) else {
            return;
        };
        if let Some(class) = self.classes.get_mut(&id) {
            class.steer(id, sighting.address, &mut self.changes);
            class.count_unsteered(sighting.sent);
        }
    }

    /// Past the limit of classes, traffic is left as it is.
    fn add_class(
        &mut self,
        flow: (ProgramId, Arc<str>),
        name: Arc<str>,
        now: Timestamp,
    ) -> Option<ClassId> {
        if self.classes.len() >= usize::from(limits::CLASSES) {
            return None;
        }
        let mut ids = (0..limits::CLASSES).map(ClassId);
        let id = ids.find(|id| !self.classes.contains_key(id))?;
        let pace = self.starting_rate(now).map_or(Pace::Open, Pace::AtLeast);
        let class = Class::new(flow.0, name, flow.1.clone(), pace, now);
        self.changes.push(Change::AddClass(id, pace));
        self.classes.insert(id, class);
        self.by_flow.insert(flow, id);
        Some(id)
    }

    fn remove_closed(&mut self) {
        for (id, class) in self.classes.extract_if(.., |_, class| class.is_closed()) {
            self.by_flow.remove(&(class.program, class.destination));
            self.changes.push(Change::RemoveClass(id));
        }
    }

    /// The rate of a flow that has no grant yet, or nothing if no grants hold.
    fn starting_rate(&self, now: Timestamp) -> Option<Rate> {
        let is_paced = self.paced_until.is_some_and(|until| now < until);
        is_paced.then_some(Rate(STARTING_SHARE * self.uplink.0))
    }

    fn set_paces(&mut self, now: Timestamp) {
        let starting_rate = self.starting_rate(now);
        for (&id, class) in &mut self.classes {
            if let Some(pace) = class.new_pace(starting_rate) {
                self.changes.push(Change::SetPace(id, pace));
            }
        }
    }
}
