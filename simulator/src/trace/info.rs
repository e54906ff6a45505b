//! What a trace asks of a fabric.

use convoy_scheduler::{Bytes, PortId, Rate};
use serde::Serialize;

use super::{Bin, Coflow, Format, Trace};

/// A trace's size, load and mix of coflows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Info {
    pub format: Format,
    pub hash: String,
    pub hosts: usize,
    pub coflows: usize,
    pub flows: usize,
    pub bytes: Bytes,
    /// From the first arrival to the last.
    pub span_s: f64,
    /// See [`Trace::load`].
    pub load: Option<f64>,
    pub busiest_port_load: Option<f64>,
    /// The earliest that any policy could finish, counted from the trace's time 0.
    pub replay_s: f64,
    pub bins: [BinShare; 4],
    /// Coflows that occupy more than half of all ports.
    pub over_half: usize,
    /// Coflows that occupy more than beta of all ports.
    pub over_beta: usize,
}

/// The part of a trace that is in one [`Bin`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BinShare {
    pub bin: Bin,
    pub coflows: usize,
    pub bytes: Bytes,
}

impl Trace {
    /// Describes the trace on a fabric whose ports all have the capacity `link`.
    pub fn info(&self, link: Rate, beta: f64) -> Info {
        let mut ports = vec![PortTime::default(); PortId::count(self.hosts.len())];
        let mut occupancies = Vec::new();
        for coflow in &self.coflows {
            let occupied = coflow.port_bytes();
            occupancies.push(occupied.len() as f64 / ports.len() as f64);
            for (port, bytes) in occupied {
                ports[port.index()].add(coflow.arrival.as_secs_f64(), bytes / link.0);
            }
        }
        let occupying_over = |share: f64| occupancies.iter().filter(|&&own| own > share).count();
        let longest_busy = ports.iter().map(|port| port.busy).fold(0.0, f64::max);
        let span_s = self.span().as_secs_f64();
        Info {
            format: self.format,
            hash: self.hash(),
            hosts: self.hosts.len(),
            coflows: self.coflows.len(),
            flows: self.coflows.iter().map(Coflow::width).sum(),
            bytes: self.bytes(),
            span_s,
            load: self.load(link),
            busiest_port_load: (span_s > 0.0).then(|| longest_busy / span_s),
            replay_s: ports.iter().map(|port| port.idle_at).fold(0.0, f64::max),
            bins: self.bin_shares(),
            over_half: occupying_over(0.5),
            over_beta: occupying_over(beta),
        }
    }

    fn bin_shares(&self) -> [BinShare; 4] {
        let mut shares = Bin::ALL.map(|bin| BinShare {
            bin,
            coflows: 0,
            bytes: Bytes(0),
        });
        for coflow in &self.coflows {
            let share = &mut shares[coflow.bin() as usize];
            share.coflows += 1;
            share.bytes += coflow.bytes();
        }
        shares
    }
}

/// The seconds of a port that never idles while it has bytes to carry.
#[derive(Clone, Default)]
struct PortTime {
    busy: f64,
    /// When it has carried everything so far.
    idle_at: f64,
}

impl PortTime {
    fn add(&mut self, arrival: f64, seconds: f64) {
        self.busy += seconds;
        self.idle_at = self.idle_at.max(arrival) + seconds;
    }
}
