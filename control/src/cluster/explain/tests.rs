use convoy_scheduler::{Policy, Rate, Settings};

use super::{profile::KEPT, *};
use crate::{
    CoflowSpec, Config, FlowSpec, Hello, PROTOCOL, Payload, Progress, Report, Saved, Session,
    Token, cluster::agenda::Change,
};

fn at(millis: u64) -> Timestamp {
    Timestamp(Duration::from_millis(millis))
}

fn cluster(policy: Policy) -> (Cluster, Vec<Session>) {
    let settings = Settings {
        policy,
        ..Settings::default()
    };
    let mut cluster = Cluster::new(Config::default(), settings, Saved::default(), at(0));
    let sessions = ["a", "b", "c", "d"].map(|name| {
        let hello = Hello {
            name: name.into(),
            link: Rate(1e6),
            protocol: PROTOCOL,
            ..Hello::default()
        };
        cluster.join(hello, at(0)).unwrap()
    });
    (cluster, sessions.into())
}

fn submit(cluster: &mut Cluster, flows: &[(&str, &str)], now: Timestamp) -> CoflowId {
    let flows = flows.iter().map(|&(source, destination)| FlowSpec {
        source: source.into(),
        destination: destination.into(),
        payload: Payload::Generated(Bytes(1 << 30)),
    });
    let spec = CoflowSpec {
        flows: flows.collect(),
        ..CoflowSpec::default()
    };
    let id = cluster.submit(spec, Token::default(), now).unwrap().coflow;
    cluster.tick(now);
    id
}

fn stop(cluster: &mut Cluster, id: CoflowId, now: Timestamp) {
    cluster.cancel(id, now).unwrap();
    cluster.saved(cluster.recorded());
    cluster.tick(now);
}

#[test]
fn the_bottleneck_is_the_port_that_another_coflow_holds() {
    for (rival, host, uplink) in [(("c", "b"), "b", false), (("a", "c"), "a", true)] {
        let (mut cluster, _) = cluster(Policy::Fifo);
        let first = submit(&mut cluster, &[rival], at(0));
        let second = submit(&mut cluster, &[("a", "b")], at(100));
        stop(&mut cluster, second, at(400));

        let explanation = cluster.explain(second, at(900)).unwrap();
        assert_eq!(explanation.observed, Duration::from_millis(300));
        let [bottleneck] = &explanation.bottlenecks[..] else {
            panic!("{explanation:?}")
        };
        assert_eq!(
            bottleneck.port,
            Port {
                host: host.into(),
                uplink
            }
        );
        assert_eq!(
            (bottleneck.holders[0].0, bottleneck.own_share),
            (first, 0.0)
        );
        assert!(
            (bottleneck.holders[0].1 - 1.0).abs() < 1e-9,
            "{bottleneck:?}"
        );
    }
}

#[test]
fn shares_are_averaged_over_the_time_at_the_bottleneck() {
    let (mut cluster, _) = cluster(Policy::Fifo);
    let first = submit(&mut cluster, &[("d", "b")], at(0));
    let second = submit(&mut cluster, &[("a", "b"), ("c", "b")], at(100));
    stop(&mut cluster, first, at(200));
    let bottleneck = cluster
        .explain(second, at(500))
        .unwrap()
        .bottlenecks
        .remove(0);
    assert_eq!(bottleneck.time, Duration::from_millis(400));
    assert!(
        (bottleneck.own_share - 0.75).abs() < 1e-9 && (bottleneck.others_share - 0.25).abs() < 1e-9
    );
}

#[test]
fn a_demotion_is_timed_and_a_drained_flow_waits_for_no_port() {
    let (mut cluster, sessions) = cluster(Policy::Aalo);
    let id = submit(&mut cluster, &[("a", "b")], at(100));
    let sent = cluster.settings().first_threshold;
    let progress = Progress {
        flow: id.flow(0),
        sent,
        size: None,
        demand: None,
        drained: true,
        shortfall: Bytes(0),
    };
    let report = Report {
        number: 1,
        progress: vec![progress],
        ..Report::default()
    };
    cluster.report(sessions[0], report, at(350)).unwrap();
    cluster.tick(at(350));

    let explanation = cluster.explain(id, at(400)).unwrap();
    let queues: Vec<_> = explanation
        .queues
        .iter()
        .map(|entry| (entry.at.as_millis(), entry.queue))
        .collect();
    assert_eq!(queues, [(0, 0), (250, 1)]);
    assert_eq!(explanation.unhindered, Duration::from_millis(50));
}

#[test]
fn many_flows_are_sampled_less_often_than_rates_are_computed() {
    let (mut cluster, _) = cluster(Policy::Fifo);
    let id = submit(&mut cluster, &[("a", "b"); 5000], at(0));
    for round in 1..=30 {
        cluster.agenda.hurry(Change::Coflow(id), at(round * 10));
        assert!(cluster.tick(at(round * 10)));
    }
    assert_eq!(cluster.explain(id, at(300)).unwrap().samples, 3);
}

#[test]
fn what_is_kept_is_bounded() {
    let (mut cluster, _) = cluster(Policy::Fair);
    let long = submit(&mut cluster, &[("a", "b")], at(0));
    for turn in 1..=ENDED as u64 + 1 {
        let now = |micros| Timestamp(Duration::from_micros(turn * 1000 + micros));
        let id = submit(&mut cluster, &[("c", "b")], now(0));
        stop(&mut cluster, id, now(500));
    }
    assert_eq!(cluster.profiles.by_coflow.len(), ENDED + 1);
    assert_eq!(cluster.explain(CoflowId(2), at(1100)).unwrap().samples, 0);
    assert_eq!(
        cluster.explain(long, at(1100)).unwrap().bottlenecks[0]
            .holders
            .len(),
        KEPT
    );
    assert!(cluster.explain(CoflowId(5000), at(1100)).is_err());
}
