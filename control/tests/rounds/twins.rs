//! Two coordinators that get the same inputs. One is made to compute everything in every round.

use std::{collections::BTreeMap, time::Duration};

use convoy_control::{
    Cluster, CoflowId, Config, FlowId, Session, Status,
    coordinator::{CoordinatorState, Origin},
    sync::{Join, Report},
};
use convoy_scheduler::{Bytes, Rate, Settings, Timestamp};

/// A grant that would rise by up to 0.2% is left as it is.
const TOLERANCE: f64 = 0.0021;
/// Bytes a second. What is left of a full port is not quite nothing.
const SLIVER: f64 = 1.0;

/// An estimate past this comes from such a sliver, and is as good as none.
const NEVER: Duration = Duration::from_secs(100_000);

/// What a daemon has been told.
#[derive(Default)]
struct Told {
    order: Vec<(CoflowId, u8)>,
    grants: BTreeMap<FlowId, Rate>,
}

struct Twin {
    state: CoordinatorState,
    told: BTreeMap<String, Told>,
}

pub(crate) struct Twins {
    pub(crate) now: Timestamp,
    partial: Twin,
    whole: Twin,
    /// By host, with the number of its last report.
    sessions: BTreeMap<String, (Session, u64)>,
}

impl Twins {
    pub(crate) fn new(settings: Settings) -> Self {
        let now = Timestamp(Duration::from_secs(1000));
        let twin = || Twin {
            state: CoordinatorState::restore(
                Config::default(),
                settings.clone(),
                Default::default(),
                Default::default(),
                [0; 32],
                now,
            ),
            told: BTreeMap::new(),
        };
        Self {
            now,
            partial: twin(),
            whole: twin(),
            sessions: BTreeMap::new(),
        }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.partial.state.cluster
    }

    pub(crate) fn both<R>(&mut self, input: impl Fn(&mut CoordinatorState, Timestamp) -> R) -> R {
        input(&mut self.whole.state, self.now);
        input(&mut self.partial.state, self.now)
    }

    pub(crate) fn join(&mut self, join: &Join) {
        let joined = self.both(|state, now| state.join(join.clone(), Origin::Local, now));
        let name = &join.hello.name;
        self.sessions.insert(name.clone(), (joined.unwrap(), 0));
        self.partial.told.insert(name.clone(), Told::default());
        self.whole.told.insert(name.clone(), Told::default());
    }

    pub(crate) fn leave(&mut self, host: &str) {
        if let Some((session, _)) = self.sessions.remove(host) {
            self.both(|state, now| state.cluster.leave(session, now));
        }
    }

    pub(crate) fn report(&mut self, host: &str, mut report: Report) {
        let Some((session, number)) = self.sessions.get_mut(host) else {
            return;
        };
        *number += 1;
        report.number = *number;
        let session = *session;
        self.both(|state, now| state.report(session, report.clone(), now).unwrap());
    }

    /// Lets enough time pass for any round to come due.
    pub(crate) fn run_round(&mut self) {
        self.both(|state, now| state.written(state.log_end(), now));
        self.now = self.now + Duration::from_millis(100);
        let cluster = &mut self.whole.state.cluster;
        let settings = cluster.settings().clone();
        cluster.configure(settings, self.now).unwrap();
        self.both(CoordinatorState::tick);
        for twin in [&mut self.partial, &mut self.whole] {
            twin.state.take_effects();
            for (host, &(session, _)) in &self.sessions {
                twin.take_schedule(host, session, self.now);
            }
        }
    }

    pub(crate) fn compare(&self, context: &str) {
        let partial = &self.partial.state.cluster;
        let whole = &self.whole.state.cluster;
        assert_eq!(partial.alpha(), whole.alpha(), "{context}");
        for (one, other) in partial.hosts().zip(whole.hosts()) {
            assert_close(one.sending, other.sending, context);
            assert_close(one.receiving, other.receiving, context);
        }
        for (one, other) in partial.racks().into_iter().zip(whole.racks()) {
            let [one, other] = [one, other].map(|rack| rack.uplink.unwrap_or_default().granted);
            assert_close(one.uplink, other.uplink, context);
            assert_close(one.downlink, other.downlink, context);
        }
        for summary in partial.running(CoflowId(u64::MAX)) {
            let id = summary.id;
            check_totals(partial, id, context);
            let other = whole.view(id).unwrap();
            if summary.rate.0 > 0.0 {
                assert_eq!(summary.queue, other.summary.queue, "{context}");
            }
            let ends_in = [partial.view(id).unwrap().ends_in, other.ends_in];
            let [one, other] = ends_in.map(|time| time.unwrap_or(NEVER).min(NEVER).as_secs_f64());
            assert!(
                (one - other).abs() <= 0.01 * other,
                "{ends_in:?}; {context}"
            );
            let flows = [partial, whole].map(|cluster| cluster.flows(id, 0..u32::MAX).unwrap());
            for (one, other) in flows[0].iter().zip(&flows[1]) {
                assert_close(one.rate, other.rate, context);
            }
        }
        for host in self.sessions.keys() {
            let one = &self.partial.told[host];
            let other = &self.whole.told[host];
            if !other.order.is_empty() {
                assert_eq!(one.order, other.order, "{host}; {context}");
            }
            assert!(one.grants.keys().eq(other.grants.keys()), "{context}");
            for (&one, &other) in one.grants.values().zip(other.grants.values()) {
                assert_close(one, other, context);
            }
        }
    }
}

impl Twin {
    fn take_schedule(&mut self, host: &str, session: Session, now: Timestamp) {
        let Some(schedule) = self.state.next_schedule(session, now).unwrap() else {
            return;
        };
        let told = self.told.get_mut(host).unwrap();
        told.grants.extend(schedule.grants);
        if let Some(order) = schedule.order {
            told.order = order;
        }
    }
}

fn assert_close(one: Rate, other: Rate, context: &str) {
    let allowed = TOLERANCE * one.0.max(other.0) + SLIVER;
    let difference = (one.0 - other.0).abs();
    assert!(difference <= allowed, "{one:?} is not {other:?}; {context}");
}

fn check_totals(cluster: &Cluster, id: CoflowId, context: &str) {
    let summary = cluster.summary(id).unwrap();
    let flows = cluster.flows(id, 0..u32::MAX).unwrap();
    let count = |status| flows.iter().filter(|flow| flow.status == status).count() as u32;
    let sent: Bytes = flows.iter().map(|flow| flow.sent).sum();
    let rate = Rate(flows.iter().map(|flow| flow.rate.0).sum());
    assert_eq!(summary.sent, sent, "{context}");
    assert_eq!(
        summary.finished_flows,
        count(Status::Completed),
        "{context}"
    );
    assert_eq!(summary.failed_flows, count(Status::Failed), "{context}");
    assert_close(summary.rate, rate, context);
}
