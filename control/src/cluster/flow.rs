//! What the coordinator knows of one flow.

use std::sync::Arc;

use convoy_scheduler::{Bytes, HostId, Rate, Route};

use crate::{Payload, Status, copy::Options, sync::ClassId};

/// One direction of a connection often carries only a request or acknowledgements. Up to this
/// much, its ports are not counted, or each connection in a small cluster would be a wide coflow.
const CHATTER: Bytes = Bytes(64 * 1024);

pub(super) struct Flow {
    /// That of a relayed flow starts at its relay.
    pub(super) route: Route,
    pub(super) payload: Payload,
    /// This, the size, the bytes sent and the shortfall are in the coflow's totals, and so are
    /// changed only through `Coflow::edit`.
    pub(super) status: Status,
    pub(super) size: Option<Bytes>,
    pub(super) sent: Bytes,
    /// What it had sent when its coflow last started afresh.
    pub(super) sent_before_burst: Bytes,
    /// What it had sent when its rate was last computed.
    pub(super) sent_when_granted: Bytes,
    pub(super) shortfall: Bytes,
    pub(super) demand: Option<Rate>,
    /// A direct flow has whenever it is idle, and may then send more.
    pub(super) sent_last_byte: bool,
    /// The rate that its sender has been, or is about to be, told.
    pub(super) grant: Option<Rate>,
    /// It is in its sender's list of grants to send.
    pub(super) grant_queued: bool,
    /// Its sender's session has reached its assignment, so grants for it mean something.
    pub(super) assigned: bool,
    /// Present if a program sends it on its own sockets.
    pub(super) direct: Option<Box<Direct>>,
    pub(super) copy: Option<Box<Copying>>,
}

/// What a flow of files has beside that.
pub(super) struct Copying {
    pub(super) options: Arc<Options>,
    source: HostId,
    /// The index of its chain in the coflow.
    pub(super) chain: Option<usize>,
    /// The flow that brings its relay what it is sent.
    feed: Option<u32>,
    /// While it is waiting for its relay, the rate at which that is being fed.
    pub(super) supply: Rate,
}

impl Copying {
    pub(super) fn new(source: HostId, options: Arc<Options>) -> Self {
        Self {
            options,
            source,
            chain: None,
            feed: None,
            supply: Rate(0.0),
        }
    }
}

pub(super) struct Direct {
    pub(super) class: ClassId,
    /// The rate that its sender gives it whatever its grant.
    pub(super) least: Rate,
    /// The policy has been told its length.
    pub(super) has_rested: bool,
}

impl Direct {
    pub(super) fn new(class: ClassId) -> Self {
        Self {
            class,
            least: Rate(0.0),
            has_rested: false,
        }
    }
}

impl Flow {
    pub(super) fn new(route: Route, payload: Payload) -> Self {
        Self {
            route,
            size: payload.size(),
            payload,
            status: Status::Running,
            sent: Bytes(0),
            sent_before_burst: Bytes(0),
            sent_when_granted: Bytes(0),
            shortfall: Bytes(0),
            demand: None,
            sent_last_byte: false,
            grant: None,
            grant_queued: false,
            assigned: false,
            direct: None,
            copy: None,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.status == Status::Running
    }

    pub(super) fn touches(&self, host: HostId) -> bool {
        self.route.source == host || self.route.destination == host
    }

    /// Its receiver and then, if that is another host, its sender.
    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        let sender = self.uses_ports().then_some(self.route.source);
        std::iter::once(self.route.destination).chain(sender)
    }

    /// A flow to its own host does not.
    pub(super) fn uses_ports(&self) -> bool {
        self.route.source != self.route.destination
    }

    /// Whether it would move if it had a rate. A direct flow needs no daemon at its destination.
    pub(super) fn can_move(&self, is_responsive: impl Fn(HostId) -> bool) -> bool {
        self.uses_ports()
            && !self.sent_last_byte
            && is_responsive(self.route.source)
            && (self.direct.is_some() || is_responsive(self.route.destination))
    }

    /// Nothing if its size is not known.
    pub(super) fn bytes_left(&self) -> Option<f64> {
        Some((self.size? - self.sent).0 as f64)
    }

    /// Whether it must show its receiver a listing before its size can be known.
    pub(super) fn is_surveying(&self) -> bool {
        self.size.is_none() && self.options().is_some_and(|options| options.needs_survey())
    }

    pub(super) fn sent_in_burst(&self) -> Bytes {
        self.sent - self.sent_before_burst
    }

    /// Whether the policy is told of the flow, so that its ports count toward occupancy.
    pub(super) fn counts_toward_occupancy(&self) -> bool {
        let is_chatter = self.payload.is_connection() && self.sent_in_burst() <= CHATTER;
        self.uses_ports() && !is_chatter
    }

    pub(super) fn rate(&self) -> Rate {
        self.grant.filter(|_| self.is_running()).unwrap_or_default()
    }

    /// The host whose bytes it carries, whichever sends them.
    pub(super) fn source(&self) -> HostId {
        self.copy
            .as_ref()
            .map_or(self.route.source, |copy| copy.source)
    }

    pub(super) fn relay(&self) -> Option<HostId> {
        Some(self.route.source).filter(|&sender| sender != self.source())
    }

    pub(super) fn feed(&self) -> Option<u32> {
        self.copy.as_ref()?.feed
    }

    pub(super) fn chain(&self) -> Option<usize> {
        self.copy.as_ref()?.chain
    }

    pub(super) fn options(&self) -> Option<&Arc<Options>> {
        Some(&self.copy.as_ref()?.options)
    }

    /// Whether the coflow's other flows go on if it fails.
    pub(super) fn fails_alone(&self) -> bool {
        self.chain().is_some() || self.options().is_some_and(|options| options.keep_going)
    }

    /// The most that it can use, or nothing if it can use all that it gets.
    pub(super) fn wish(&self) -> Option<Rate> {
        let supply = self.copy.as_ref().map_or(0.0, |copy| copy.supply.0);
        self.demand.map(|demand| Rate(demand.0.max(supply)))
    }

    /// Has `relay` send it, from what `feed` brings there. With neither, its source does.
    pub(super) fn change_sender(&mut self, feed: Option<u32>, relay: Option<HostId>) {
        self.route.source = relay.unwrap_or(self.source());
        if let Some(copy) = &mut self.copy {
            copy.feed = feed;
        }
        self.sent_last_byte = false;
        self.demand = None;
        self.forget_grant();
    }

    /// Forgets what its sender was told, because that sender has a new session.
    pub(super) fn forget_grant(&mut self) {
        self.grant = None;
        self.grant_queued = false;
        self.assigned = false;
    }
}
