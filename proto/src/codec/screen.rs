//! Refuses a request from its bytes, before memory is spent on decoding it.
//!
//! An empty item of a list is two bytes on the wire and a hundred in memory, so lists are counted
//! first. And prost drops fields that it does not know, so a request that starts work is refused if
//! it has one: it would otherwise be carried out without an option that its client relies on.

use std::sync::LazyLock;

use convoy_control::{coordinator::MAX_SAMPLES, jobs, limits};
use convoy_placement::{MAX_NODES, MAX_RESOURCES, MAX_STREAMS, MAX_TASKS};
use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};
use tonic::Status;

use crate::DESCRIPTORS;

/// The requests that start or change work.
const COMMANDS: &[&str] = &[
    "SubmitRequest",
    "AddFlowsRequest",
    "RunJobRequest",
    "Settings",
    "SetTenantRequest",
    "ChangeCoflowRequest",
];
/// The other requests that hold lists.
const WITH_LISTS: &[&str] = &["PlaceRequest", "SyncRequest", "WorkerNews", "HostLoad"];
/// A message of this size decodes to a few megabytes at most, so its lists need no counting.
const HARMLESS_BYTES: usize = 64 << 10;
const MOST_FEATURES: usize = 256;
const MOST_RULES: usize = 1_000_000;
/// More than a daemon puts in one report.
const MOST_NOTES: usize = 100_000;

static POOL: LazyLock<Option<DescriptorPool>> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).ok());

/// The most items in a list, and what they are called.
fn limit_of(list: &FieldDescriptor) -> Option<(usize, &'static str)> {
    Some(match (list.parent_message().name(), list.name()) {
        ("SubmitRequest" | "AddFlowsRequest", "flows") => {
            (limits::FLOWS_PER_COFLOW, "flows in a coflow")
        }
        (_, "requires" | "features") => (MOST_FEATURES, "features"),
        ("CopyOptions", _) => (limits::EXCLUDES, "patterns to exclude"),
        ("Terms", _) => (limits::AWAITED, "coflows to wait for"),
        ("WorkerNews", "exec_tenants") => (limits::TENANTS, "tenants"),
        ("CopyNotes", _) => (MOST_NOTES, "notes of copies"),
        ("Job", "operators") => (MAX_TASKS, "operators"),
        ("Job", "streams") => (MAX_STREAMS, "streams"),
        ("Job", "command") => (jobs::MAX_COMMAND_BYTES, "words in a command"),
        ("Operator" | "Node", _) => (MOST_RULES, "resources, or names in apart_from, in all"),
        ("PlaceRequest", "nodes") => (MAX_NODES, "nodes"),
        // A daemon that was away may hold as many coflows again that are over.
        ("Hello", "held") => (2 * limits::RUNNING_COFLOWS, "coflows on a host"),
        ("Report", "direct") => (limits::CLASSES.into(), "direct flows on a host"),
        ("Addresses", _) => (limits::ADDRESSES, "addresses"),
        ("Report", _) => (limits::RUNNING_FLOWS, "flows in a report"),
        ("WorkerNews", "workers") => (jobs::MAX_RUNNING_TASKS, "workers on a host"),
        ("HostLoad", "resources") => (MAX_RESOURCES, "named resources"),
        ("HostLoad", _) => (MAX_SAMPLES, "samples"),
        _ => return None,
    })
}

/// Checks the encoded message of type `name`.
pub(super) fn screen(name: &str, bytes: &[u8]) -> Result<(), Status> {
    let is_command = COMMANDS.contains(&name);
    if !(is_command || (bytes.len() > HARMLESS_BYTES && WITH_LISTS.contains(&name))) {
        return Ok(());
    }
    let message = descriptor(name).ok_or_else(|| Status::internal("the API has no descriptors"))?;
    Screen {
        is_command,
        counts: Vec::new(),
    }
    .check(&message, bytes)
}

fn descriptor(name: &str) -> Option<MessageDescriptor> {
    POOL.as_ref()?
        .get_message_by_name(&format!("convoy.v1.{name}"))
}

struct Screen {
    is_command: bool,
    /// Items so far in each list. Protobuf merges repeats of a message, so they count together.
    counts: Vec<(FieldDescriptor, usize)>,
}

impl Screen {
    /// No message of the API holds one of its own type, so the recursion is shallow.
    fn check(&mut self, message: &MessageDescriptor, mut bytes: &[u8]) -> Result<(), Status> {
        while !bytes.is_empty() {
            let (number, contents) = next_field(&mut bytes).map_err(malformed)?;
            let Some(field) = message.get_field(number) else {
                if self.is_command {
                    return Err(unknown_option(message, number));
                }
                continue;
            };
            if field.is_list() || field.is_map() {
                self.count(&field, items_in(&field, contents))?;
            }
            if let Kind::Message(inner) = field.kind() {
                self.check(&inner, contents)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, list: &FieldDescriptor, items: usize) -> Result<(), Status> {
        let (_, count) = match self.counts.iter().position(|(known, _)| known == list) {
            Some(at) => &mut self.counts[at],
            None => self.counts.push_mut((list.clone(), 0)),
        };
        *count += items;
        match limit_of(list) {
            Some((limit, items)) if *count > limit => Err(Status::out_of_range(format!(
                "that is past the limit of {limit} {items}"
            ))),
            _ => Ok(()),
        }
    }
}

/// Whole numbers may come packed, each in as little as a byte, of which only the last is below 128.
fn items_in(list: &FieldDescriptor, contents: &[u8]) -> usize {
    match list.kind() {
        Kind::Uint64 => contents
            .iter()
            .filter(|byte| byte.is_ascii())
            .count()
            .max(1),
        _ => 1,
    }
}

/// Takes one field off the front of `bytes`: its number, and its contents if it has a length.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8]), DecodeError> {
    let (number, wire_type) = decode_key(bytes)?;
    let mut value = *bytes;
    skip_field(wire_type, number, bytes, DecodeContext::default())?;
    if wire_type != WireType::LengthDelimited {
        return Ok((number, &[]));
    }
    let length = decode_varint(&mut value)?;
    Ok((number, &value[..length as usize]))
}

/// As tonic answers when prost cannot decode a message.
fn malformed(error: DecodeError) -> Status {
    Status::internal(error.to_string())
}

fn unknown_option(message: &MessageDescriptor, number: u32) -> Status {
    Status::failed_precondition(format!(
        "the request has an option that this coordinator lacks (field {number} of {}); upgrade it",
        message.name()
    ))
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use tonic::Code;

    use super::*;
    use crate::v1;

    fn lists_in(message: &MessageDescriptor) -> Vec<FieldDescriptor> {
        let mut lists = Vec::new();
        for field in message.fields() {
            if let Kind::Message(inner) = field.kind() {
                lists.extend(lists_in(&inner));
            }
            if field.is_list() || field.is_map() {
                lists.push(field);
            }
        }
        lists
    }

    #[test]
    fn every_list_in_every_request_has_a_limit() {
        let services = POOL.as_ref().unwrap().services();
        let methods: Vec<_> = services
            .flat_map(|service| service.methods().collect::<Vec<_>>())
            .collect();
        let mut checked = 0;
        for request in methods.iter().map(|method| method.input()) {
            for list in lists_in(&request) {
                let name = request.name();
                assert!(
                    COMMANDS.contains(&name) || WITH_LISTS.contains(&name),
                    "{name}"
                );
                assert!(limit_of(&list).is_some(), "{}", list.full_name());
                checked += 1;
            }
        }
        assert!(checked > 10);
    }

    #[test]
    fn a_list_counts_across_repeats_of_its_message() {
        let job = v1::Job {
            operators: vec![Default::default(); MAX_TASKS],
            ..Default::default()
        };
        let once = v1::PlaceRequest {
            job: Some(job),
            ..Default::default()
        }
        .encode_to_vec();
        assert!(screen("PlaceRequest", &once).is_ok());
        let refusal = screen("PlaceRequest", &once.repeat(2)).unwrap_err();
        assert_eq!(refusal.code(), Code::OutOfRange);
    }

    #[test]
    fn an_unknown_field_refuses_a_command_at_any_depth_and_nothing_else() {
        let field_99 = [0x98, 0x06, 1];
        let in_a_flow = [&[0x0a, 3][..], &field_99].concat();
        for (name, bytes, is_refused) in [
            ("SubmitRequest", &field_99[..], true),
            ("SubmitRequest", &in_a_flow, true),
            ("CoflowRequest", &field_99, false),
            ("SyncRequest", &field_99.repeat(HARMLESS_BYTES), false),
        ] {
            assert_eq!(screen(name, bytes).is_err(), is_refused, "{name}");
        }
    }

    #[test]
    fn a_message_that_is_cut_short_is_refused() {
        let flows = vec![v1::Flow {
            source: "a".into(),
            ..Default::default()
        }];
        let whole = v1::SubmitRequest {
            flows,
            ..Default::default()
        }
        .encode_to_vec();
        for length in 1..whole.len() {
            assert!(
                screen("SubmitRequest", &whole[..length]).is_err(),
                "{length}"
            );
        }
    }
}
