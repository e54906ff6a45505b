use convoy_scheduler::{Bytes, Policy, Rate, Settings};

use super::*;
use crate::{
    CoflowId, CoflowSpec, Config, FlowId, FlowSpec, Hello, HostState, PROTOCOL, Payload, Permit,
    Refusal, Saved, Session, Token,
    buckets::Buckets,
    clock::Origin,
    follower::{Command, Follower},
    log::{Log, Stored, StoredHost},
};

/// What is handed out of 100 Mbit/s.
const USABLE: f64 = 11.5e6;
const CROWD: usize = 3000;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn hello(host: usize) -> Hello {
    Hello {
        name: format!("h{host}"),
        link: Rate::mbit(100.0),
        protocol: PROTOCOL,
        ..Hello::default()
    }
}

fn endless(from: usize, to: usize) -> FlowSpec {
    FlowSpec {
        source: hello(from).name,
        destination: hello(to).name,
        payload: Payload::Generated(Bytes(1 << 40)),
    }
}

struct Daemon {
    follower: Follower<Buckets>,
    session: Session,
    /// Those that have bytes ready.
    flows: Vec<FlowId>,
    is_alive: bool,
}

/// Real followers, whose messages arrive within a step.
struct Site {
    now: Timestamp,
    step: Duration,
    cluster: Cluster,
    daemons: Vec<Daemon>,
}

#[derive(Default)]
struct Counts {
    reports: usize,
    rounds: usize,
}

impl Site {
    fn new(hosts: usize, policy: Policy, step: Duration) -> Self {
        let now = Timestamp(Duration::from_secs(1000));
        let settings = Settings {
            policy,
            ..Settings::default()
        };
        let mut cluster = Cluster::new(Config::default(), settings, Saved::default(), now);
        let daemon = |host| Daemon {
            follower: Follower::new(&hello(host).name, Buckets::default()),
            session: cluster.join(hello(host), now).unwrap(),
            flows: Vec::new(),
            is_alive: true,
        };
        let daemons = (0..hosts).map(daemon).collect();
        let mut site = Self {
            now,
            step,
            cluster,
            daemons,
        };
        site.run(5 * step);
        site
    }

    /// Each of 20 hosts sends a coflow of its own to the next. The first is coflow 1.
    fn ring(policy: Policy) -> Self {
        let mut site = Self::new(20, policy, ms(1));
        for host in 0..20 {
            site.submit(endless(host, (host + 1) % 20));
        }
        site
    }

    fn crowd() -> Self {
        Self::new(CROWD, Policy::Ostb, ms(50))
    }

    fn submit(&mut self, flow: FlowSpec) -> CoflowId {
        let spec = CoflowSpec {
            flows: vec![flow],
            ..CoflowSpec::default()
        };
        let receipt = self.cluster.submit(spec, Token::default(), self.now);
        receipt.unwrap().coflow
    }

    fn run(&mut self, length: Duration) -> Counts {
        let mut counts = Counts::default();
        let end = self.now + length;
        while self.now < end {
            self.now = self.now + self.step;
            let now = self.now;
            counts.rounds += usize::from(self.cluster.tick(now));
            for host in self.cluster.take_effects().hosts {
                let daemon = &mut self.daemons[host.0 as usize];
                daemon.take_schedule(&mut self.cluster, now);
            }
            for daemon in self.daemons.iter_mut().filter(|daemon| daemon.is_alive) {
                daemon.send(now);
                if let Some(report) = daemon.follower.tick(now) {
                    counts.reports += 1;
                    let taken = self.cluster.receive_report(daemon.session, report, now);
                    taken.unwrap();
                }
            }
        }
        counts
    }

    fn time_until(&mut self, is_done: impl Fn(&Cluster) -> bool) -> Duration {
        let began = self.now;
        while !is_done(&self.cluster) {
            assert!(
                self.now - began < Duration::from_secs(20),
                "it never happened"
            );
            self.run(self.step);
        }
        self.now - began
    }
}

impl Daemon {
    fn take_schedule(&mut self, cluster: &mut Cluster, now: Timestamp) {
        let schedule = cluster.next_schedule(self.session, now).unwrap();
        let Some(schedule) = schedule.filter(|_| self.is_alive) else {
            return;
        };
        for command in self.follower.apply(schedule, now).unwrap() {
            if let Command::Send(assignment) = command {
                self.flows.push(assignment.flow);
            }
        }
    }

    fn send(&mut self, now: Timestamp) {
        let buckets = self.follower.enforcer_mut();
        for &flow in &self.flows {
            while let Permit::Send(_) = buckets.take(flow, u64::MAX, 1 << 18, now) {}
        }
    }
}

#[test]
fn bulk_is_reported_seldom_unless_the_policy_follows_bytes() {
    for (policy, expected) in [(Policy::Ostb, 10..=11), (Policy::Forecast, 95..=100)] {
        let mut site = Site::ring(policy);
        site.run(ms(1500));
        let per_host = site.run(ms(1000)).reports / site.daemons.len();
        assert!(expected.contains(&per_host), "{policy}: {per_host}");
    }
}

#[test]
fn bulk_is_demoted_as_promptly_as_ever() {
    let mut site = Site::ring(Policy::Ostb);
    let threshold = site.cluster.settings().first_threshold.0 as f64;
    for (queue, bytes) in [(1, threshold), (2, 10.0 * threshold)] {
        let summary = |cluster: &Cluster| cluster.summary(CoflowId(1)).unwrap();
        site.time_until(|cluster| summary(cluster).queue == queue);
        let late = (summary(&site.cluster).sent.0 as f64 - bytes) / USABLE;
        assert!(late < 0.021, "queue {queue} was entered {late} s late");
    }
}

#[test]
fn a_grant_that_bulk_leaves_unused_is_reported_as_promptly_as_ever() {
    let delay_under = |policy, phase: u64| {
        let mut site = Site::ring(policy);
        site.run(ms(1200 + phase));
        site.daemons[0].flows.clear();
        site.time_until(|cluster| cluster.summary(CoflowId(1)).unwrap().rate.0 < 0.9 * USABLE)
    };
    for phase in [0, 30, 60] {
        let prompt = delay_under(Policy::Forecast, phase);
        assert!(delay_under(Policy::Fifo, phase) <= prompt, "at {phase} ms");
    }
}

#[test]
fn steady_flows_cause_no_round_and_an_arrival_elsewhere_leaves_them_alone() {
    for policy in [Policy::Fifo, Policy::Ostb] {
        let mut site = Site::new(4, policy, ms(1));
        let steady = site.submit(endless(0, 1));
        site.run(ms(1000));
        assert_eq!(site.run(ms(1000)).rounds, 0, "{policy}");

        // It has changed queue since its rate was computed.
        let sent_when_granted =
            |site: &Site| site.cluster.running[&steady].flows[0].sent_when_granted;
        let arrival = site.submit(endless(2, 3));
        site.run(ms(1));
        assert_eq!(site.cluster.summary(arrival).unwrap().rate, Rate(USABLE));
        assert_eq!(sent_when_granted(&site), Bytes(0), "{policy}");

        site.submit(endless(0, 3));
        site.run(ms(1));
        assert!(sent_when_granted(&site) > Bytes(0), "{policy}");
    }
}

#[test]
fn a_crowd_of_idle_hosts_beats_seldom_and_stays_up() {
    let mut site = Site::crowd();
    site.run(ms(1000));
    let per_second = site.run(ms(3000)).reports / 3;
    assert!((4000..5000).contains(&per_second), "{per_second}");
    assert!(site.cluster.hosts().all(|host| host.state == HostState::Up));
}

#[test]
fn a_dead_host_in_a_crowd_is_noticed_as_soon_as_ever_once_it_is_wanted() {
    let mut site = Site::crowd();
    site.run(ms(1000));
    for host in 0..3 {
        site.daemons[host].is_alive = false;
    }
    site.submit(endless(3, 0));
    let successor = Hello {
        incarnation: 1,
        ..hello(1)
    };
    let refusal = site.cluster.join(successor, site.now);
    assert!(matches!(refusal, Err(Refusal::NameTaken(_))), "{refusal:?}");

    let is_silent =
        |cluster: &Cluster, host| cluster.host_state(&hello(host).name) == HostState::Silent;
    let waited = site.time_until(|cluster| is_silent(cluster, 0) && is_silent(cluster, 1));
    assert!(waited <= ms(1700), "{waited:?}");
    assert!(!is_silent(&site.cluster, 2) && !is_silent(&site.cluster, 3));
    let waited = waited + site.time_until(|cluster| is_silent(cluster, 2));
    assert!(waited <= ms(3100), "{waited:?}");
}

#[test]
fn only_a_crowd_is_spread_out_and_its_senders_come_first() {
    let pause = |daemon: &Daemon, is_first| daemon.follower.least_pause(is_first);
    let few = Site::new(500, Policy::Ostb, ms(50));
    assert!(
        few.daemons
            .iter()
            .all(|daemon| pause(daemon, false).is_zero())
    );

    let mut site = Site::crowd();
    site.submit(endless(0, 1));
    site.run(ms(1000));
    let (busy, idle) = site.daemons.split_at(2);
    assert!(busy.iter().all(|daemon| pause(daemon, false).is_zero()));
    assert!(idle.iter().all(|daemon| pause(daemon, false) == ms(1200)));
    let mut per_tenth = [0; 12];
    for daemon in idle {
        per_tenth[pause(daemon, true).as_millis() as usize / 100] += 1;
    }
    assert!(per_tenth.iter().all(|&hosts| hosts < 300), "{per_tenth:?}");
}

#[test]
fn after_a_restart_requests_wait_for_as_long_as_the_crowd_is_spread() {
    for (hosts, waits) in [(500, false), (CROWD, true)] {
        let stored_host = |host| StoredHost {
            record: crate::HostRecord {
                name: hello(host).name,
                incarnation: 0,
                link: hello(host).link,
            },
            origin: Origin::Local,
            rack: None,
        };
        let stored = Stored {
            hosts: (0..hosts).map(stored_host).collect(),
            ..Stored::default()
        };
        let mut now = Timestamp::default();
        let log = Log::new(|_| true);
        let mut cluster =
            Cluster::restore(Config::default(), Settings::default(), stored, log, now);
        for _ in 0..20 {
            now = now + ms(100);
            cluster.tick(now);
        }
        assert_eq!(cluster.awaits_hosts(&[endless(0, 1)], ms(0), now), waits);
    }
}
