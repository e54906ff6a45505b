//! A host: the real agent, and a stand-in for the data path that keeps its promises.

use std::collections::BTreeMap;

use convoy_control::{Action, Agent, Assignment, FlowId, Hello, PROTOCOL, Session, Token};
use convoy_scheduler::{Rate, Timestamp};

pub(crate) struct Sending {
    pub(crate) assignment: Assignment,
    pub(crate) destination: usize,
    pub(crate) offset: u64,
    /// The incarnation of the receiver that the flow is open with.
    pub(crate) peer: Option<u64>,
}

pub(crate) struct Machine {
    pub(crate) hello: Hello,
    pub(crate) agent: Agent,
    pub(crate) session: Option<Session>,
    /// Counts this machine's connections, so that messages of an old one are not delivered to a new one.
    pub(crate) connection: u64,
    pub(crate) heard: Timestamp,
    /// It does nothing until then.
    pub(crate) stalled: Timestamp,
    /// It cannot reach the coordinator until then.
    pub(crate) cut: Timestamp,
    pub(crate) sending: BTreeMap<FlowId, Sending>,
    /// Each flow's token, the bytes received, and whether it has been confirmed.
    pub(crate) receiving: BTreeMap<FlowId, (Token, u64, bool)>,
}

impl Machine {
    pub(crate) fn new(index: usize, link: Rate, incarnation: u64) -> Self {
        let name = index.to_string();
        let address = format!("{name}:{incarnation}");
        Self {
            agent: Agent::new(&name),
            hello: Hello {
                name,
                incarnation,
                address,
                link,
                protocol: PROTOCOL,
                ..Hello::default()
            },
            session: None,
            connection: incarnation << 32,
            heard: Timestamp::default(),
            stalled: Timestamp::default(),
            cut: Timestamp::default(),
            sending: BTreeMap::new(),
            receiving: BTreeMap::new(),
        }
    }

    pub(crate) fn act(&mut self, action: Action) {
        match action {
            Action::Receive(assignment) => {
                self.receiving
                    .insert(assignment.flow, (assignment.token, 0, false));
            }
            Action::Send(assignment) | Action::Resend(assignment) => {
                let destination = assignment.destination.parse().unwrap();
                let flow = Sending {
                    assignment: assignment.clone(),
                    destination,
                    offset: 0,
                    peer: None,
                };
                self.sending
                    .entry(assignment.flow)
                    .or_insert(flow)
                    .assignment
                    .address = assignment.address;
            }
            Action::Stop(flow, _) | Action::Forget(flow, _) => {
                self.sending.remove(&flow);
                self.receiving.remove(&flow);
            }
        }
    }
}
