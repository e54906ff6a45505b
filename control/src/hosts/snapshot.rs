//! A host at one moment. Thousands are cheap to take, and can be made into views on another thread.

use std::{sync::Arc, time::Duration};

use convoy_scheduler::Rate;

use super::PortRates;
use crate::{Hello, HostState, HostView};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HostSnapshot {
    pub(super) hello: Arc<Hello>,
    pub(super) state: HostState,
    pub(super) usable: Rate,
    pub(super) granted: PortRates,
    pub(super) round_trip: Option<Duration>,
    pub rack: Option<Arc<str>>,
    /// Nothing unless the host is connected and shapes an interface.
    pub shaping: Option<ShapingView>,
}

/// What a daemon that shapes an interface adds to its host's view.
#[derive(Debug, Clone, PartialEq)]
pub struct ShapingView {
    pub interface: String,
    /// The traffic that belongs to no coflow.
    pub unscheduled: PortRates,
}

impl HostSnapshot {
    pub fn view(&self) -> HostView {
        HostView {
            name: self.hello.name.clone(),
            state: self.state,
            address: self.hello.address.clone(),
            link: self.hello.link,
            usable: self.usable,
            sending: self.granted.uplink,
            receiving: self.granted.downlink,
            version: self.hello.version.clone(),
            file_limit: self.hello.file_limit,
            round_trip: self.round_trip,
        }
    }
}
