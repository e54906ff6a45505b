//! What a client asks the cluster to carry.

mod clash;

use std::{hash::Hasher, time::Duration};

use convoy_scheduler::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{Refusal, limits};

/// A coflow to be submitted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CoflowSpec {
    pub name: String,
    pub flows: Vec<FlowSpec>,
    /// Keeps the coflow open to more flows. It fails if this long passes without a word from its client.
    pub lease: Option<Duration>,
    /// A repeat of a request with the same key changes nothing. Empty for none.
    pub key: String,
    /// The flows are independent connections: they join a running coflow of the same name, one's failure
    /// leaves the others be, and the coflow starts afresh after all have been idle.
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

    pub fn size(&self) -> Option<Bytes> {
        match self {
            Self::Generated(size) => Some(*size),
            _ => None,
        }
    }
}

/// Refuses a name that could not stand in a certificate, a flow or a path such as `host:dir`.
pub fn check_host_name(name: &str) -> Result<(), Refusal> {
    let label = |label: &str| {
        label
            .bytes()
            .all(|c| c.is_ascii_alphanumeric() || c == b'-' || c == b'_')
            && !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    if name.len() <= limits::HOST_NAME && name.split('.').all(label) {
        return Ok(());
    }
    Err(Refusal::Invalid(format!(
        "{:?} is not a host name; use 1 to {} letters, digits and underscores, with dots or hyphens between them",
        name.chars().take(80).collect::<String>(),
        limits::HOST_NAME
    )))
}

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

pub(crate) fn check_flows(flows: &[FlowSpec]) -> Result<(), Refusal> {
    let paired = |request: Option<&FlowSpec>, reply: Option<&FlowSpec>| {
        request.zip(reply).is_some_and(|(request, reply)| {
            matches!(
                (&request.payload, &reply.payload),
                (Payload::Request { .. }, Payload::Reply)
            ) && (&request.source, &request.destination) == (&reply.destination, &reply.source)
        })
    };
    for (index, flow) in flows.iter().enumerate() {
        let whole = match &flow.payload {
            Payload::Files { from, to, .. } if from.len().max(to.len()) > limits::PATH => {
                return Err(Refusal::Limit(format!(
                    "a path is past the limit of {} bytes",
                    limits::PATH
                )));
            }
            Payload::Request { target } => {
                check_text("a target", target)?;
                paired(Some(flow), flows.get(index + 1))
            }
            Payload::Reply => paired(
                index.checked_sub(1).map(|before| &flows[before]),
                Some(flow),
            ),
            _ => true,
        };
        if !whole {
            return Err(Refusal::Invalid(format!(
                "flow {index}: a request must be followed at once by a reply in the opposite direction"
            )));
        }
    }
    clash::check(flows)
}

/// Tells a repeated request from another that reuses its key. Stored, so the layout must not change.
pub(crate) fn fingerprint(flows: &[FlowSpec]) -> u64 {
    let mut hasher = XxHash3_64::new();
    let mut field = |bytes: &[u8]| {
        hasher.write(&(bytes.len() as u64).to_le_bytes());
        hasher.write(bytes);
    };
    for flow in flows {
        field(flow.source.as_bytes());
        field(flow.destination.as_bytes());
        match &flow.payload {
            Payload::Generated(size) => field(&size.0.to_le_bytes()),
            Payload::Files {
                from,
                to,
                into_directory,
            } => {
                [from, to, &[u8::from(*into_directory)][..]]
                    .into_iter()
                    .for_each(&mut field);
            }
            Payload::Request { target } => field(target.as_bytes()),
            Payload::Stream | Payload::Reply => field(&[]),
        }
    }
    hasher.finish()
}
