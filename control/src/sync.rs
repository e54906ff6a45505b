//! What a daemon and the coordinator tell each other.
//!
//! Messages hold only what changed, and are numbered from 1 within a session. A repeat is ignored.
//! A gap ends the session, and the next one starts by telling everything again.

mod direct;

use std::{net::IpAddr, sync::Arc, time::Duration};

use convoy_scheduler::{Bytes, Rate};

pub use self::direct::{Activity, BURST_GAP, ClassId, DirectProgress, Peer, Traffic};
use crate::{CoflowId, Failure, FlowId, Outcome, Payload, Token, copy};

/// The version of these messages and of the data frames.
pub const PROTOCOL: u32 = 1;

/// Reports that a daemon may send ahead of the coordinator's acknowledgement. This bounds what can
/// wait between them.
pub(crate) const REPORT_WINDOW: u64 = 8;

/// The longest gap between reports while there are bytes to send, and while there are none. A
/// longer interval stretches both.
pub(crate) const HEARTBEAT_SENDING: Duration = Duration::from_millis(100);
pub(crate) const HEARTBEAT_IDLE: Duration = Duration::from_millis(500);

/// The least rate of an open stream, and of any flow that has given its grant back.
pub(crate) const FLOOR: Rate = Rate(16_000.0);

/// A demand that grows by this factor is granted at once. A smaller rise waits for the next round.
pub(crate) const URGENT_RISE: f64 = 2.0;

/// A message was lost, or its session has been replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the session is out of step")]
pub struct OutOfStep;

/// Moves `last` on to `number`, and says whether that message is new.
pub(crate) fn advance(last: &mut u64, number: u64) -> Result<bool, OutOfStep> {
    match number.saturating_sub(*last) {
        0 => Ok(false),
        1 => {
            *last = number;
            Ok(true)
        }
        _ => Err(OutOfStep),
    }
}

/// Who a daemon is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hello {
    pub name: String,
    /// Drawn anew each time the daemon starts.
    pub incarnation: u64,
    /// Where peers reach its data port.
    pub address: String,
    pub link: Rate,
    /// The share of `link` to hand out, where it is not the coordinator's default.
    pub utilization: Option<f64>,
    pub version: String,
    pub protocol: u32,
    /// The most files that the process may hold open.
    pub file_limit: u64,
}

/// How a daemon opens a session: who it is, and what it remembers of earlier sessions.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Join {
    pub hello: Hello,
    /// See [`crate::features`].
    pub features: Vec<String>,
    pub last_numbers: LastNumbers,
    /// For each coflow that it has a part in, the last of its flows and the coflow's token.
    pub held: Vec<(FlowId, Token)>,
    /// The interface on which it shapes programs' own sockets, if it does.
    pub shaped: Option<String>,
    pub rack: Option<String>,
}

/// The highest numbers given out so far. Daemons remember them, so that a coordinator whose store
/// has gone back in time does not give them out again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LastNumbers {
    pub coflow: CoflowId,
    pub job: u64,
}

/// A daemon's news.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    pub number: u64,
    /// It has bytes to send, and so will report often.
    pub sending: bool,
    /// It is shutting down, and takes no new flows.
    pub shutting_down: bool,
    pub round_trip: Option<Duration>,
    pub progress: Vec<Progress>,
    /// Flows that arrived here whole, with their length.
    pub received: Vec<(FlowId, Bytes)>,
    /// What there is to tell of some of those.
    pub notes: Vec<(FlowId, copy::Notes)>,
    /// Flows sent from here that are known to have arrived whole. They are listed only when the
    /// coordinator may not know, since their receivers may have restarted or gone by then.
    pub delivered: Vec<FlowId>,
    pub failed: Vec<(FlowId, Failure)>,
    pub direct: Vec<DirectProgress>,
    /// Where programs reach this host. Present in a session's first report, and when it changes.
    pub addresses: Option<Vec<IpAddr>>,
    /// Present now and then, if the daemon shapes an interface.
    pub traffic: Option<Traffic>,
}

/// The state of a flow at its sender. Counts are cumulative.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    pub flow: FlowId,
    pub sent: Bytes,
    /// Its length, where only the sender could find that out.
    pub size: Option<Bytes>,
    /// The most it can use, if it has been leaving its grant unused.
    pub demand: Option<Rate>,
    /// The last byte has left.
    pub drained: bool,
    /// Granted bytes that went unsent although the flow had them ready.
    pub shortfall: Bytes,
}

/// What the coordinator tells one host.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    pub number: u64,
    /// The last report received.
    pub acknowledged: u64,
    /// The last report that the grants take into account.
    pub reflects: u64,
    /// How often to report while sending.
    pub interval: Duration,
    /// How long a report may wait if it tells only of bytes sent.
    pub progress_gap: Duration,
    /// If the session is lost, the time over which daemons spread their tries to reconnect.
    pub rejoin_spread: Duration,
    /// How long the grants hold if nothing follows.
    pub lifetime: Duration,
    /// How long to keep trying a peer that has stopped answering.
    pub patience: Duration,
    /// The share of the host's link that is handed out.
    pub uplink: Rate,
    /// If its rack has an uplink, what flows with no grant may take of that.
    pub rack_share: Option<Rate>,
    /// False under the `tcp` policy.
    pub paced: bool,
    pub alpha: f64,
    pub last_numbers: LastNumbers,
    /// In a session's first schedule, every coflow that the host has a part in. Others are over.
    pub keep: Vec<(CoflowId, Token)>,
    /// Flows that the host no longer sends, unless they are assigned to it again below.
    pub released: Vec<FlowId>,
    /// The source of a relayed flow is given as its relay.
    pub assignments: Vec<Assignment>,
    /// For those of the assignments that have options, are relayed or are confined.
    pub roles: Vec<(FlowId, copy::Role)>,
    /// Those of the assignments that the host sends out of its rack.
    pub leaving: Vec<FlowId>,
    pub grants: Vec<(FlowId, Rate)>,
    /// The coflows that the host sends for, most urgent first, each with its queue.
    pub order: Option<Vec<(CoflowId, u8)>>,
    /// Those of a new order whose flows may never go faster than their grants.
    pub bounded: Vec<CoflowId>,
    /// Those of it whose deadlines have yet to be admitted.
    pub measured: Vec<CoflowId>,
    /// Those of the assignments whose deadlines have yet to be admitted. Once its size is known, such
    /// a flow sends nothing until an order has its coflow, and not as measured.
    pub unadmitted: Vec<FlowId>,
    /// Flows that are over while their coflow goes on.
    pub stopped: Vec<(FlowId, Outcome)>,
    /// Coflows to forget.
    pub ended: Vec<(CoflowId, Outcome)>,
    /// For a daemon that shapes: every other host in a session's first schedule, and later those
    /// that have changed.
    pub peers: Option<Vec<Peer>>,
    pub direct_grants: Vec<(ClassId, Rate)>,
    /// For a daemon that shapes: all tenants, in a session's first schedule and when they change.
    pub tenants: Vec<Arc<str>>,
}

/// A flow that the host sends, receives or both.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub flow: FlowId,
    pub token: Token,
    pub source: Arc<str>,
    pub destination: Arc<str>,
    /// The destination's data port.
    pub address: Arc<str>,
    pub payload: Payload,
    /// No byte of it can have been sent yet, so the receiver need not be asked where to start.
    pub fresh: bool,
    pub unpaced: bool,
}
