//! What flows have lately carried on each host's link, for placement to keep clear of.

use std::time::Duration;

use convoy_scheduler::{Bytes, HostId, Rate, Route, Timestamp};
use rustc_hash::FxHashMap;

use super::Cluster;
use crate::{
    CoflowId,
    hosts::{PortRates, Registry},
    jobs::JobId,
};

/// A rate follows a change by all but 1/e in this time, and so by 95% in three times that.
const SMOOTHING: Duration = Duration::from_millis(1500);

/// The rates at one host.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Carried {
    pub(crate) all: PortRates,
    /// The part that leaves its rack, or comes from outside that.
    pub(crate) across_racks: PortRates,
}

impl Carried {
    fn subtract(&mut self, mut part: Self) {
        for (rate, part) in self.rates().into_iter().zip(part.rates()) {
            rate.0 = (rate.0 - part.0).max(0.0);
        }
    }

    fn rates(&mut self) -> [&mut Rate; 4] {
        let Self { all, across_racks } = self;
        [
            &mut all.uplink,
            &mut all.downlink,
            &mut across_racks.uplink,
            &mut across_racks.downlink,
        ]
    }
}

#[derive(Clone, Copy, Default)]
struct Meter {
    carried: Carried,
    updated: Timestamp,
}

impl Meter {
    fn advance(&mut self, now: Timestamp) -> &mut Carried {
        if now > self.updated {
            let decay = (-(now - self.updated).div_duration_f64(SMOOTHING)).exp();
            for rate in self.carried.rates() {
                rate.0 *= decay;
            }
            self.updated = now;
        }
        &mut self.carried
    }
}

#[derive(Default)]
struct Meters(FxHashMap<HostId, Meter>);

impl Meters {
    fn add(&mut self, route: Route, sent: Bytes, crosses_racks: bool, now: Timestamp) {
        let rate = sent.0 as f64 / SMOOTHING.as_secs_f64();
        let across = if crosses_racks { rate } else { 0.0 };
        let source = self.0.entry(route.source).or_default().advance(now);
        source.all.uplink.0 += rate;
        source.across_racks.uplink.0 += across;
        let destination = self.0.entry(route.destination).or_default().advance(now);
        destination.all.downlink.0 += rate;
        destination.across_racks.downlink.0 += across;
    }

    fn read(&self, host: HostId, now: Timestamp) -> Carried {
        *self.0.get(&host).copied().unwrap_or_default().advance(now)
    }
}

#[derive(Default)]
pub(crate) struct LinkTraffic {
    all: Meters,
    /// The part of each running stream job, over all of its generations.
    by_job: FxHashMap<JobId, Meters>,
    /// The coflows of those jobs.
    job_of: FxHashMap<CoflowId, JobId>,
}

impl LinkTraffic {
    pub(crate) fn attribute(&mut self, coflow: CoflowId, job: JobId) {
        self.job_of.retain(|_, owner| *owner != job);
        self.job_of.insert(coflow, job);
    }

    /// A job that has ended leaves its links at once, for the one that is placed next.
    pub(crate) fn forget(&mut self, job: JobId, now: Timestamp) {
        self.job_of.retain(|_, owner| *owner != job);
        for (host, mut own) in self.by_job.remove(&job).unwrap_or_default().0 {
            let all = self.all.0.entry(host).or_default().advance(now);
            all.subtract(*own.advance(now));
        }
    }

    /// Notes bytes that a flow has sent, here and where unscheduled traffic is worked out.
    pub(super) fn count(
        &mut self,
        coflow: CoflowId,
        route: Route,
        sent: Bytes,
        hosts: &mut Registry,
        now: Timestamp,
    ) {
        hosts.count_scheduled(route, sent);
        let sender = &hosts[route.source];
        // A session's first report tells of all that was sent before it, however long ago.
        let is_recent = sender
            .session
            .as_ref()
            .is_some_and(|session| session.last_report > 1);
        if !is_recent || sent == Bytes(0) {
            return;
        }
        let crosses_racks = sender.rack != hosts[route.destination].rack;
        self.all.add(route, sent, crosses_racks, now);
        if let Some(&job) = self.job_of.get(&coflow) {
            let own = self.by_job.entry(job).or_default();
            own.add(route, sent, crosses_racks, now);
        }
    }
}

impl Cluster {
    /// What a host's link carries, unscheduled traffic included, but for the streams of one job.
    pub(crate) fn carried(&self, host: HostId, except: Option<JobId>, now: Timestamp) -> Carried {
        let mut carried = self.traffic.all.read(host, now);
        if let Some(own) = except.and_then(|job| self.traffic.by_job.get(&job)) {
            carried.subtract(own.read(host, now));
        }
        let unscheduled = self.hosts[host].unscheduled();
        carried.all.uplink.0 += unscheduled.uplink.0;
        carried.all.downlink.0 += unscheduled.downlink.0;
        carried
    }
}
