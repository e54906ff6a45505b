//! The sending side of the data protocol.
//!
//! Paced flows to one host share a circuit or a few, so open files do not grow with the number of flows.

mod buffer;
mod circuit;
mod outage;
mod outgoing;
mod ready;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use convoy_scheduler::Timestamp;
use rustc_hash::FxHashMap;

use self::{circuit::Circuit, outgoing::Outgoing};
pub use self::{
    circuit::Transmitted,
    outage::{Break, STALL},
};
use super::{Effect, Effects, Endpoint, Frame};
use crate::{
    Assignment, Failure, FlowId, Outcome, buckets::Buckets, copy::Role, follower::Follower,
};

/// One attempt at a connection to another daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Outbound {
    circuit: CircuitId,
    attempt: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct CircuitId(u64);

/// What sending needs from the rest of the daemon, for the length of one input.
pub(crate) struct Context<'a> {
    pub(crate) follower: &'a mut Follower<Buckets>,
    pub(crate) effects: &'a mut Effects,
    /// Flows that cannot go on, for the daemon to fail.
    pub(crate) failures: &'a mut Vec<(FlowId, Failure)>,
    pub(crate) now: Timestamp,
}

pub(crate) struct Sender {
    name: Arc<str>,
    circuits: FxHashMap<CircuitId, Circuit>,
    last_circuit: u64,
    /// The circuits that paced flows to each host share.
    shared: BTreeMap<Arc<str>, Vec<CircuitId>>,
    /// How many of those there may be to one host.
    pub(crate) lanes: usize,
    /// The circuit of each flow that has yet to arrive.
    routes: FxHashMap<FlowId, CircuitId>,
    /// Each circuit's deadline.
    deadlines: BTreeSet<(Timestamp, CircuitId)>,
    /// The address at which each host was last reached.
    reached: BTreeMap<Arc<str>, Arc<str>>,
    /// How long to keep trying a peer that has stopped answering.
    pub(crate) patience: Duration,
}

impl Sender {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self {
            name,
            circuits: FxHashMap::default(),
            last_circuit: 0,
            shared: BTreeMap::new(),
            lanes: 1,
            routes: FxHashMap::default(),
            deadlines: BTreeSet::new(),
            reached: BTreeMap::new(),
            patience: Duration::ZERO,
        }
    }

    /// Starts a flow. For a stream, returns the source that supplies its bytes.
    pub(crate) fn send(
        &mut self,
        role: Option<Role>,
        assignment: Assignment,
        context: &mut Context,
    ) -> Option<Endpoint> {
        context.effects.push(Effect::Sending(assignment.flow));
        let id = self.circuit_for(&assignment, context.follower.is_paced());
        self.routes.insert(assignment.flow, id);
        let flow = Outgoing::new(role, &assignment, context.effects);
        let source = flow.source();
        self.change(id, |circuit| {
            circuit.add(flow, &assignment.address, context)
        });
        source
    }

    /// Makes sure that a flow is being sent to the assignment's address.
    pub(crate) fn resend(
        &mut self,
        role: Option<Role>,
        assignment: Assignment,
        context: &mut Context,
    ) {
        if let Some(&id) = self.routes.get(&assignment.flow) {
            self.change(id, |circuit| circuit.redirect(&assignment.address, context));
        } else if !assignment.payload.is_stream() {
            self.send(
                role,
                Assignment {
                    fresh: false,
                    ..assignment
                },
                context,
            );
        }
    }

    pub(crate) fn stop(&mut self, flow: FlowId, outcome: &Outcome, context: &mut Context) {
        if let Some(id) = self.routes.remove(&flow) {
            self.change(id, |circuit| circuit.remove(flow, outcome, context));
        }
    }

    /// Under the `tcp` policy each flow has a connection of its own, as it would without Convoy.
    fn circuit_for(&mut self, assignment: &Assignment, policy_paces: bool) -> CircuitId {
        let peer = &assignment.destination;
        let is_shared = policy_paces && !assignment.unpaced;
        if is_shared && let Some(id) = self.lane_to(peer) {
            return id;
        }
        self.last_circuit += 1;
        let id = CircuitId(self.last_circuit);
        self.circuits.insert(
            id,
            Circuit::new(id, self.name.clone(), assignment, is_shared),
        );
        if is_shared {
            self.shared.entry(peer.clone()).or_default().push(id);
        }
        id
    }

    /// The shared circuit with the fewest flows, unless all have some and there is room for another.
    fn lane_to(&self, peer: &str) -> Option<CircuitId> {
        let lanes = self.shared.get(peer)?;
        let flows_of = |id: &CircuitId| self.circuits.get(id).map(Circuit::flow_count);
        let emptiest = lanes.iter().copied().min_by_key(flows_of)?;
        (lanes.len() >= self.lanes || flows_of(&emptiest) == Some(0)).then_some(emptiest)
    }

    /// Changes a circuit, and then files its deadline or, if it has closed, drops it.
    fn change<R>(&mut self, id: CircuitId, change: impl FnOnce(&mut Circuit) -> R) -> Option<R> {
        let circuit = self.circuits.get_mut(&id)?;
        let deadline_before = circuit.deadline();
        let result = change(circuit);
        if circuit.deadline() != deadline_before {
            if let Some(before) = deadline_before {
                self.deadlines.remove(&(before, id));
            }
            if let Some(deadline) = circuit.deadline() {
                self.deadlines.insert((deadline, id));
            }
        }
        if circuit.is_closed() {
            if let Some(lanes) = self.shared.get_mut(circuit.peer()) {
                lanes.retain(|&lane| lane != id);
                if lanes.is_empty() {
                    self.shared.remove(circuit.peer());
                }
            }
            self.circuits.remove(&id);
        }
        Some(result)
    }

    /// Like [`Self::change`], for a connection that is still its circuit's current one.
    fn change_current<R>(
        &mut self,
        connection: Outbound,
        change: impl FnOnce(&mut Circuit) -> R,
    ) -> Option<R> {
        if self.circuits.get(&connection.circuit)?.connection() != Some(connection) {
            return None;
        }
        self.change(connection.circuit, change)
    }

    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub(crate) fn tick(&mut self, context: &mut Context) {
        while let Some(&(deadline, id)) = self.deadlines.first()
            && deadline <= context.now
        {
            let unanswered = self.change(id, |circuit| circuit.meet_deadline(context));
            if let Some(connection) = unanswered.flatten() {
                let cause = Break::Failed("it accepts connections but does not answer".into());
                self.broke(connection, &cause, context);
            }
        }
    }

    pub(crate) fn transmit(
        &mut self,
        connection: Outbound,
        most_paced: usize,
        frames: &mut Vec<Frame>,
        context: &mut Context,
    ) -> Transmitted {
        let transmit = |circuit: &mut Circuit| circuit.transmit(most_paced, frames, context);
        self.change_current(connection, transmit)
            .unwrap_or_default()
    }

    pub(crate) fn receive_reply(
        &mut self,
        connection: Outbound,
        frame: Frame,
        context: &mut Context,
    ) {
        let Some(circuit) = self
            .circuits
            .get(&connection.circuit)
            .filter(|circuit| circuit.connection() == Some(connection))
        else {
            return;
        };
        match frame {
            Frame::Welcome => {
                self.reached
                    .insert(circuit.peer().clone(), circuit.address().clone());
            }
            Frame::Done { flow } if circuit.carries(flow) => {
                context.follower.delivered(flow, context.now);
                self.routes.remove(&flow);
            }
            _ => {}
        }
        let outcome = self.change(connection.circuit, |circuit| {
            circuit.receive_reply(frame, context)
        });
        if let Some(Err(cause)) = outcome {
            self.broke(connection, &Break::Failed(cause), context);
        }
    }

    /// Notes that a connection could not be made, or has broken.
    pub(crate) fn broke(&mut self, connection: Outbound, cause: &Break, context: &mut Context) {
        let Some(circuit) = self.circuits.get(&connection.circuit) else {
            return;
        };
        let address_has_worked = self.reached.get(circuit.peer()) == Some(circuit.address());
        let patience = self.patience;
        self.change_current(connection, |circuit| {
            circuit.broke(cause, patience, address_has_worked, context)
        });
    }

    /// Has a flow ask again for its bucket's tokens.
    pub(crate) fn rate_changed(&mut self, flow: FlowId, effects: &mut Effects) {
        if let Some(circuit) = self.circuit_of(flow) {
            circuit.make_ready(flow, effects);
        }
    }

    fn circuit_of(&mut self, flow: FlowId) -> Option<&mut Circuit> {
        self.circuits.get_mut(self.routes.get(&flow)?)
    }

    fn flow_of(&mut self, source: Endpoint) -> Option<&mut Outgoing> {
        let flow = self.circuit_of(source.flow)?.flow_mut(source.flow)?;
        (flow.source() == Some(source)).then_some(flow)
    }

    pub(crate) fn has_source(&mut self, source: Endpoint) -> bool {
        self.flow_of(source).is_some()
    }

    /// How many bytes a source should supply next, or nothing if it must wait to be woken.
    pub(crate) fn room(&mut self, source: Endpoint) -> Option<usize> {
        self.flow_of(source)?.buffer_mut()?.room()
    }

    pub(crate) fn next_answer(&mut self, source: Endpoint) -> Option<Bytes> {
        self.flow_of(source)?.buffer_mut()?.next_answer()
    }

    pub(crate) fn retry(&mut self, source: Endpoint, context: &mut Context) {
        if self.flow_of(source).is_some_and(|flow| flow.is_sending())
            && let Some(circuit) = self.circuit_of(source.flow)
        {
            circuit.retry(source.flow, context);
        }
    }

    /// Takes a source's next bytes, or with none its end.
    pub(crate) fn supply(&mut self, source: Endpoint, bytes: Option<Bytes>, effects: &mut Effects) {
        let Some(buffer) = self.flow_of(source).and_then(Outgoing::buffer_mut) else {
            return;
        };
        match bytes {
            Some(bytes) => buffer.push(bytes),
            None => buffer.end(),
        }
        if let Some(circuit) = self.circuit_of(source.flow) {
            circuit.make_ready(source.flow, effects);
        }
    }
}
