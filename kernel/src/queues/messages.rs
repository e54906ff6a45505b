//! Traffic control's requests and answers, as in Linux's `rtnetlink.h` and `pkt_sched.h`.

use std::time::Duration;

use netlink_packet_core::{DefaultMessage, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};

use super::throttle::{ClassRates, Filter};
use crate::netlink::{Attribute, Request, field, find, text};

const RTM_NEWQDISC: u16 = 36;
const RTM_DELQDISC: u16 = 37;
const RTM_GETQDISC: u16 = 38;
const RTM_NEWTCLASS: u16 = 40;
const RTM_DELTCLASS: u16 = 41;
const RTM_GETTCLASS: u16 = 42;
pub(super) const TC_H_ROOT: u32 = 0xffff_ffff;
const TC_H_INGRESS: u32 = 0xffff_fff1;

const TCA_KIND: u16 = 1;
const TCA_OPTIONS: u16 = 2;
const TCA_STATS2: u16 = 7;
const TCA_STATS_BASIC: u16 = 1;
const TCA_STATS_QUEUE: u16 = 3;
const TCA_HTB_PARMS: u16 = 1;
const TCA_HTB_INIT: u16 = 2;
const TCA_HTB_DIRECT_QLEN: u16 = 5;
const TCA_HTB_RATE64: u16 = 6;
const TCA_HTB_CEIL64: u16 = 7;
const TCA_TBF_PARMS: u16 = 1;
const TCA_TBF_RATE64: u16 = 4;
const TCA_TBF_BURST: u16 = 6;
const TC_HTB_PROTOVER: u32 = 3;
const TC_LINKLAYER_ETHERNET: u8 = 1;
/// The unit of HTB's times.
const PSCHED_TICK: Duration = Duration::from_nanos(64);

/// The size of `tcmsg`, and where its fields are.
const HEAD: usize = 20;
const INDEX_OFFSET: usize = 4;
const HANDLE_OFFSET: usize = 8;
const PARENT_OFFSET: usize = 12;
/// Where the backlog is in `gnet_stats_queue`.
const BACKLOG_OFFSET: usize = 4;

/// Unqueued packets wait only while the device is busy. As many may as fq_codel would hold.
const UNQUEUED_PACKETS: u32 = 10_240;
/// A class may get this far ahead of its rate, so that a late timer loses nothing.
const CLASS_DEPTH: Duration = Duration::from_millis(4);
/// The bytes that a class sends in its turn among those that borrow.
const QUANTUM: u32 = 16_384;

/// Makes the requests for one interface.
#[derive(Clone, Copy)]
pub(super) struct Messages {
    index: u32,
}

/// A qdisc that an interface has.
pub(super) struct Existing {
    pub(super) kind: String,
    pub(super) handle: u32,
    pub(super) parent: u32,
}

pub(super) struct ClassStats {
    pub(super) handle: u32,
    pub(super) sent: u64,
    pub(super) backlog: u32,
}

impl Messages {
    pub(super) fn new(index: u32) -> Self {
        Self { index }
    }

    fn request(self, kind: u16, handle: u32, parent: u32) -> Request {
        Request {
            kind,
            flags: 0,
            head: words([0, self.index, handle, parent, 0]),
            attributes: Vec::new(),
        }
    }

    /// The kernel refuses this if the interface has any root but its default one.
    pub(super) fn add_root(self, handle: u32) -> Request {
        let options = vec![
            // No default class, and a divisor for quanta that is never used.
            Attribute::new(TCA_HTB_INIT, words([TC_HTB_PROTOVER, 1, 0, 0, 0])),
            Attribute::new(TCA_HTB_DIRECT_QLEN, UNQUEUED_PACKETS.to_ne_bytes()),
        ];
        Request {
            flags: NLM_F_CREATE | NLM_F_EXCL,
            attributes: of_kind("htb", options),
            ..self.request(RTM_NEWQDISC, handle, TC_H_ROOT)
        }
    }

    /// The kernel refuses this if the root has another handle.
    pub(super) fn remove_root(self, handle: u32) -> Request {
        self.request(RTM_DELQDISC, handle, TC_H_ROOT)
    }

    /// Adds a class, or changes it.
    pub(super) fn set_class(self, handle: u32, parent: u32, rates: ClassRates) -> Request {
        let depth = CLASS_DEPTH.div_duration_f64(PSCHED_TICK) as u32;
        let parameters = [
            rate_spec(rates.assured),
            rate_spec(rates.ceiling),
            words([depth, depth, QUANTUM, 0, 0]),
        ];
        let options = vec![
            Attribute::new(TCA_HTB_PARMS, parameters.concat()),
            Attribute::new(TCA_HTB_RATE64, rates.assured.to_ne_bytes()),
            Attribute::new(TCA_HTB_CEIL64, rates.ceiling.to_ne_bytes()),
        ];
        Request {
            flags: NLM_F_CREATE,
            attributes: of_kind("htb", options),
            ..self.request(RTM_NEWTCLASS, handle, parent)
        }
    }

    /// Its filter goes with it.
    pub(super) fn remove_class(self, handle: u32) -> Request {
        self.request(RTM_DELTCLASS, handle, 0)
    }

    /// Adds the filter inside a class, or changes it. Its handle is the class's own number.
    pub(super) fn set_filter(self, class: u32, filter: Filter) -> Request {
        let no_peak = rate_spec(0);
        let parameters = [rate_spec(filter.rate), no_peak, words([filter.limit, 0, 0])];
        let options = vec![
            Attribute::new(TCA_TBF_PARMS, parameters.concat()),
            Attribute::new(TCA_TBF_RATE64, filter.rate.to_ne_bytes()),
            Attribute::new(TCA_TBF_BURST, filter.packet.to_ne_bytes()),
        ];
        Request {
            flags: NLM_F_CREATE | NLM_F_REPLACE,
            attributes: of_kind("tbf", options),
            ..self.request(RTM_NEWQDISC, class << u16::BITS, class)
        }
    }

    /// The answer has those of every interface.
    pub(super) fn list_qdiscs(self) -> Request {
        self.request(RTM_GETQDISC, 0, 0)
    }

    pub(super) fn list_classes(self, qdisc: u32) -> Request {
        self.request(RTM_GETTCLASS, 0, qdisc)
    }

    /// This interface's qdiscs for what it sends.
    pub(super) fn egress_qdiscs(self, listed: &[DefaultMessage]) -> impl Iterator<Item = Existing> {
        let bodies = listed.iter().map(DefaultMessage::payload);
        bodies
            .filter(move |body| word(body, INDEX_OFFSET) == Some(self.index))
            .filter_map(existing)
            .filter(|qdisc| qdisc.parent != TC_H_INGRESS)
    }
}

fn existing(body: &[u8]) -> Option<Existing> {
    Some(Existing {
        kind: text(find(body.get(HEAD..)?, &[TCA_KIND])?),
        handle: word(body, HANDLE_OFFSET)?,
        parent: word(body, PARENT_OFFSET)?,
    })
}

pub(super) fn class_stats(body: &[u8]) -> Option<ClassStats> {
    let stats = find(body.get(HEAD..)?, &[TCA_STATS2])?;
    Some(ClassStats {
        handle: word(body, HANDLE_OFFSET)?,
        sent: field(find(stats, &[TCA_STATS_BASIC])?, 0).map(u64::from_ne_bytes)?,
        backlog: word(find(stats, &[TCA_STATS_QUEUE])?, BACKLOG_OFFSET)?,
    })
}

fn of_kind(kind: &str, options: Vec<Attribute>) -> Vec<Attribute> {
    vec![
        Attribute::text(TCA_KIND, kind),
        Attribute::Nested(TCA_OPTIONS, options),
    ]
}

/// A `tc_ratespec`. The kernel takes the larger of its rate and the 64-bit one.
fn rate_spec(rate: u64) -> Vec<u8> {
    let rate = u32::try_from(rate).unwrap_or(u32::MAX);
    let mut spec = vec![0, TC_LINKLAYER_ETHERNET, 0, 0, 0, 0, 0, 0];
    spec.extend(rate.to_ne_bytes());
    spec
}

fn words<const N: usize>(words: [u32; N]) -> Vec<u8> {
    words.map(u32::to_ne_bytes).concat()
}

fn word(structure: &[u8], offset: usize) -> Option<u32> {
    field(structure, offset).map(u32::from_ne_bytes)
}
