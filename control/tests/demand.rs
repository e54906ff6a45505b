//! How grants follow what streams can use, between the real state machines on a simulated clock.

#![allow(clippy::unwrap_used)]

use std::{collections::BTreeMap, time::Duration};

use convoy_control::{
    Action, Agent, Cluster, CoflowSpec, Config, FlowId, FlowSpec, Hello, PROTOCOL, Payload, Permit,
    Saved, Session, Summary, Token,
};
use convoy_scheduler::{Bytes, Policy, Rate, Settings, Timestamp};

/// What is handed out of 100 Mbit/s.
const USABLE: f64 = 11.5e6;
const UNLIMITED: f64 = 1e12;
/// As far as a daemon reads ahead of a stream.
const READ_AHEAD: f64 = 256e3;
const ENDLESS: Payload = Payload::Generated(Bytes(1 << 40));

fn hello(name: &str) -> Hello {
    let (address, link) = (format!("{name}:1"), Rate::mbit(100.0));
    Hello {
        name: name.into(),
        address,
        link,
        protocol: PROTOCOL,
        ..Hello::default()
    }
}

fn connection(request_pace: f64, reply_pace: f64) -> [(Payload, f64); 2] {
    [
        (
            Payload::Request {
                target: "store:80".into(),
            },
            request_pace,
        ),
        (Payload::Reply, reply_pace),
    ]
}

struct Source {
    host: usize,
    /// Bytes a second that it produces.
    pace: f64,
    ready: f64,
    sent: u64,
}

/// Two hosts whose messages arrive within a millisecond.
struct Pair {
    now: Timestamp,
    cluster: Cluster,
    hosts: [(Agent, Session); 2],
    sources: BTreeMap<FlowId, Source>,
    /// Each flow that a host has been told to stop, with the reason.
    stops: Vec<(usize, FlowId, String)>,
}

impl Pair {
    fn new(policy: Policy) -> Self {
        let now = Timestamp(Duration::from_secs(1000));
        let settings = Settings {
            policy,
            ..Settings::default()
        };
        let mut cluster = Cluster::new(Config::default(), settings, Saved::default(), now);
        let hosts =
            ["0", "1"].map(|name| (Agent::new(name), cluster.join(hello(name), now).unwrap()));
        let mut pair = Self {
            now,
            cluster,
            hosts,
            sources: BTreeMap::new(),
            stops: Vec::new(),
        };
        pair.run(10);
        pair
    }

    /// Submits one coflow, whose flows go from host 0 to host 1 and back in turn.
    fn submit<const N: usize>(&mut self, flows: [(Payload, f64); N]) -> [FlowId; N] {
        let shared = flows[0].0.is_stream();
        let specs = flows
            .iter()
            .zip([("0", "1"), ("1", "0")])
            .map(|((payload, _), (from, to))| FlowSpec {
                source: from.into(),
                destination: to.into(),
                payload: payload.clone(),
            });
        let spec = CoflowSpec {
            flows: specs.collect(),
            shared,
            ..CoflowSpec::default()
        };
        let coflow = self
            .cluster
            .submit(spec, Token::default(), self.now)
            .unwrap()
            .coflow;
        std::array::from_fn(|host| {
            let flow = coflow.flow(host as u32);
            self.sources.insert(
                flow,
                Source {
                    host,
                    pace: flows[host].1,
                    ready: 0.0,
                    sent: 0,
                },
            );
            flow
        })
    }

    fn pace(&mut self, flow: FlowId, pace: f64) {
        self.sources.get_mut(&flow).unwrap().pace = pace;
    }

    fn summary(&self, flow: FlowId) -> Summary {
        self.cluster.summary(flow.coflow()).unwrap()
    }

    fn report(&mut self) {
        for (agent, session) in &mut self.hosts {
            if let Some(report) = agent.tick(self.now) {
                self.cluster.report(*session, report, self.now).unwrap();
            }
        }
    }

    fn run(&mut self, millis: u64) {
        for _ in 0..millis {
            self.now = self.now + Duration::from_millis(1);
            self.cluster.tick(self.now);
            self.cluster.take_effects();
            for (host, (agent, session)) in self.hosts.iter_mut().enumerate() {
                if let Some(schedule) = self.cluster.schedule(*session, self.now).unwrap() {
                    for action in agent.apply(schedule, self.now).unwrap() {
                        if let Action::Stop(flow, reason) | Action::Forget(flow, reason) = action {
                            self.stops.push((host, flow, reason));
                        }
                    }
                }
            }
            for (&flow, source) in &mut self.sources {
                source.ready = (source.ready + source.pace / 1000.0).min(READ_AHEAD);
                if source.ready >= 1.0
                    && let Permit::Send(bytes) = self.hosts[source.host].0.take(
                        flow,
                        source.ready as u64,
                        u64::MAX,
                        self.now,
                    )
                {
                    source.ready -= bytes as f64;
                    source.sent += bytes;
                }
            }
            self.report();
        }
    }

    /// The share of the link that each flow really uses over the next `millis`.
    fn shares<const N: usize>(&mut self, flows: [FlowId; N], millis: u64) -> [f64; N] {
        let before = flows.map(|flow| self.sources[&flow].sent);
        self.run(millis);
        let capacity = USABLE * millis as f64 / 1000.0;
        std::array::from_fn(|at| (self.sources[&flows[at]].sent - before[at]) as f64 / capacity)
    }
}

/// A stream in the top queue, and a demoted bulk flow on the same route. Aalo's order is strict.
fn stream_above_bulk(pace: f64) -> (Pair, [FlowId; 2]) {
    let mut pair = Pair::new(Policy::Aalo);
    let [bulk] = pair.submit([(ENDLESS, UNLIMITED)]);
    pair.run(1500);
    let [stream] = pair.submit([(Payload::Stream, pace)]);
    pair.run(50);
    assert!(pair.summary(stream).queue < pair.summary(bulk).queue);
    (pair, [stream, bulk])
}

#[test]
fn an_idle_stream_gives_its_rate_back_and_regains_it_within_a_few_syncs() {
    let (mut pair, flows @ [stream, _]) = stream_above_bulk(UNLIMITED);
    for round in 0..3 {
        let [busy, _] = pair.shares(flows, 50);
        assert!(busy > 0.85, "round {round}: the stream got {busy}");

        pair.pace(stream, 0.0);
        while pair.sources[&stream].ready >= 1.0 {
            pair.run(1);
        }
        pair.run(50);
        let [_, bulk] = pair.shares(flows, 100 + 7 * round);
        assert!(bulk > 0.97, "round {round}: the bulk flow got {bulk}");

        pair.pace(stream, UNLIMITED);
        pair.run(10);
    }
}

#[test]
fn a_stream_from_a_slow_source_keeps_up_and_leaves_the_rest() {
    for share in [0.001, 0.1, 0.4] {
        let (mut pair, flows @ [stream, _]) = stream_above_bulk(share * USABLE);
        pair.run(50);
        let [slow, bulk] = pair.shares(flows, 1000);
        assert!(
            slow > 0.97 * share && slow + bulk > 0.97 - 0.3 * share,
            "at {share}: {slow} and {bulk}"
        );

        pair.pace(stream, UNLIMITED);
        pair.run(30);
        let [fast, _] = pair.shares(flows, 100);
        assert!(fast > 0.85, "after {share}: {fast}");
    }
}

#[test]
fn each_direction_of_a_connection_is_paced_and_charged_to_its_sender() {
    let mut pair = Pair::new(Policy::Ostb);
    let flows = pair.submit(connection(USABLE / 10.0, UNLIMITED));
    pair.run(100);
    let [request, reply] = pair.shares(flows, 500);
    assert!(
        (0.095..0.105).contains(&request) && (0.98..1.02).contains(&reply),
        "{request} and {reply}"
    );
    let sending: Vec<f64> = pair
        .cluster
        .hosts()
        .map(|host| host.sending.0 / USABLE)
        .collect();
    assert!(sending[0] < 0.2 && sending[1] > 0.98, "{sending:?}");
}

#[test]
fn the_last_stream_in_order_advances_under_constant_load_under_every_policy() {
    for &policy in Policy::ALL {
        let mut pair = Pair::new(policy);
        let [stream] = pair.submit([(Payload::Stream, UNLIMITED)]);
        pair.run(1000);
        for _ in 0..10 {
            pair.submit([(ENDLESS, UNLIMITED)]);
            let [share] = pair.shares([stream], 250);
            assert!(share * USABLE > 10_000.0, "{policy}: {share}");
        }
        assert_eq!(
            pair.summary(stream).restarts,
            0,
            "being held back is not being idle"
        );
    }
}

#[test]
fn a_connection_returns_to_the_top_queue_after_idleness_but_not_after_a_pause() {
    for (idle_ms, expected) in [(300, (1, 0)), (700, (0, 1))] {
        let mut pair = Pair::new(Policy::Aalo);
        let [stream] = pair.submit([(Payload::Stream, UNLIMITED)]);
        pair.run(1500);
        pair.pace(stream, 0.0);
        pair.run(idle_ms);
        pair.pace(stream, UNLIMITED);
        pair.run(50);
        let Summary {
            queue, restarts, ..
        } = pair.summary(stream);
        assert_eq!((queue, restarts), expected, "after {idle_ms} ms");
    }
}

#[test]
fn a_connection_back_from_idleness_goes_before_a_demoted_coflow_at_once() {
    let mut pair = Pair::new(Policy::Aalo);
    let [bulk] = pair.submit([(ENDLESS, UNLIMITED)]);
    let [stream] = pair.submit([(Payload::Stream, UNLIMITED)]);
    while pair.summary(stream).queue == 0 {
        pair.run(10);
    }
    pair.pace(stream, 0.0);
    while pair.sources[&stream].ready >= 1.0 {
        pair.run(10);
    }
    pair.run(1000);
    pair.pace(stream, UNLIMITED);
    pair.run(30);
    let [share, _] = pair.shares([stream, bulk], 100);
    assert!(share > 0.85, "{share}");
}

#[test]
fn a_connection_is_wide_only_if_both_directions_carry_more_than_chatter() {
    for (request_pace, expected) in [(1000.0, false), (UNLIMITED, true)] {
        let mut pair = Pair::new(Policy::Ostb);
        let [_, reply] = pair.submit(connection(request_pace, UNLIMITED));
        pair.run(100);
        assert_eq!(pair.summary(reply).queue > 0, expected, "at {request_pace}");
    }
}

#[test]
fn a_late_report_does_not_turn_a_cancelled_stream_into_a_success() {
    let mut pair = Pair::new(Policy::Ostb);
    let [stream] = pair.submit([(Payload::Stream, UNLIMITED)]);
    pair.run(55);
    pair.cluster.cancel(stream.coflow(), pair.now).unwrap();
    pair.now = pair.now + Duration::from_millis(20);
    pair.report();
    pair.run(5);
    assert_eq!(
        pair.stops,
        [0, 1].map(|host| (host, stream, "the coflow was cancelled".to_owned()))
    );
}

#[test]
fn a_host_that_was_away_hears_that_its_connection_failed() {
    let mut pair = Pair::new(Policy::Ostb);
    let [_, reply] = pair.submit(connection(0.0, 0.0));
    pair.run(50);
    pair.cluster.leave(pair.hosts[0].1, pair.now);
    pair.hosts[0].0.disconnect();
    pair.hosts[1].0.failed(reply, "the target went away".into());
    pair.report();
    pair.hosts[0].1 = pair.cluster.join(hello("0"), pair.now).unwrap();
    pair.run(5);
    assert!(
        pair.stops
            .iter()
            .any(|(host, flow, reason)| (*host, *flow) == (0, reply) && !reason.is_empty())
    );
}
