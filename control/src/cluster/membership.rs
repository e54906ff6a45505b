//! Hosts joining, leaving and falling silent.

use std::{ops::Range, time::Duration};

use convoy_scheduler::{HostId, Timestamp};

use super::{Cluster, agenda::Change};
use crate::{
    Failure, FailureCode, Hello, HostRecord, PROTOCOL, Refusal, Session, Status, check_host_name,
    check_rack_name,
    clock::Origin,
    hosts::{Host, Membership, QueuedAssignment, SessionState, Shaping},
    limits,
    log::{Entry, StoredHost},
    spec::{QUOTED_CHARS, check_text, printable},
    sync::Join,
};

/// How long a host that has just joined has for its first report.
const FIRST_REPORT: Duration = Duration::from_secs(2);
/// How long a lost host stays listed.
const LISTED: Duration = Duration::from_mins(10);
/// Line rates in bytes a second. Beyond these, sums of rates would lose their precision.
pub(super) const LINK_RATES: Range<f64> = 1.0..1e18;
/// How many daemons of another protocol are remembered, and for how long.
const MISMATCHES_KEPT: usize = 100;
const MISMATCH_LIFETIME: Duration = Duration::from_hours(1);

/// Whom the coordinator must hear to know that it is not cut off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    /// No host is expected to speak, so silence is no sign of trouble.
    Nobody,
    Anybody,
    /// Hosts on other machines may be at work with each other, out of the coordinator's hearing.
    AnotherMachine,
}

/// A daemon that came with another protocol. It never became a host, so nothing else shows it.
pub(super) struct Mismatch {
    at: Timestamp,
    daemon: RefusedDaemon,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RefusedDaemon {
    pub name: String,
    pub version: String,
    pub protocol: u32,
}

/// How a joining daemon differs from the last of its name.
#[derive(Clone, Copy)]
struct Changes {
    restarted: bool,
    moved: bool,
}

impl Cluster {
    /// Admits a daemon, and queues everything that it needs to know.
    pub(crate) fn admit(
        &mut self,
        join: Join,
        origin: Origin,
        now: Timestamp,
    ) -> Result<Session, Refusal> {
        let Join {
            hello,
            features,
            last_numbers,
            held,
            shaped,
            rack,
        } = join;
        self.note_protocol(&hello, now);
        check_hello(&hello)?;
        rack.as_deref().map(check_rack_name).transpose()?;
        for feature in &features {
            check_text("a feature's name", feature)?;
        }
        check_text(
            "the interface's name",
            shaped.as_deref().unwrap_or_default(),
        )?;
        let changes = self.check_name(&hello, now)?;
        self.note_contact(origin, now);
        self.numbers.skip_past(last_numbers.coflow.0);

        let record = HostRecord {
            name: hello.name.clone(),
            incarnation: hello.incarnation,
            link: hello.link,
        };
        let mut host = Host::new(hello, self.config.utilization, self.clock.now());
        host.has_joined = true;
        host.features = features;
        host.origin = origin;
        host.rack = rack.as_deref().map(Into::into);
        let id = self.hosts.insert(host);
        if changes.restarted {
            let reason = format!(
                "the daemon on host {:?} restarted, and a stream cannot resume",
                record.name
            );
            let failure = Failure::new(FailureCode::DaemonRestarted, reason);
            self.fail_flows(
                |flow| flow.touches(id) && flow.payload.is_stream(),
                &failure,
                now,
            );
        }
        self.log.append(Entry::Host(StoredHost {
            record,
            origin,
            rack,
        }));

        let serial = self.hosts.next_serial();
        let shaping = shaped.map(|interface| Shaping {
            interface,
            ..Shaping::default()
        });
        let session = SessionState {
            serial,
            report_due: now + FIRST_REPORT,
            shaping: shaping.map(Box::new),
            ..SessionState::default()
        };
        self.hosts.begin_session(id, session);
        self.hosts.list_if_absent(id);
        self.clock
            .allow_for_spread(self.rejoin_spread(self.hosts.listed().len()));
        self.rest_direct_flows(|_, host| host == id);
        self.check_held(id, held, now);
        self.check_copies_of(id, now);
        self.check_confined_on(id, now);
        self.reassign(id, changes);
        self.note_host_changed(id, now);
        Ok(Session { host: id, serial })
    }

    /// Refuses a daemon whose name is in use, or for which there is no room.
    fn check_name(&mut self, hello: &Hello, now: Timestamp) -> Result<Changes, Refusal> {
        let Some(known) = self.hosts.get(&hello.name) else {
            if self.hosts.listed().len() >= limits::HOSTS {
                return Err(Refusal::Limit(format!(
                    "the cluster is at its limit of {} hosts",
                    limits::HOSTS
                )));
            }
            return Ok(Changes {
                restarted: false,
                moved: false,
            });
        };
        let restarted = known.hello.incarnation != hello.incarnation;
        if restarted && known.is_responsive() {
            let refusal = Refusal::NameTaken(format!(
                "another daemon, at {}, is connected as {:?}; give each daemon its own --name",
                known.address, hello.name
            ));
            // If the other is dead, that must show before this one gives up.
            self.attend_to(known.id, now);
            return Err(refusal);
        }
        let moved = !known.has_joined || *known.address != hello.address;
        Ok(Changes { restarted, moved })
    }

    /// Tells a host of its flows again and, if it has changed, the hosts that send to it.
    fn reassign(&mut self, host: HostId, changes: Changes) {
        for coflow in self.running.values_mut() {
            if coflow.has_ended() || !coflow.hosts.contains(&host) {
                continue;
            }
            for (index, flow) in (0..coflow.announced).zip(&mut coflow.flows) {
                if !flow.touches(host) {
                    continue;
                }
                let id = coflow.header.id.flow(index);
                if flow.status == Status::Failed {
                    let failure =
                        Failure::new(FailureCode::Other, "it failed while this host was away");
                    self.hosts
                        .tell(host, |outbox| outbox.stopped.push((id, Err(failure))));
                }
                if !flow.is_running() {
                    continue;
                }
                let assignment = QueuedAssignment {
                    flow: id,
                    fresh: false,
                };
                self.hosts
                    .tell(host, |outbox| outbox.assignments.push_back(assignment));
                if flow.route.source == host {
                    flow.forget_grant();
                    if changes.restarted {
                        flow.sent_last_byte = false;
                        flow.demand = None;
                    }
                } else if changes.restarted || changes.moved {
                    self.hosts.tell(flow.route.source, |outbox| {
                        outbox.assignments.push_back(assignment)
                    });
                }
            }
        }
    }

    /// Notes that a session's connection has closed.
    pub fn leave(&mut self, session: Session, now: Timestamp) {
        if self.hosts.session(session).is_err() {
            return;
        }
        let host = &mut self.hosts[session.host];
        host.hung_up = host.is_responsive();
        self.hosts.end_session(session.host);
        self.note_host_changed(session.host, now);
    }

    /// A host with no flows changes no rate, so a crowd of such hosts shares a few rounds.
    pub(super) fn note_host_changed(&mut self, id: HostId, now: Timestamp) {
        if self.rounds.has_flows(id) {
            self.agenda.hurry(Change::Host(id), now);
        } else {
            self.agenda.defer(Change::Host(id), now);
        }
    }

    /// Notes that something has been heard from a daemon or a client, which runs the contact clock.
    pub(crate) fn note_contact(&mut self, origin: Origin, now: Timestamp) {
        if origin == Origin::Remote {
            self.clock.note_remote(self.interval(), now);
        }
        if origin == Origin::Remote || self.audience != Audience::AnotherMachine {
            self.clock.note_contact(self.interval(), now);
        }
    }

    /// The host of that name, listed as one that has yet to join if it is not known.
    pub(crate) fn expect_host(&mut self, name: &str) -> HostId {
        if let Some(host) = self.hosts.get(name) {
            return host.id;
        }
        let hello = Hello {
            name: name.to_owned(),
            ..Hello::default()
        };
        self.hosts
            .insert(Host::new(hello, self.config.utilization, self.clock.now()))
    }

    pub(super) fn check_hosts(&mut self, now: Timestamp) {
        self.audience = self.current_audience();
        if self.audience == Audience::Nobody {
            self.note_contact(Origin::Local, now);
        }
        for id in self.hosts.ids() {
            self.check_host(id, now);
        }
    }

    fn current_audience(&self) -> Audience {
        let hosts = || self.hosts.slots().iter();
        let remote = || hosts().filter(|host| host.origin == Origin::Remote);
        // A host that hung up may only have lost its connection, and still be at work with another.
        let mut remote_members = remote().filter(|host| host.membership == Membership::Member);
        if remote_members.nth(1).is_some() && remote().any(Host::is_expected) {
            Audience::AnotherMachine
        } else if hosts().any(Host::is_expected) {
            Audience::Anybody
        } else {
            Audience::Nobody
        }
    }

    fn check_host(&mut self, id: HostId, now: Timestamp) {
        if let Some(session) = &mut self.hosts[id].session
            && !session.silent
            && now >= session.report_due
        {
            session.silent = true;
            self.note_host_changed(id, now);
        }
        let host = &mut self.hosts[id];
        if host.takes_orders() {
            host.last_took_orders = self.clock.now();
        }
        if host.is_responsive() {
            return;
        }
        let away = self.clock.now() - host.last_heard;
        let membership = host.membership;
        match membership {
            Membership::Member if away > self.config.host_timeout => self.lose(id, now),
            Membership::Lost if away > LISTED && !self.has_coflows(id) => self.hosts.forget(id),
            _ => {}
        }
    }

    fn has_coflows(&self, host: HostId) -> bool {
        self.running.values().any(|coflow| match coflow.is_direct {
            true => coflow.flows.iter().any(|flow| flow.touches(host)),
            false => coflow.hosts.contains(&host),
        })
    }

    fn lose(&mut self, id: HostId, now: Timestamp) {
        self.hosts[id].membership = Membership::Lost;
        self.hosts.end_session(id);
        self.hosts.unlist(id);
        self.agenda.defer(Change::Host(id), now);
        self.plan_relays(now);
        self.fail_flows(|flow| flow.touches(id), &self.loss_of(id), now);
        let name = self.hosts[id].name.to_string();
        self.log.append(Entry::HostForgotten(name));
    }

    pub(super) fn loss_of(&self, id: HostId) -> Failure {
        let name = &self.hosts[id].name;
        let timeout = self.config.host_timeout;
        let reason = format!("host {name:?} has not been heard from for {timeout:?}");
        Failure::new(FailureCode::HostLost, reason)
    }

    fn note_protocol(&mut self, hello: &Hello, now: Timestamp) {
        let name = printable(&hello.name, QUOTED_CHARS);
        self.mismatches
            .retain(|mismatch| mismatch.daemon.name != name);
        if hello.protocol == PROTOCOL {
            return;
        }
        let daemon = RefusedDaemon {
            name,
            version: printable(&hello.version, QUOTED_CHARS),
            protocol: hello.protocol,
        };
        self.mismatches.push_front(Mismatch { at: now, daemon });
        self.mismatches.truncate(MISMATCHES_KEPT);
    }

    /// The daemons lately turned away for their protocol, each with how long ago that was.
    #[doc(hidden)]
    pub fn refused_daemons(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = (&RefusedDaemon, Duration)> {
        let aged = self
            .mismatches
            .iter()
            .map(move |mismatch| (&mismatch.daemon, now - mismatch.at));
        aged.filter(|&(_, age)| age < MISMATCH_LIFETIME)
    }
}

fn check_hello(hello: &Hello) -> Result<(), Refusal> {
    check_host_name(&hello.name)?;
    check_text("the address", &hello.address)?;
    check_text("the version", &hello.version)?;
    if hello.protocol != PROTOCOL {
        return Err(Refusal::Invalid(format!(
            "the daemon (version {}) speaks protocol {} and the coordinator speaks {PROTOCOL}; run \
             the same release on both",
            hello.version, hello.protocol
        )));
    }
    let share = hello.utilization.unwrap_or(1.0);
    if !(LINK_RATES.contains(&hello.link.0) && share > 0.0 && share <= 1.0) {
        return Err(Refusal::Invalid(format!(
            "{share} of a {} link cannot be handed out",
            hello.link
        )));
    }
    Ok(())
}
