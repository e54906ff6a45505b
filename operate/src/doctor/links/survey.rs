//! Chooses the transfers that show each port's rate. Rates are Mbit/s.
//!
//! A transfer shows that both of its ports are at least that fast. So a port that looks slow is
//! tried again with the fastest peer.

use std::ops::{Index, IndexMut};

use convoy_client::Error;

/// One rate counts as much lower than another below this share of it.
const MUCH_LOWER: f64 = 0.85;
/// Long enough to tell a wrong line rate, although the transfer's start takes some of it.
const QUICK_SECONDS: f64 = 0.5;
/// Long enough to tell a shortfall of one percent.
const PRECISE_SECONDS: f64 = 2.0;

/// What a host's daemon was told of its link.
pub(super) struct Link<'a> {
    pub(super) name: &'a str,
    pub(super) line_rate: f64,
    /// The payload that is handed out.
    pub(super) usable: f64,
    /// The share of the line rate that payload has on plain Ethernet.
    pub(super) payload_share: f64,
}

impl Link<'_> {
    /// The payload that it should carry.
    pub(super) fn expected(&self) -> f64 {
        self.line_rate * self.payload_share
    }
}

/// A measurement between two positions in the list of links.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) from: usize,
    pub(super) to: usize,
    /// The least time for which it should last.
    pub(super) seconds: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Up,
    Down,
}

impl Direction {
    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
        }
    }
}

/// The most payload that a port has carried, and the host at the other end.
#[derive(Clone, Copy, Default)]
pub(super) struct Best {
    pub(super) rate: f64,
    pub(super) peer: usize,
}

impl Best {
    fn record(&mut self, rate: f64, peer: usize) {
        // Of two like results, the later is with the faster peer, and so says more of this port.
        if !is_much_lower(rate, self.rate) {
            self.rate = self.rate.max(rate);
            self.peer = peer;
        }
    }
}

/// The best results of a host's two ports.
#[derive(Clone, Copy, Default)]
pub(super) struct Ports([Best; 2]);

impl Index<Direction> for Ports {
    type Output = Best;

    fn index(&self, direction: Direction) -> &Best {
        &self.0[direction as usize]
    }
}

impl IndexMut<Direction> for Ports {
    fn index_mut(&mut self, direction: Direction) -> &mut Best {
        &mut self.0[direction as usize]
    }
}

pub(in crate::doctor) fn is_much_lower(rate: f64, other: f64) -> bool {
    rate < MUCH_LOWER * other
}

/// Makes one transfer at a time, so that they share no port, switch or CPU.
pub(super) async fn survey(
    links: &[Link<'_>],
    measure: impl AsyncFn(Transfer) -> Result<f64, Error>,
) -> Result<Vec<Ports>, Error> {
    let mut measured = vec![Ports::default(); links.len()];
    for from in 0..links.len() {
        let transfer = Transfer {
            from,
            to: (from + 1) % links.len(),
            seconds: QUICK_SECONDS,
        };
        let rate = measure(transfer).await?;
        record(&mut measured, transfer, rate);
    }
    for (host, link) in links.iter().enumerate() {
        for direction in [Direction::Up, Direction::Down] {
            if let Some(transfer) = second_try(&measured, host, link, direction) {
                let rate = measure(transfer).await?;
                record(&mut measured, transfer, rate);
            }
        }
    }
    Ok(measured)
}

fn record(measured: &mut [Ports], transfer: Transfer, rate: f64) {
    measured[transfer.from][Direction::Up].record(rate, transfer.to);
    measured[transfer.to][Direction::Down].record(rate, transfer.from);
}

/// A transfer with the fastest other peer, if the port has not yet shown that it is fast enough.
fn second_try(
    measured: &[Ports],
    host: usize,
    link: &Link<'_>,
    direction: Direction,
) -> Option<Transfer> {
    let best = measured[host][direction];
    let seconds = if is_much_lower(best.rate, link.expected()) {
        QUICK_SECONDS
    } else if best.rate < link.usable {
        PRECISE_SECONDS
    } else {
        return None;
    };
    let rate = |peer: usize| measured[peer][direction.opposite()].rate;
    let others = (0..measured.len()).filter(|&peer| peer != host && peer != best.peer);
    let fastest = others.max_by(|&a, &b| rate(a).total_cmp(&rate(b)));
    // A much slower peer could show nothing new.
    let fastest = fastest.filter(|&peer| !is_much_lower(rate(peer), best.rate));
    let peer = fastest.unwrap_or(best.peer);
    Some(match direction {
        Direction::Up => Transfer {
            from: host,
            to: peer,
            seconds,
        },
        Direction::Down => Transfer {
            from: peer,
            to: host,
            seconds,
        },
    })
}
