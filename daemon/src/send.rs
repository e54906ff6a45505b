//! Sending. Paced flows to one host share a connection, so open files do not grow with the number of flows.

mod batch;
mod cap;
mod feed;
mod link;
mod outgoing;
mod socket;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use convoy_control::{Assignment, FlowId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(crate) use self::{cap::Cap, feed::Spout, socket::keep_alive};
use self::{
    feed::Feed,
    link::{Command, Link, Mailbox},
};
use crate::host::Host;

/// Which link carries each outgoing flow.
#[derive(Default)]
pub(crate) struct Outbox(Mutex<Routes>);

#[derive(Default)]
struct Routes {
    /// Nothing once the receiver has confirmed the flow.
    flows: FxHashMap<FlowId, Option<Arc<Mailbox>>>,
    /// The shared link to each destination.
    links: HashMap<Arc<str>, Arc<Mailbox>>,
    /// The address at which each destination has been reached.
    reached: HashSet<(Arc<str>, Arc<str>)>,
}

impl Outbox {
    /// Starts a flow. For a stream, returns where its bytes go in.
    pub(crate) fn send(&self, host: &Arc<Host>, assignment: Assignment) -> Option<Spout> {
        let paced = host.agent(|agent, _| agent.is_paced());
        let mut routes = self.0.lock();
        let link = routes.link_for(host, &assignment, paced);
        let (spout, feed) = assignment
            .payload
            .is_stream()
            .then(|| Feed::new(link.clone(), true))
            .unzip();
        routes.flows.insert(assignment.flow, Some(link.clone()));
        link.post(Command::Send(Box::new(assignment), feed));
        spout
    }

    pub(crate) fn resend(&self, host: &Arc<Host>, assignment: Assignment) {
        let paced = host.agent(|agent, _| agent.is_paced());
        let mut routes = self.0.lock();
        let link = match routes.flows.get(&assignment.flow) {
            Some(Some(link)) => link.clone(),
            Some(None) if !assignment.payload.is_stream() => {
                routes.link_for(host, &assignment, paced)
            }
            _ => return,
        };
        link.post(Command::Send(Box::new(assignment), None));
    }

    pub(crate) fn stop(&self, flow: FlowId) {
        if let Some(Some(link)) = self.0.lock().flows.remove(&flow) {
            link.post(Command::Stop(flow));
        }
    }

    pub(crate) fn rates_changed(&self, flows: &[FlowId]) {
        if flows.is_empty() {
            return;
        }
        let routes = self.0.lock();
        flows
            .iter()
            .filter_map(|flow| routes.flows.get(flow)?.as_ref())
            .for_each(|link| link.rates_changed());
    }

    /// Notes which link has a flow. Says no if the flow has been stopped meanwhile.
    fn route(&self, flow: FlowId, link: Option<&Arc<Mailbox>>) -> bool {
        self.0
            .lock()
            .flows
            .get_mut(&flow)
            .map(|route| *route = link.cloned())
            .is_some()
    }

    /// Lets a link with nothing to carry end, unless work has just reached it.
    fn retire(&self, destination: &str, link: &Arc<Mailbox>) -> bool {
        let mut routes = self.0.lock();
        let idle = link.is_empty();
        if idle
            && routes
                .links
                .get(destination)
                .is_some_and(|shared| Arc::ptr_eq(shared, link))
        {
            routes.links.remove(destination);
        }
        idle
    }
}

impl Routes {
    /// Under the `tcp` policy each flow has a connection of its own, as it would without Convoy.
    fn link_for(&mut self, host: &Arc<Host>, assignment: &Assignment, paced: bool) -> Arc<Mailbox> {
        if !paced || assignment.unpaced {
            return Link::spawn(host, assignment, false);
        }
        self.links
            .entry(assignment.destination.clone())
            .or_insert_with(|| Link::spawn(host, assignment, true))
            .clone()
    }
}
