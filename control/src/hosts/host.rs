//! What the coordinator knows of one host.

use std::sync::Arc;

use convoy_scheduler::{HostId, Rate};

use super::{
    HostLoad, HostSnapshot, Listing, PortRates, SessionState, Shaping, ShapingView, WorkerCall,
};
use crate::{
    Hello, HostState, HostView,
    clock::{ContactTime, Origin},
};

pub(crate) struct Host {
    pub(crate) id: HostId,
    pub(crate) name: Arc<str>,
    /// Whether it has joined since the coordinator started. Until then it has no address.
    pub(crate) has_joined: bool,
    /// Its data port.
    pub(crate) address: Arc<str>,
    pub(crate) hello: Arc<Hello>,
    pub(crate) features: Vec<String>,
    pub(crate) origin: Origin,
    pub(crate) rack: Option<Arc<str>>,
    /// The share of its link that is handed out.
    pub(crate) usable: Rate,
    pub(crate) membership: Membership,
    pub(crate) session: Option<SessionState>,
    /// It closed its connection while it could still be heard, so its absence is its own doing.
    pub(crate) hung_up: bool,
    pub(crate) last_heard: ContactTime,
    /// When it was last seen to take orders for workers.
    pub(crate) last_took_orders: ContactTime,
    /// In the last round.
    pub(crate) granted: PortRates,
    /// It had flows through its rack's uplink in the last round.
    pub(crate) sends_out: bool,
    pub(crate) listing: Listing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Membership {
    /// Part of the fabric, though it may be out of reach for now.
    Member,
    /// Away for longer than the host timeout, and still listed.
    Lost,
    /// Its slot may be given to another host.
    Forgotten,
}

impl Host {
    /// A member with no session. The registry gives it its id.
    pub(crate) fn new(hello: Hello, default_utilization: f64, now: ContactTime) -> Self {
        let utilization = hello.utilization.unwrap_or(default_utilization);
        Self {
            id: HostId(0),
            name: hello.name.as_str().into(),
            has_joined: false,
            address: hello.address.as_str().into(),
            usable: Rate(hello.link.0 * utilization),
            hello: Arc::new(hello),
            features: Vec::new(),
            origin: Origin::default(),
            rack: None,
            membership: Membership::Member,
            session: None,
            hung_up: false,
            last_heard: now,
            last_took_orders: now,
            granted: PortRates::default(),
            sends_out: false,
            listing: Listing::default(),
        }
    }

    pub(crate) fn state(&self) -> HostState {
        match &self.session {
            None => HostState::Down,
            Some(session) if session.silent => HostState::Silent,
            Some(session) if session.shutting_down => HostState::Draining,
            Some(_) => HostState::Up,
        }
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
    }

    /// Whether it is connected and on time with its reports.
    pub(crate) fn is_responsive(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.silent)
    }

    /// Whether its silence could be the fault of the coordinator's own network.
    pub(crate) fn is_expected(&self) -> bool {
        self.membership == Membership::Member && !self.hung_up
    }

    /// Its CPU, as its daemon last reported it.
    pub(crate) fn load(&self) -> Option<&Arc<HostLoad>> {
        let (_, load) = self.session.as_ref()?.load.as_ref()?;
        Some(load)
    }

    pub(crate) fn shaping(&self) -> Option<&Shaping> {
        self.session.as_ref()?.shaping.as_deref()
    }

    pub(crate) fn shaping_mut(&mut self) -> Option<&mut Shaping> {
        self.session.as_mut()?.shaping.as_deref_mut()
    }

    /// The traffic that belongs to no coflow, which only a daemon that shapes can measure.
    pub(crate) fn unscheduled(&self) -> PortRates {
        let measured = |shaping: &Shaping| shaping.unscheduled.rates(self.usable);
        self.shaping().map(measured).unwrap_or_default()
    }

    pub(crate) fn worker_call(&self) -> Option<&WorkerCall> {
        self.session.as_ref()?.workers.as_ref()
    }

    pub(crate) fn takes_orders(&self) -> bool {
        self.is_responsive() && self.worker_call().is_some()
    }

    pub(crate) fn view(&self) -> HostView {
        self.snapshot().view()
    }

    pub(crate) fn snapshot(&self) -> HostSnapshot {
        let shaping = |shaping: &Shaping| ShapingView {
            interface: shaping.interface.clone(),
            unscheduled: self.unscheduled(),
        };
        HostSnapshot {
            hello: self.hello.clone(),
            state: self.state(),
            usable: self.usable,
            granted: self.granted,
            round_trip: self.session.as_ref().and_then(|session| session.round_trip),
            rack: self.rack.clone(),
            shaping: self.shaping().map(shaping),
        }
    }
}
