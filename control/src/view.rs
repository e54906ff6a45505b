//! What the coordinator shows of coflows and hosts.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate};
use serde::{Deserialize, Serialize};

use crate::{
    CoflowId, Failure, FailureCode, FlowSpec, Outcome,
    copy::Totals,
    terms::{Owner, Terms},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    Completed,
    Failed,
    Cancelled,
}

/// A coflow at a glance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: CoflowId,
    pub name: String,
    pub status: Status,
    /// Why it did not complete; in a shared coflow, why a flow last failed.
    pub reason: String,
    pub open: bool,
    /// Since the Unix epoch.
    pub submitted: Duration,
    /// From submission to the confirmation of the last byte. Only a completed coflow has one.
    pub cct: Option<Duration>,
    /// Its size, as far as that is known.
    pub bytes: Bytes,
    pub sent: Bytes,
    /// Granted bytes that senders were too slow to use.
    pub shortfall: Bytes,
    pub rate: Rate,
    pub flows: u32,
    pub finished_flows: u32,
    pub failed_flows: u32,
    /// Counted from 0, the most urgent.
    pub queue: u8,
    /// How often it has started afresh after being idle.
    pub restarts: u32,
}

/// A coflow's summary, and the kind of failure that its reason tells of.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CoflowView {
    #[serde(flatten)]
    pub summary: Summary,
    /// Nothing if it has not failed, or was stored by a release that had no codes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<FailureCode>,
    /// It is a burst of what programs sent on their own sockets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// What its copies have had to tell, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<Totals>,
    /// Nothing if they are plain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
    /// Its deadline has been promised.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub admitted: bool,
    /// The coflows that it still waits for.
    #[serde(skip)]
    pub awaited: Vec<CoflowId>,
    /// An estimate, for a running coflow whose sizes are known.
    #[serde(skip)]
    pub ends_in: Option<Duration>,
    /// Its place in the policy's order, from 1, while it has one.
    #[serde(skip)]
    pub order: Option<u32>,
}

impl CoflowView {
    pub(crate) fn owner(&self) -> Owner {
        let terms = self.terms.as_ref();
        terms.map(|terms| terms.owner.clone()).unwrap_or_default()
    }

    /// How a coflow that has ended did so.
    pub(crate) fn outcome(&self) -> Outcome {
        if self.summary.status == Status::Completed {
            return Ok(());
        }
        let code = self.failure.unwrap_or(FailureCode::Other);
        Err(Failure::new(code, &self.summary.reason))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct FlowView {
    pub index: u32,
    pub spec: FlowSpec,
    pub sent: Bytes,
    pub rate: Rate,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostState {
    Up,
    /// Finishing its flows before it stops.
    Draining,
    /// Connected, but late with its reports.
    Silent,
    #[default]
    Down,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct HostView {
    pub name: String,
    pub state: HostState,
    pub address: String,
    pub link: Rate,
    /// The share of `link` that is handed out.
    pub usable: Rate,
    /// Granted on the uplink.
    pub sending: Rate,
    /// Granted on the downlink.
    pub receiving: Rate,
    pub version: String,
    pub file_limit: u64,
    pub round_trip: Option<Duration>,
}
