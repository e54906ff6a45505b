//! The time to compute rates, alone and as a part of the coordinator's work in one interval.

use std::{collections::HashMap, time::Instant};

use convoy_control::{
    Cluster, CoflowSpec, Config, FlowId, FlowSpec, Hello, PROTOCOL, Payload, Progress, Report,
    Saved, Session, Token,
};
use convoy_scheduler::{Bytes, Policy, Rate, Settings, Timestamp};
use convoy_simulator::SchedulingLoad;

use super::{Error, Row, Setup, Target, timing::ms};

const HOSTS: usize = 150;
const SAMPLES_PER_REPEAT: usize = 5;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let (flows, samples) = (setup.size(100_000, 500), setup.repeats * SAMPLES_PER_REPEAT);
    let mut loads = [flows, 10 * flows].map(|flows| SchedulingLoad::new(HOSTS, flows));
    let mut rows = Vec::new();
    for policy in [Policy::Ostb, Policy::Forecast] {
        let [small, large] = loads
            .each_mut()
            .map(|load| load.time(policy, samples).into_iter().map(ms));
        let small = Row::new(format!("{policy}, {flows} flows"), "ms", small);
        let large =
            Row::new(format!("{policy}, {} flows", 10 * flows), "ms", large).against(&small);
        rows.extend([
            small.target(Target::AtMost(5.0)),
            large.target(Target::AtMost(12.0)),
        ]);
    }
    for (load, flows) in loads.iter().zip([flows, 10 * flows]) {
        let mut driver = Driver::new(load)?;
        // The first intervals hand out every flow, and size the scratch space.
        let intervals = (0..3 + samples)
            .map(|_| driver.interval())
            .collect::<Result<Vec<_>, _>>()?;
        for (step, what) in ["taking reports", "a round", "building schedules"]
            .into_iter()
            .enumerate()
        {
            let times = intervals[3..].iter().map(|times| times[step]);
            rows.push(Row::new(format!("{what}, {flows} flows"), "ms", times));
        }
    }
    Ok(rows)
}

/// The bytes sent and the grant of each flow that a host sends.
type Sending = HashMap<FlowId, (Bytes, Rate)>;

/// Plays daemons that use all of their grants against the coordinator's state machine, with no network.
struct Driver {
    cluster: Cluster,
    hosts: Vec<(Session, Sending)>,
    intervals: u32,
}

impl Driver {
    fn new(load: &SchedulingLoad) -> Result<Self, Error> {
        let now = Timestamp::default();
        let mut cluster = Cluster::new(
            Config::default(),
            Settings::default(),
            Saved::default(),
            now,
        );
        let mut hosts = Vec::new();
        for host in 0..HOSTS {
            let hello = Hello {
                name: format!("h{host}"),
                link: Rate::mbit(1000.0),
                protocol: PROTOCOL,
                ..Hello::default()
            };
            hosts.push((cluster.join(hello, now)?, HashMap::new()));
        }
        for flows in load.flows() {
            let specs = flows.iter().map(|flow| FlowSpec {
                source: format!("h{}", flow.route.source.0),
                destination: format!("h{}", flow.route.destination.0),
                // Too long to finish, so that every interval has all of the flows.
                payload: Payload::Generated(Bytes(1 << 40)),
            });
            let spec = CoflowSpec {
                flows: specs.collect(),
                ..CoflowSpec::default()
            };
            let id = cluster.submit(spec, Token::default(), now)?.coflow;
            for (index, flow) in (0..).zip(flows) {
                hosts[flow.route.source.0 as usize]
                    .1
                    .insert(id.flow(index), (flow.sent, Rate(0.0)));
            }
        }
        Ok(Self {
            cluster,
            hosts,
            intervals: 0,
        })
    }

    /// The milliseconds spent on reports, on the round and on schedules.
    fn interval(&mut self) -> Result<[f64; 3], Error> {
        self.intervals += 1;
        let (sync, number) = (Config::default().sync, self.intervals.into());
        let now = Timestamp(sync * self.intervals);
        let mut times = [0.0; 3];
        for (session, flows) in &mut self.hosts {
            let moved = flows
                .iter_mut()
                .filter(|(_, (_, rate))| number == 1 || rate.0 > 0.0);
            let progress = moved.map(|(&flow, (sent, rate))| {
                *sent += Bytes((rate.0 * sync.as_secs_f64()) as u64);
                Progress {
                    flow,
                    sent: *sent,
                    size: None,
                    demand: None,
                    drained: false,
                    shortfall: Bytes(0),
                }
            });
            let report = Report {
                number,
                sending: true,
                progress: progress.collect(),
                ..Report::default()
            };
            timed(&mut times[0], || self.cluster.report(*session, report, now))?;
        }
        if !timed(&mut times[1], || self.cluster.tick(now)) {
            return Err(Error::Failed("an interval passed without a round".into()));
        }
        self.cluster.take_effects();
        for (session, flows) in &mut self.hosts {
            while let Some(schedule) =
                timed(&mut times[2], || self.cluster.schedule(*session, now))?
            {
                for (flow, grant) in schedule.grants {
                    flows.entry(flow).and_modify(|(_, rate)| *rate = grant);
                }
            }
        }
        Ok(times)
    }
}

fn timed<T>(total_ms: &mut f64, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    *total_ms += ms(began.elapsed());
    outcome
}
