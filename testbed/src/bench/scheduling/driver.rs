//! Stands in for daemons that use all of their grants, against the coordinator's state machine and
//! with no network.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use convoy_control::{
    Cluster, CoflowSpec, Config, FlowId, FlowSpec, Hello, PROTOCOL, Payload, Progress, Report,
    Saved, Session, Token, coordinator::ShareChange, terms::DEFAULT_TENANT,
};
use convoy_scheduler::{Bytes, Flow, Rate, Settings, Timestamp};
use convoy_simulator::SchedulingLoad;

use crate::bench::{
    Error,
    timing::{ENDLESS_BYTES, ms},
};

pub(super) struct Driver {
    cluster: Cluster,
    daemons: Vec<Daemon>,
    /// How many intervals have been run.
    intervals: u32,
}

/// What the coordinator spent on one interval.
#[derive(Default)]
pub(super) struct Times {
    pub(super) reports_ms: f64,
    pub(super) round_ms: f64,
    pub(super) schedules_ms: f64,
}

struct Daemon {
    session: Session,
    /// The flows that it sends.
    flows: HashMap<FlowId, Sending>,
}

struct Sending {
    sent: Bytes,
    grant: Rate,
}

impl Driver {
    pub(super) fn new(load: &SchedulingLoad, hosts: usize) -> Result<Self, Error> {
        let start = Timestamp::default();
        let mut driver = Self {
            cluster: Cluster::new(
                Config::default(),
                Settings::default(),
                Saved::default(),
                start,
            ),
            daemons: Vec::new(),
            intervals: 0,
        };
        for host in 0..hosts {
            driver.join(host, start)?;
        }
        for flows in load.flows() {
            driver.submit(flows, start)?;
        }
        Ok(driver)
    }

    fn join(&mut self, host: usize, now: Timestamp) -> Result<(), Error> {
        let hello = Hello {
            name: format!("h{host}"),
            link: Rate::mbit(1000.0),
            protocol: PROTOCOL,
            ..Hello::default()
        };
        let session = self.cluster.join(hello, now)?;
        let flows = HashMap::new();
        self.daemons.push(Daemon { session, flows });
        Ok(())
    }

    fn submit(&mut self, flows: &[Flow], now: Timestamp) -> Result<(), Error> {
        let specs = flows.iter().map(|flow| FlowSpec {
            source: format!("h{}", flow.route.source.0),
            destination: format!("h{}", flow.route.destination.0),
            // No flow finishes, so every interval has all of them.
            payload: Payload::Generated(Bytes(ENDLESS_BYTES)),
        });
        let spec = CoflowSpec {
            flows: specs.collect(),
            ..CoflowSpec::default()
        };
        let coflow = self.cluster.submit(spec, Token::default(), now)?.coflow;
        for (index, flow) in (0..).zip(flows) {
            let sending = Sending {
                sent: flow.sent,
                grant: Rate(0.0),
            };
            let daemon = &mut self.daemons[flow.route.source.0 as usize];
            daemon.flows.insert(coflow.flow(index), sending);
        }
        Ok(())
    }

    /// Every daemon reports, the coordinator computes every rate, and every daemon takes its schedule.
    pub(super) fn run_interval(&mut self) -> Result<Times, Error> {
        self.intervals += 1;
        let sync = Config::default().sync;
        let now = Timestamp(sync * self.intervals);
        let cluster = &mut self.cluster;
        let mut times = Times::default();

        for daemon in &mut self.daemons {
            let report = daemon.send_for(sync, self.intervals.into());
            timed(&mut times.reports_ms, || {
                cluster.report(daemon.session, report, now)
            })?;
        }
        // Left alone, it would compute only what has changed, which is mostly nothing.
        cluster.set_tenant(DEFAULT_TENANT, ShareChange::default(), now)?;
        let ran_round = timed(&mut times.round_ms, || cluster.tick(now));
        if !ran_round {
            return Err(Error::Failed("an interval passed without a round".into()));
        }
        cluster.take_effects();
        for daemon in &mut self.daemons {
            let session = daemon.session;
            while let Some(schedule) =
                timed(&mut times.schedules_ms, || cluster.schedule(session, now))?
            {
                for (flow, grant) in schedule.grants {
                    daemon.set_grant(flow, grant);
                }
            }
        }
        Ok(times)
    }
}

impl Daemon {
    /// Uses every grant for one interval, and gives the report on that. The first report has every
    /// flow, and later ones only those that moved.
    fn send_for(&mut self, interval: Duration, report_number: u64) -> Report {
        let mut progress = Vec::new();
        for (&flow, sending) in &mut self.flows {
            if report_number == 1 || sending.grant.0 > 0.0 {
                sending.sent += Bytes((sending.grant.0 * interval.as_secs_f64()) as u64);
                progress.push(Progress {
                    flow,
                    sent: sending.sent,
                    size: None,
                    demand: None,
                    drained: false,
                    shortfall: Bytes(0),
                });
            }
        }
        Report {
            number: report_number,
            sending: true,
            progress,
            ..Report::default()
        }
    }

    fn set_grant(&mut self, flow: FlowId, grant: Rate) {
        if let Some(sending) = self.flows.get_mut(&flow) {
            sending.grant = grant;
        }
    }
}

/// Does `work`, and adds the time that it took to a total.
fn timed<T>(total_ms: &mut f64, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    *total_ms += ms(began.elapsed());
    outcome
}
