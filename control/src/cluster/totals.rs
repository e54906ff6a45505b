//! Running totals over a coflow's flows, so that showing it costs the same whatever its size.

use convoy_scheduler::Bytes;

use super::flow::Flow;
use crate::Status;

/// The sums are wide enough never to saturate, so that what was added can be taken away again.
#[derive(Debug, Default, PartialEq)]
pub(super) struct FlowTotals {
    bytes: u128,
    sent: u128,
    shortfall: u128,
    pub(super) finished: u32,
    pub(super) failed: u32,
    /// Running flows whose size is not known.
    pub(super) running_unsized: u32,
}

impl FlowTotals {
    pub(super) fn of(flows: &[Flow]) -> Self {
        let mut totals = Self::default();
        for flow in flows {
            totals.add(flow);
        }
        totals
    }

    pub(super) fn add(&mut self, flow: &Flow) {
        self.bytes += u128::from(flow.size.unwrap_or(flow.sent).0);
        self.sent += u128::from(flow.sent.0);
        self.shortfall += u128::from(flow.shortfall.0);
        self.finished += u32::from(flow.status == Status::Completed);
        self.failed += u32::from(flow.status == Status::Failed);
        self.running_unsized += u32::from(flow.is_running() && flow.size.is_none());
    }

    pub(super) fn remove(&mut self, flow: &Flow) {
        self.bytes -= u128::from(flow.size.unwrap_or(flow.sent).0);
        self.sent -= u128::from(flow.sent.0);
        self.shortfall -= u128::from(flow.shortfall.0);
        self.finished -= u32::from(flow.status == Status::Completed);
        self.failed -= u32::from(flow.status == Status::Failed);
        self.running_unsized -= u32::from(flow.is_running() && flow.size.is_none());
    }

    /// Their size, as far as that is known.
    pub(super) fn bytes(&self) -> Bytes {
        saturated(self.bytes)
    }

    pub(super) fn sent(&self) -> Bytes {
        saturated(self.sent)
    }

    pub(super) fn shortfall(&self) -> Bytes {
        saturated(self.shortfall)
    }
}

fn saturated(sum: u128) -> Bytes {
    Bytes(sum.try_into().unwrap_or(u64::MAX))
}
