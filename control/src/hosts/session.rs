//! One connection of a daemon, and what is yet to be said over it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use convoy_scheduler::{HostId, Timestamp};

use super::{Edition, HostLoad, Unscheduled};
use crate::{CoflowId, FlowId, Outcome};

/// One connection of one daemon. It means nothing once another has taken its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Session {
    pub host: HostId,
    pub(crate) serial: u64,
}

/// A call that a daemon makes beside its session, to report its load or to take workers. It ends
/// with the session, or when a later call of its kind replaces it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub host: HostId,
    pub(crate) serial: u64,
}

#[derive(Default)]
pub(crate) struct SessionState {
    pub(crate) serial: u64,
    /// The host counts as silent unless it reports before then.
    pub(crate) report_due: Timestamp,
    pub(crate) silent: bool,
    pub(crate) shutting_down: bool,
    pub(crate) round_trip: Option<Duration>,
    /// As it was last told.
    pub(crate) pace: Pace,
    /// It is not taken for idle before then.
    pub(crate) attended_until: Timestamp,

    pub(crate) last_report: u64,
    /// The last report that the daemon has been told was received.
    pub(crate) acknowledged: u64,
    /// The last report that the grants take into account.
    pub(crate) reflects: u64,
    /// The daemon has handed a finished flow's rate to another, and must hear when the grants
    /// allow for that.
    pub(crate) handed_over: bool,
    pub(crate) last_schedule: u64,
    pub(crate) last_schedule_at: Timestamp,
    /// The coflows that the host sends for, most urgent first.
    pub(crate) order: Vec<Place>,
    pub(crate) outbox: Outbox,

    pub(crate) load: Option<(Call, Arc<HostLoad>)>,
    pub(crate) workers: Option<WorkerCall>,
    pub(crate) shaping: Option<Box<Shaping>>,
}

/// How often a host is asked to report.
#[derive(Clone, Copy, Default)]
pub(crate) enum Pace {
    /// In every sync interval while it sends.
    #[default]
    Prompt,
    /// Its flows' progress may wait this long.
    Bulk(Duration),
    /// It has no flows, and beats this seldom.
    Idle(Duration),
}

impl Pace {
    /// The interval that the host is told. Daemons of every release beat no more often than that.
    pub(crate) fn interval(self, sync_interval: Duration) -> Duration {
        match self {
            Self::Idle(gap) => gap,
            Self::Prompt | Self::Bulk(_) => sync_interval,
        }
    }

    pub(crate) fn progress_gap(self) -> Duration {
        match self {
            Self::Bulk(gap) => gap,
            Self::Prompt | Self::Idle(_) => Duration::ZERO,
        }
    }
}

/// A coflow in a host's order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Place {
    pub(crate) coflow: CoflowId,
    pub(crate) queue: u8,
    /// Its flows may never go faster than their grants.
    pub(crate) is_bounded: bool,
    /// Its deadline has yet to be admitted.
    pub(crate) is_being_measured: bool,
}

/// What is kept of a daemon that shapes programs' own sockets.
#[derive(Default)]
pub(crate) struct Shaping {
    pub(crate) interface: String,
    /// The hosts' addresses as it has been told them.
    pub(crate) edition: Edition,
    pub(crate) knows_tenants: bool,
    pub(crate) unscheduled: Unscheduled,
}

/// What goes into a host's next schedule.
#[derive(Default)]
pub(crate) struct Outbox {
    /// A schedule should be sent, even if all else here is empty.
    pub(crate) is_due: bool,
    pub(crate) released: Vec<FlowId>,
    pub(crate) assignments: VecDeque<QueuedAssignment>,
    /// Flows whose grants have changed.
    pub(crate) grants: Vec<FlowId>,
    pub(crate) order_changed: bool,
    pub(crate) stopped: Vec<(FlowId, Outcome)>,
    pub(crate) ended: Vec<(CoflowId, Outcome)>,
}

#[derive(Clone, Copy)]
pub(crate) struct QueuedAssignment {
    pub(crate) flow: FlowId,
    /// No byte of it can have been sent yet.
    pub(crate) fresh: bool,
}

/// The call over which a daemon takes orders for workers.
pub(crate) struct WorkerCall {
    pub(crate) call: Call,
    /// It runs users' own commands.
    pub(crate) allow_exec: bool,
    /// The tenants whose commands it runs.
    pub(crate) exec_tenants: Vec<String>,
    pub(crate) counts_words: bool,
}
