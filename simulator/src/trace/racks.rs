//! Splits a trace's hosts into racks.

use std::ops::{Range, RangeInclusive};

use convoy_scheduler::{Links, Owner, Rate, Topology};

use super::Trace;
use crate::Error;

const OVERSUBSCRIPTIONS: RangeInclusive<f64> = 0.001..=1000.0;

/// One run of neighbouring hosts.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Rack {
    /// Places in [`Trace::hosts`].
    pub hosts: Range<usize>,
    /// Its hosts' links together, over its uplink.
    pub oversubscription: f64,
}

impl Rack {
    /// Its uplink's rate each way, if each of its hosts has `link`.
    pub fn uplink(&self, link: Rate) -> Rate {
        Rate(link.0 * self.hosts.len() as f64 / self.oversubscription)
    }
}

impl Trace {
    /// Has the trace simulated and replayed on `count` racks, whose sizes differ by one at most.
    pub fn split_into_racks(&mut self, count: usize, oversubscription: f64) -> Result<(), Error> {
        let hosts = self.hosts.len();
        if !(1..=hosts).contains(&count) {
            return Err(Error::Input(format!(
                "the trace's {hosts} hosts cannot fill {count} racks; use from 1 to {hosts}"
            )));
        }
        if !OVERSUBSCRIPTIONS.contains(&oversubscription) {
            let (least, most) = OVERSUBSCRIPTIONS.into_inner();
            return Err(Error::Input(format!(
                "the oversubscription is {oversubscription}; it must be from {least} to {most}"
            )));
        }
        let first_host = |rack: usize| (rack * hosts).div_ceil(count);
        let rack = |rack| Rack {
            hosts: first_host(rack)..first_host(rack + 1),
            oversubscription,
        };
        self.racks = (0..count).map(rack).collect();
        Ok(())
    }

    /// Empty unless it has been split.
    #[doc(hidden)]
    pub fn racks(&self) -> &[Rack] {
        &self.racks
    }

    /// Its hosts' and racks' ports, if each host has `link`.
    pub(crate) fn links(&self, link: Rate) -> Links {
        let topology = Topology::new(self.hosts.len(), self.racks.len(), |host| {
            let is_before = |rack: &Rack| rack.hosts.end <= host.0 as usize;
            Some(self.racks.partition_point(is_before))
        });
        Links::new(topology, |owner, _| match owner {
            Owner::Host(_) => link,
            Owner::Rack(rack) => self.racks[rack].uplink(link),
        })
    }
}
