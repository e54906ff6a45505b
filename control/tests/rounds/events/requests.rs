//! The events that are clients' requests.

use std::time::Duration;

use convoy_control::{
    CoflowId, CoflowSpec, FlowSpec, Payload, Token,
    coordinator::{Extras, ShareChange},
    terms::{Change, Owner, Terms},
};
use convoy_scheduler::{Bytes, Priority, Rate};
use rand::RngExt;

use super::{Event, Events, GROUP, HOSTS, name};
use crate::twins::Twins;

const TENANT: &str = "other";

impl Events {
    pub(super) fn submit(&mut self, near: usize, of_streams: bool, twins: &mut Twins) {
        let count = self.rng.random_range(1..=5);
        let shared = of_streams && self.rng.random_bool(0.5);
        let is_open = !shared && self.rng.random_bool(0.3);
        let spec = CoflowSpec {
            name: format!("job{}", near / GROUP),
            flows: (0..count).map(|_| self.flow(near, of_streams)).collect(),
            lease: is_open.then_some(Duration::from_secs(8)),
            shared,
            ..CoflowSpec::default()
        };
        self.submit_on_some_terms(&spec, twins);
    }

    /// To the other hosts of its group, which pass it on.
    pub(super) fn submit_copy(&mut self, source: usize, twins: &mut Twins) {
        let first = source - source % GROUP;
        let copy_to = |destination| FlowSpec {
            source: name(source),
            destination: name(destination),
            payload: Payload::Files {
                from: Box::from(*b"data"),
                to: Box::from(*b"copy"),
                into_directory: false,
            },
        };
        let others = (first..first + GROUP).filter(|&host| host != source);
        let spec = CoflowSpec {
            flows: others.map(copy_to).collect(),
            ..CoflowSpec::default()
        };
        self.submit_on_some_terms(&spec, twins);
    }

    /// No coflow is in the background. A round that has only such coflows leaves all to the policy,
    /// as a cluster does that has only such, and gives them no floor.
    fn submit_on_some_terms(&mut self, spec: &CoflowSpec, twins: &mut Twins) {
        let mut extras = Extras::default();
        let terms: &mut Terms = &mut extras.terms;
        match self.rng.random_range(0..12) {
            0 => terms.owner = Owner::new(TENANT),
            1 => terms.deadline = Some(Duration::from_secs(1000)),
            2 => terms.hides_sizes = true,
            3 => {
                let earlier = self.running_flow(twins);
                terms.after.extend(earlier.map(|(id, _)| id.coflow()));
            }
            _ => {}
        }
        twins.both(|state, now| {
            let cluster = &mut state.cluster;
            let receipt = cluster.submit_with(spec.clone(), extras.clone(), Token::default(), now);
            receipt.ok()
        });
    }

    pub(super) fn ask_about(&mut self, event: Event, id: CoflowId, twins: &mut Twins) {
        match event {
            Event::Cancel => {
                twins.both(|state, now| state.cluster.cancel(id, now).ok());
            }
            Event::ChangeTerms => {
                let change = Change {
                    priority: Some(self.pick(&[Priority::High, Priority::Normal])),
                    limit: Some(self.pick(&[None, Some(Rate(3e6))])),
                };
                twins.both(|state, now| state.cluster.change(id, change, now).ok());
            }
            _ => {
                let near = self.rng.random_range(0..HOSTS);
                let flows = vec![self.flow(near, false)];
                twins.both(|state, now| {
                    let receipt = state
                        .cluster
                        .add_flows(id, flows.clone(), String::new(), now);
                    receipt.ok()
                });
            }
        }
    }

    pub(super) fn set_share(&mut self, twins: &mut Twins) {
        let change = ShareChange {
            weight: Some(self.pick(&[1.0, 3.0])),
            cap: Some(self.pick(&[None, None, Some(Rate(4e6))])),
        };
        twins.both(|state, now| state.cluster.set_tenant(TENANT, change, now).unwrap());
    }

    /// Mostly within the group of the host `near`.
    fn flow(&mut self, near: usize, is_stream: bool) -> FlowSpec {
        let destination = match self.rng.random_bool(0.1) {
            true => self.rng.random_range(0..HOSTS),
            false => self.neighbour(near),
        };
        let payload = match is_stream {
            true => Payload::Stream,
            false => Payload::Generated(Bytes(self.rng.random_range(100_000_000..900_000_000))),
        };
        FlowSpec {
            source: name(self.neighbour(near)),
            destination: name(destination),
            payload,
        }
    }
}
