//! Folds and scales a trace onto the hosts and the time at hand.

use std::{collections::BTreeMap, time::Duration};

use convoy_scheduler::{Bytes, HostId, Rate, Route};

use super::{Coflow, Format, Trace, coflow::Flows, limits, numbered_hosts};
use crate::{Error, error::check_positive};

/// What a trace is fitted to.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    pub hosts: usize,
    pub link: Rate,
    /// The share of all uplinks' capacity that the coflows ask for during `duration`.
    pub load: f64,
    /// The time from the first arrival to the last.
    pub duration: Duration,
}

impl Trace {
    /// Keeps every coflow and the proportions between sizes and between arrivals.
    ///
    /// Host `h` becomes `h` modulo the new count; on more hosts than before, coflows take turns
    /// over them. A flow that would stay on one host goes to the next, and a coflow's flows on one
    /// route merge.
    pub fn fit(&self, fit: &Fit) -> Result<Self, Error> {
        fit.check()?;
        if self.volume() == 0.0 {
            return Err(Error::input("the trace has no bytes to scale to a load"));
        }
        let wanted_volume = fit.load * fit.hosts as f64 * fit.link.0 * fit.duration.as_secs_f64();
        let size_factor = wanted_volume / self.volume();
        let first_arrival = self.coflows[0].arrival;
        let span = self.span().as_secs_f64().max(f64::MIN_POSITIVE);
        let has_more_hosts = fit.hosts > self.hosts.len();

        let mut coflows = Vec::with_capacity(self.coflows.len());
        for (nth, coflow) in self.coflows.iter().enumerate() {
            let share_of_span = (coflow.arrival - first_arrival).as_secs_f64() / span;
            let turn = if has_more_hosts { nth } else { 0 };
            let flows = fold(coflow, fit.hosts, turn * self.hosts.len());
            coflows.push(Coflow {
                id: coflow.id.clone(),
                arrival: fit.arrival_at(share_of_span)?,
                flows: scale(flows, size_factor)?,
                terms: coflow.terms.clone(),
                hides_sizes: coflow.hides_sizes,
            });
        }
        let mut fitted = Self::new(Format::Sincronia, numbered_hosts(fit.hosts), coflows);
        if fitted.check_format(Format::Sincronia).is_err() {
            fitted.format = Format::Csv;
        }
        fitted.name = self.name.clone();
        fitted.seed = self.seed;
        Ok(fitted)
    }
}

impl Fit {
    fn check(&self) -> Result<(), Error> {
        limits::hosts(self.hosts as u64).map_err(Error::Input)?;
        if self.hosts < 2 {
            return Err(Error::input("a trace must be fitted to at least 2 hosts"));
        }
        check_positive("the load", self.load)?;
        check_positive("the duration", self.duration.as_secs_f64())
    }

    /// A share of the duration, in whole microseconds.
    fn arrival_at(&self, share: f64) -> Result<Duration, Error> {
        let microseconds = (share * self.duration.as_secs_f64() * 1e6).round();
        limits::arrival(microseconds / 1e3)
            .map_err(|why| Error::Input(format!("a fitted arrival {why}")))
    }
}

/// The bytes on each route, once every host is moved on by `shift` and wrapped around to `hosts`.
fn fold(coflow: &Coflow, hosts: usize, shift: usize) -> BTreeMap<Route, f64> {
    let moved = |host: HostId, by: usize| HostId(((host.0 as usize + by) % hosts) as u32);
    let mut flows = BTreeMap::new();
    for (mut route, size) in coflow.flows() {
        route.source = moved(route.source, shift);
        route.destination = moved(route.destination, shift);
        if route.source == route.destination {
            route.destination = moved(route.destination, 1);
        }
        *flows.entry(route).or_default() += size.0 as f64;
    }
    flows
}

/// A flow that has any bytes keeps at least one.
fn scale(flows: BTreeMap<Route, f64>, factor: f64) -> Result<Flows, Error> {
    let mut scaled = Vec::with_capacity(flows.len());
    for (route, bytes) in flows {
        let mut size = limits::size(bytes * factor)
            .map_err(|why| Error::Input(format!("a fitted flow {why}")))?;
        if bytes > 0.0 {
            size = size.max(Bytes(1));
        }
        scaled.push((route, size));
    }
    Ok(Flows::List(scaled))
}
