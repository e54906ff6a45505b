//! The line between deciding flows' rates and holding flows to them.

use convoy_scheduler::{Bytes, Rate, Timestamp};

use crate::FlowId;

/// How an outgoing flow is to be held to its rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pacing {
    /// Not at all: it stays on its host, or measures the link.
    Unpaced,
    /// Its bytes are there for the taking, as a file's are.
    Bulk,
    /// Its bytes come when a program writes them.
    Stream,
}

/// What a flow has made of its rate. Counts are cumulative.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) sent: Bytes,
    /// The most that it can use; nothing while it uses all that it gets.
    pub(crate) demand: Option<Rate>,
    /// Granted bytes that went unsent although it had them ready.
    pub(crate) shortfall: Bytes,
}

/// Holds a host's outgoing flows to their rates, and measures what they send.
pub(crate) trait Enforcer {
    /// Takes on a flow, at a rate of zero, whose counts go on from `usage`.
    fn add(&mut self, flow: FlowId, pacing: Pacing, usage: Usage, now: Timestamp);

    /// Lets go of a flow, and returns its final usage.
    fn remove(&mut self, flow: FlowId, now: Timestamp) -> Option<Usage>;

    fn set_rate(&mut self, flow: FlowId, rate: Rate, now: Timestamp);

    /// Sets a flow's count of bytes sent, because it goes on from there.
    fn set_sent(&mut self, flow: FlowId, sent: Bytes);

    /// A flow that is stopped sends nothing, whatever it has earned, and even with pacing off.
    fn set_stopped(&mut self, flow: FlowId, is_stopped: bool);

    /// With pacing off, every flow is only measured.
    fn set_pacing(&mut self, on: bool);

    /// Judges how much of its rate each flow has been using.
    fn review(&mut self, now: Timestamp);

    /// Whether some flow's demand has risen since the last [`Self::take_usage`].
    fn wants_more(&self) -> bool;

    /// The usage of the flows for which it has changed since the last call.
    fn take_usage(&mut self) -> Vec<(FlowId, Usage)>;
}
