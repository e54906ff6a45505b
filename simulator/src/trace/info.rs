//! What a trace asks of a fabric.

use convoy_scheduler::{Bytes, Rate};
use serde::Serialize;

use super::{Bin, Format, Trace};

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

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BinShare {
    pub bin: Bin,
    pub coflows: usize,
    pub bytes: Bytes,
}

impl Trace {
    pub fn info(&self, link: Rate, beta: f64) -> Info {
        let ports = 2 * self.hosts.len();
        let mut bins = Bin::ALL.map(|bin| BinShare {
            bin,
            coflows: 0,
            bytes: Bytes(0),
        });
        let (mut busy, mut idle_at) = (vec![0.0; ports], vec![0.0_f64; ports]);
        let (mut over_half, mut over_beta) = (0, 0);
        for coflow in &self.coflows {
            let share = &mut bins[coflow.bin() as usize];
            share.coflows += 1;
            share.bytes += coflow.bytes();
            let occupied = coflow.port_bytes();
            let occupancy = occupied.len() as f64 / ports as f64;
            over_half += usize::from(occupancy > 0.5);
            over_beta += usize::from(occupancy > beta);
            for (port, bytes) in occupied {
                busy[port] += bytes / link.0;
                idle_at[port] = idle_at[port].max(coflow.arrival.as_secs_f64()) + bytes / link.0;
            }
        }
        let span_s = self.span().as_secs_f64();
        Info {
            format: self.format,
            hash: self.hash(),
            hosts: self.hosts.len(),
            coflows: self.coflows.len(),
            flows: self.coflows.iter().map(|coflow| coflow.width()).sum(),
            bytes: self.bytes(),
            span_s,
            load: self.load(link),
            busiest_port_load: (span_s > 0.0)
                .then(|| busy.into_iter().fold(0.0, f64::max) / span_s),
            replay_s: idle_at.into_iter().fold(0.0, f64::max),
            bins,
            over_half,
            over_beta,
        }
    }
}
