//! Hosts joining, leaving and falling silent.

use std::time::Duration;

use convoy_scheduler::{HostId, Timestamp};

use super::{
    Cluster,
    coflow::Flow,
    host::{Host, Line, Presence},
};
use crate::{
    FlowId, Hello, HostRecord, HostState, PROTOCOL, Record, Refusal, Status, check_host_name,
    limits, spec::check_text,
};

/// How long a host that has just joined has for its first report.
const FIRST_REPORT: Duration = Duration::from_secs(2);
/// How long a lost host stays listed.
const LISTED: Duration = Duration::from_secs(600);

/// One connection of one daemon. It means nothing once another has taken its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Session {
    pub host: HostId,
    pub(super) number: u64,
}

impl Cluster {
    /// Admits a daemon, and queues everything that it needs to know.
    pub fn join(&mut self, hello: Hello, now: Timestamp) -> Result<Session, Refusal> {
        check_hello(&hello)?;
        let known = self
            .host_ids
            .get(hello.name.as_str())
            .map(|&id| self.host(id));
        let restarted = known.is_some_and(|host| host.hello.incarnation != hello.incarnation);
        if let Some(holder) = known.filter(|host| restarted && host.is_responsive()) {
            return Err(Refusal::NameTaken(format!(
                "another daemon, at {}, is connected as {:?}; give each daemon its own --name",
                holder.address, hello.name
            )));
        }
        if known.is_none() && self.host_ids.len() >= limits::HOSTS {
            return Err(Refusal::Limit(format!(
                "the cluster is at its limit of {} hosts",
                limits::HOSTS
            )));
        }
        let moved = known.is_some_and(|host| *host.address != hello.address);
        let record = HostRecord {
            name: hello.name.clone(),
            incarnation: hello.incarnation,
            link: hello.link,
        };
        let id = self.seat(hello, now);
        if restarted {
            let reason = format!(
                "the daemon on host {:?} restarted, and a stream cannot resume",
                record.name
            );
            self.fail_flows(
                |flow| flow.touches(id) && flow.payload.is_stream(),
                &reason,
                now,
            );
        }
        self.record(Record::Host(record));

        self.sessions += 1;
        let host = &mut self.hosts[id.0 as usize];
        host.line = Some(Line {
            session: self.sessions,
            deadline: now + FIRST_REPORT,
            ..Line::default()
        });
        host.wake(&mut self.effects);
        self.reassign(id, restarted, restarted || moved);
        self.cadence.hurry(now);
        Ok(Session {
            host: id,
            number: self.sessions,
        })
    }

    /// Gives a host its old place, a vacant one or a new one.
    pub(super) fn seat(&mut self, hello: Hello, now: Timestamp) -> HostId {
        let id = self
            .host_ids
            .get(hello.name.as_str())
            .copied()
            .unwrap_or_else(|| {
                let vacant = self
                    .hosts
                    .iter()
                    .position(|host| host.presence == Presence::Forgotten);
                HostId(vacant.unwrap_or(self.hosts.len()) as u32)
            });
        let host = Host::new(id, hello, self.config.utilization, now);
        self.host_ids.insert(host.name.clone(), id);
        match self.hosts.get_mut(id.0 as usize) {
            Some(place) => *place = host,
            None => self.hosts.push(host),
        }
        id
    }

    /// Tells a host of its flows again and, if it has `changed`, the hosts that send to it.
    fn reassign(&mut self, id: HostId, restarted: bool, changed: bool) {
        let coflows = self.running.values_mut();
        for coflow in coflows.filter(|coflow| coflow.result.is_none() && coflow.hosts.contains(&id))
        {
            for (index, flow) in coflow.flows.iter_mut().enumerate() {
                if flow.status == Status::Failed && flow.touches(id) {
                    let stop = (
                        coflow.header.id.flow(index as u32),
                        "it failed while this host was away".into(),
                    );
                    self.hosts[id.0 as usize]
                        .tell(&mut self.effects, |line| line.stopped.push(stop));
                }
                if !flow.is_running() || !flow.touches(id) {
                    continue;
                }
                let assign = |line: &mut Line| {
                    line.assignments
                        .push_back((coflow.header.id.flow(index as u32), false));
                };
                self.hosts[id.0 as usize].tell(&mut self.effects, assign);
                if flow.route.source == id {
                    (flow.grant, flow.grant_queued, flow.assigned) = (None, false, false);
                    if restarted {
                        (flow.drained, flow.demand) = (false, None);
                    }
                } else if changed {
                    self.hosts[flow.route.source.0 as usize].tell(&mut self.effects, assign);
                }
            }
        }
    }

    /// Notes that a session's connection has closed.
    pub fn leave(&mut self, session: Session, now: Timestamp) {
        if self.line(session).is_some() {
            self.hosts[session.host.0 as usize].line = None;
            self.cadence.hurry(now);
        }
    }

    pub(super) fn line(&mut self, session: Session) -> Option<&mut Line> {
        let host = self.hosts.get_mut(session.host.0 as usize)?;
        host.line
            .as_mut()
            .filter(|line| line.session == session.number)
    }

    pub(super) fn patrol_hosts(&mut self, now: Timestamp) {
        for index in 0..self.hosts.len() {
            let host = &mut self.hosts[index];
            if let Some(line) = host
                .line
                .as_mut()
                .filter(|line| !line.silent && now >= line.deadline)
            {
                line.silent = true;
                self.cadence.hurry(now);
            }
            if host.is_responsive() {
                continue;
            }
            let (id, name, away) = (host.id, host.name.clone(), now - host.heard);
            match host.presence {
                Presence::Member if away > self.config.host_timeout => {
                    host.presence = Presence::Lost;
                    host.wake(&mut self.effects);
                    host.line = None;
                    let timeout = self.config.host_timeout;
                    let reason = format!("host {name:?} has not been heard from for {timeout:?}");
                    self.fail_flows(|flow| flow.touches(id), &reason, now);
                    self.record(Record::HostForgotten(name.to_string()));
                }
                Presence::Lost
                    if away > LISTED
                        && !self
                            .running
                            .values()
                            .any(|coflow| coflow.hosts.contains(&id)) =>
                {
                    host.presence = Presence::Forgotten;
                    self.host_ids.remove(&name);
                }
                _ => {}
            }
        }
    }

    fn fail_flows(&mut self, doomed: impl Fn(&Flow) -> bool, reason: &str, now: Timestamp) {
        let mut flows: Vec<FlowId> = Vec::new();
        for (id, coflow) in &self.running {
            let indexes = coflow
                .live
                .iter()
                .filter(|&&index| doomed(&coflow.flows[index as usize]));
            flows.extend(indexes.map(|&index| id.flow(index)));
        }
        for flow in flows {
            self.fail_flow(flow, reason, now);
        }
    }

    /// The host of that name, if it can take a new flow.
    pub(super) fn available(&self, name: &str) -> Result<HostId, Refusal> {
        check_host_name(name)?;
        let host = self.host_ids.get(name).map(|&id| self.host(id));
        let problem = match host.map(|host| (host.id, host.state())) {
            // Silence is usually brief, and the flows fail in time if it is not.
            Some((id, HostState::Up | HostState::Silent)) => return Ok(id),
            Some((_, HostState::Draining)) => "is shutting down",
            Some((_, HostState::Down)) | None => "is not connected",
        };
        const SHOWN: usize = 20;
        let connected = self
            .host_ids
            .iter()
            .filter(|(_, id)| self.host(**id).line.is_some());
        let names: Vec<&str> = connected.map(|(name, _)| &**name).collect();
        let others = match names.len() {
            0 => "no hosts are connected; start one with `convoy daemon --name NAME`".to_owned(),
            1..=SHOWN => format!("connected hosts are {}", names.join(", ")),
            all => format!(
                "connected hosts are {} and {} more",
                names[..SHOWN].join(", "),
                all - SHOWN
            ),
        };
        Err(Refusal::HostAbsent(format!(
            "host {name:?} {problem}; {others}"
        )))
    }
}

fn check_hello(hello: &Hello) -> Result<(), Refusal> {
    check_host_name(&hello.name)?;
    check_text("the address", &hello.address)?;
    check_text("the version", &hello.version)?;
    if hello.protocol != PROTOCOL {
        return Err(Refusal::Invalid(format!(
            "the daemon (version {}) speaks protocol {} and the coordinator speaks {PROTOCOL}; run the same release on both",
            hello.version, hello.protocol
        )));
    }
    let share = hello.utilization.unwrap_or(1.0);
    if !((1.0..1e18).contains(&hello.link.0) && share > 0.0 && share <= 1.0) {
        return Err(Refusal::Invalid(format!(
            "{share} of a {} link cannot be handed out",
            hello.link
        )));
    }
    Ok(())
}
