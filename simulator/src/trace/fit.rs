//! Folds and scales a trace onto the hosts and the time at hand.

use std::{collections::BTreeMap, time::Duration};

use convoy_scheduler::{Bytes, HostId, Rate, Route};

use super::{Coflow, Format, Trace, coflow::Flows, limits, numbered_hosts};
use crate::{Error, error::positive};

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
    /// Host `h` becomes `h` modulo the new count; on more hosts than before, coflows take turns over them.
    /// A flow that would stay on one host goes to the next, and a coflow's flows on one route merge.
    pub fn fit(&self, fit: &Fit) -> Result<Self, Error> {
        if limits::hosts(fit.hosts as u64).map_err(Error::Input)? < 2 {
            return Err(Error::input("a trace must be fitted to at least 2 hosts"));
        }
        positive("the load", fit.load)?;
        positive("the duration", fit.duration.as_secs_f64())?;
        if self.volume() == 0.0 {
            return Err(Error::input("the trace has no bytes to scale to a load"));
        }
        let seconds = fit.duration.as_secs_f64();
        let growth = fit.load * fit.hosts as f64 * fit.link.0 * seconds / self.volume();
        let span = self.span().as_secs_f64().max(f64::MIN_POSITIVE);
        let coflows = self.coflows.iter().enumerate().map(|(nth, coflow)| {
            let shift = if fit.hosts > self.hosts.len() {
                nth * self.hosts.len()
            } else {
                0
            };
            let flows = fold(coflow, fit.hosts, shift)
                .into_iter()
                .map(|(route, size)| {
                    let scaled = limits::size(size * growth)
                        .map_err(|why| format!("a fitted flow {why}"))?;
                    Ok((route, scaled.max(Bytes(u64::from(size > 0.0)))))
                });
            let elapsed = (coflow.arrival - self.coflows[0].arrival).as_secs_f64() / span;
            Ok(Coflow {
                id: coflow.id.clone(),
                arrival: limits::arrival((elapsed * seconds * 1e6).round() / 1e3)
                    .map_err(|why| format!("a fitted arrival {why}"))?,
                flows: Flows::List(flows.collect::<Result<_, String>>()?),
            })
        });
        let coflows = coflows
            .collect::<Result<_, String>>()
            .map_err(Error::Input)?;
        let mut fitted = Self::new(Format::Sincronia, numbered_hosts(fit.hosts), coflows);
        if fitted.check_format(Format::Sincronia).is_err() {
            fitted.format = Format::Csv;
        }
        Ok(Self {
            name: self.name.clone(),
            seed: self.seed,
            ..fitted
        })
    }
}

fn fold(coflow: &Coflow, hosts: usize, shift: usize) -> BTreeMap<Route, f64> {
    let moved = |host: HostId, by: usize| HostId(((host.0 as usize + by) % hosts) as u32);
    let mut flows = BTreeMap::new();
    for (route, size) in coflow.flows() {
        let (source, destination) = (moved(route.source, shift), moved(route.destination, shift));
        let destination = moved(destination, usize::from(source == destination));
        *flows
            .entry(Route {
                source,
                destination,
            })
            .or_default() += size.0 as f64;
    }
    flows
}
