//! What a client asks the cluster to carry.

mod clash;

use std::time::Duration;

use convoy_scheduler::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Refusal, copy::Options, limits};

/// How much of a name that is too long is shown in a message.
pub(crate) const QUOTED_CHARS: usize = 80;

/// A coflow to be submitted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CoflowSpec {
    pub name: String,
    pub flows: Vec<FlowSpec>,
    /// Keeps the coflow open to more flows. It fails if its client is silent for this long.
    pub lease: Option<Duration>,
    /// A repeat of a request with the same key changes nothing. Empty for none.
    pub key: String,
    /// The flows are independent connections: they join a running coflow of the same name, one's
    /// failure leaves the others be, and the coflow starts afresh after all have been idle.
    pub shared: bool,
    /// Sent as fast as TCP allows, to measure a link.
    pub unpaced: bool,
}

/// One flow of a coflow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FlowSpec {
    pub source: String,
    pub destination: String,
    pub payload: Payload,
}

/// Where a flow's bytes come from and go to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// So many made-up bytes, checked and dropped by the receiver.
    Generated(Bytes),
    /// A file or a tree. Paths are relative to each daemon's root.
    Files {
        from: Box<[u8]>,
        to: Box<[u8]>,
        into_directory: bool,
    },
    /// Written by one client and read by another.
    Stream,
    /// Written by a client, and delivered over a connection that the destination opens to `target`.
    Request { target: Box<str> },
    /// What the target of the flow just before answers, read by the client.
    Reply,
}

impl Payload {
    /// Whether the bytes exist only in passing, so that they are lost with a daemon.
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::Stream | Self::Request { .. } | Self::Reply)
    }

    /// Whether it is one direction of a forwarded connection.
    pub(crate) fn is_connection(&self) -> bool {
        matches!(self, Self::Request { .. } | Self::Reply)
    }

    /// Its length, if that is known before it is sent.
    pub fn size(&self) -> Option<Bytes> {
        match self {
            Self::Generated(size) => Some(*size),
            _ => None,
        }
    }
}

/// Refuses a name that could not stand in a certificate, a flow or a path such as `host:dir`.
pub fn check_host_name(name: &str) -> Result<(), Refusal> {
    check_name_of("host", name)
}

/// Racks are named as hosts are.
pub fn check_rack_name(name: &str) -> Result<(), Refusal> {
    check_name_of("rack", name)
}

pub(crate) fn check_name_of(kind: &str, name: &str) -> Result<(), Refusal> {
    if name.len() <= limits::HOST_NAME && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Refusal::Invalid(format!(
        "{:?} is not a {kind} name; use 1 to {} letters, digits and underscores, with dots or \
         hyphens between them",
        name.chars().take(QUOTED_CHARS).collect::<String>(),
        limits::HOST_NAME
    )))
}

fn is_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    label.bytes().all(is_allowed)
        && !label.is_empty()
        && !label.starts_with('-')
        && !label.ends_with('-')
}

/// Refuses what cannot be the name of programs' coflows.
pub fn check_direct_name(name: &str) -> Result<(), Refusal> {
    if name.is_empty() {
        return Err(Refusal::Invalid("a program's coflow needs a name".into()));
    }
    check_text("the coflow's name", name)
}

/// Refuses a name, a key or an address that is too long or not printable.
pub(crate) fn check_text(what: &str, text: &str) -> Result<(), Refusal> {
    if text.len() > limits::NAME {
        return Err(Refusal::Limit(format!(
            "{what} is past the limit of {} bytes",
            limits::NAME
        )));
    }
    if text.contains(char::is_control) {
        return Err(Refusal::Invalid(format!(
            "{what} {text:?} holds a control character"
        )));
    }
    Ok(())
}

/// The start of a peer's `text`, made safe to show.
pub(crate) fn printable(text: &str, most_chars: usize) -> String {
    text.chars()
        .filter(|c| !c.is_control())
        .take(most_chars)
        .collect()
}

pub(crate) fn check_flows(flows: &[FlowSpec], options: &Options) -> Result<(), Refusal> {
    for (index, flow) in flows.iter().enumerate() {
        let is_paired = match &flow.payload {
            Payload::Files { from, to, .. } if from.len().max(to.len()) > limits::PATH => {
                return Err(Refusal::Limit(format!(
                    "a path is past the limit of {} bytes",
                    limits::PATH
                )));
            }
            Payload::Request { target } => {
                check_text("a target", target)?;
                flows
                    .get(index + 1)
                    .is_some_and(|next| form_connection(flow, next))
            }
            Payload::Reply => index > 0 && form_connection(&flows[index - 1], flow),
            _ => true,
        };
        if !is_paired {
            return Err(Refusal::Invalid(format!(
                "flow {index}: a request must be followed at once by a reply in the opposite \
                 direction"
            )));
        }
    }
    options.check()?;
    clash::check(flows, options)
}

fn form_connection(request: &FlowSpec, reply: &FlowSpec) -> bool {
    matches!(request.payload, Payload::Request { .. })
        && reply.payload == Payload::Reply
        && request.source == reply.destination
        && request.destination == reply.source
}
