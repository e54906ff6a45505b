//! Seeded things that happen to a cluster whose coflows mostly keep to a few hosts each.

mod requests;

use std::collections::BTreeSet;

use convoy_control::{
    CoflowId, Failure, FailureCode, FlowId, FlowView, Hello, PROTOCOL, Progress, Status, features,
    sync::{Activity, ClassId, DirectProgress, Join, Report, Traffic},
};
use convoy_scheduler::{Bytes, Rate};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use crate::twins::Twins;

const HOSTS: usize = 18;
/// The hosts of a rack, among which most coflows stay.
const GROUP: usize = 3;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Event {
    Submit,
    SubmitStreams,
    SubmitCopy,
    Direct,
    Traffic,
    AddFlow,
    Progress,
    Demand,
    Drain,
    Arrive,
    Fail,
    Cancel,
    ChangeTerms,
    Leave,
    Join,
    Silence,
    SetUplink,
    SetShare,
}

/// Each with how often it happens.
const EVENTS: &[(Event, usize)] = &[
    (Event::Submit, 5),
    (Event::SubmitStreams, 1),
    (Event::SubmitCopy, 1),
    (Event::Direct, 2),
    (Event::Traffic, 2),
    (Event::AddFlow, 1),
    (Event::Progress, 14),
    (Event::Demand, 2),
    (Event::Drain, 2),
    (Event::Arrive, 6),
    (Event::Fail, 1),
    (Event::Cancel, 1),
    (Event::ChangeTerms, 1),
    (Event::Leave, 1),
    (Event::Join, 3),
    (Event::Silence, 1),
    (Event::SetUplink, 1),
    (Event::SetShare, 1),
];

pub(crate) struct Events {
    rng: ChaCha8Rng,
    /// The hosts that send no heartbeats.
    silent: BTreeSet<usize>,
    /// What interfaces have counted.
    traffic: Bytes,
}

fn name(host: usize) -> String {
    format!("h{host}")
}

fn rack(host: usize) -> String {
    format!("r{}", host / GROUP)
}

impl Events {
    /// The last group's hosts join only later.
    pub(crate) fn new(seed: u64, twins: &mut Twins) -> Self {
        let mut events = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            silent: BTreeSet::new(),
            traffic: Bytes(0),
        };
        for host in 0..HOSTS - GROUP {
            events.join(host, twins);
        }
        events.set_share(twins);
        events
    }

    /// Has hosts beat, and a few things happen.
    pub(crate) fn next_step(&mut self, twins: &mut Twins) -> Vec<Event> {
        for host in (0..HOSTS).filter(|host| !self.silent.contains(host)) {
            twins.report(&name(host), Report::default());
        }
        let weighted = |&(event, weight): &(Event, usize)| vec![event; weight];
        let all: Vec<Event> = EVENTS.iter().flat_map(weighted).collect();
        let mut happened = Vec::new();
        for _ in 0..self.rng.random_range(1..=2) {
            let event = self.pick(&all);
            self.carry_out(event, twins);
            happened.push(event);
        }
        happened
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    /// A request that is refused is refused by both twins, and is as good a test as any.
    fn carry_out(&mut self, event: Event, twins: &mut Twins) {
        let host = self.rng.random_range(0..HOSTS);
        match event {
            Event::Submit => self.submit(host, false, twins),
            Event::SubmitStreams => self.submit(host, true, twins),
            Event::SubmitCopy => self.submit_copy(host, twins),
            Event::Direct => self.report_direct(host, twins),
            Event::Traffic => self.report_traffic(host, twins),
            Event::Leave => twins.leave(&name(host)),
            Event::Join => self.join(host, twins),
            Event::Silence => {
                self.silent = BTreeSet::from([host]);
            }
            Event::SetUplink => {
                let uplink = self.pick(&[None, Some(Rate(5e6)), Some(Rate(2e7))]);
                twins
                    .both(|state, now| state.cluster.set_uplink(&rack(host), uplink, now).unwrap());
            }
            Event::SetShare => self.set_share(twins),
            _ => {
                if let Some((id, flow)) = self.running_flow(twins) {
                    self.carry_out_on(event, id, &flow, twins);
                }
            }
        }
    }

    fn carry_out_on(&mut self, event: Event, id: FlowId, flow: &FlowView, twins: &mut Twins) {
        let size = flow.spec.payload.size();
        let mut progress = Progress {
            flow: id,
            sent: flow.sent,
            size: self.pick(&[None, Some(Bytes(500_000_000))]),
            demand: None,
            drained: false,
            shortfall: Bytes(0),
        };
        let mut report = Report::default();
        let relay = twins
            .cluster()
            .relays(id.coflow(), id.index()..id.index() + 1)
            .pop();
        let mut reporter = relay.as_ref().map_or(&flow.spec.source, |(_, relay)| relay);
        match event {
            Event::Progress => {
                let more = Bytes(self.pick(&[100_000, 4_000_000, 60_000_000]));
                progress.sent += more;
                report.progress.push(progress);
            }
            Event::Demand => {
                progress.demand = Some(Rate(self.pick(&[0.0, 1e5])));
                report.progress.push(progress);
            }
            Event::Drain => {
                progress.drained = true;
                report.progress.push(progress);
            }
            Event::Arrive => {
                reporter = &flow.spec.destination;
                report.received.push((id, size.unwrap_or(flow.sent)));
            }
            Event::Fail => {
                let failure = Failure::new(FailureCode::Other, "it broke");
                report.failed.push((id, failure));
            }
            _ => return self.ask_about(event, id.coflow(), twins),
        }
        twins.report(reporter, report);
    }

    fn running_flow(&mut self, twins: &Twins) -> Option<(FlowId, FlowView)> {
        let cluster = twins.cluster();
        let mut running = Vec::new();
        for summary in cluster.running(CoflowId(u64::MAX)) {
            let flows = cluster.flows(summary.id, 0..u32::MAX)?.into_iter();
            let flows = flows.filter(|flow| flow.status == Status::Running);
            running.extend(flows.map(|flow| (summary.id.flow(flow.index), flow)));
        }
        running.choose(&mut self.rng).cloned()
    }

    fn join(&mut self, host: usize, twins: &mut Twins) {
        let hello = Hello {
            name: name(host),
            address: format!("{}:1", name(host)),
            link: Rate(self.rng.random_range(1e7..2e7)),
            protocol: PROTOCOL,
            ..Hello::default()
        };
        twins.join(&Join {
            hello,
            features: features::all(),
            rack: Some(rack(host)),
            shaped: Some("eth0".into()),
            ..Join::default()
        });
    }

    /// A program on the host sends to a host of its group.
    fn report_direct(&mut self, host: usize, twins: &mut Twins) {
        let destination = self.neighbour(host);
        let activities = [
            Activity::Idle,
            Activity::Limited(Rate(1e5)),
            Activity::Backlogged,
        ];
        let progress = DirectProgress {
            class: ClassId(destination as u16),
            name: format!("program{}", host / GROUP).into(),
            destination: name(destination).into(),
            more: Bytes(self.pick(&[0, 6_000_000])),
            activity: self.pick(&activities),
            least: Rate(0.0),
        };
        let report = Report {
            direct: vec![progress],
            ..Report::default()
        };
        twins.report(&name(host), report);
    }

    fn report_traffic(&mut self, host: usize, twins: &mut Twins) {
        let more = Bytes(self.pick(&[0, 5_000_000]));
        self.traffic += more;
        let report = Report {
            traffic: Some(Traffic {
                sent: self.traffic,
                received: self.traffic,
            }),
            ..Report::default()
        };
        twins.report(&name(host), report);
    }

    /// Some host of the same group.
    fn neighbour(&mut self, host: usize) -> usize {
        host - host % GROUP + self.rng.random_range(0..GROUP)
    }
}
