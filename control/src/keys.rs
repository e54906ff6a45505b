//! Idempotency keys: a repeat of a request gets the first answer, and changes nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::Hasher,
    time::Duration,
};

use convoy_scheduler::Timestamp;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{
    CoflowId, CoflowView, FlowSpec, Payload, Receipt, Refusal,
    copy::Options,
    log::{Entry, Log},
    spec::check_text,
    terms::{Owner, unscoped},
};

/// Starts a key that a client made up only to repeat one call. Such a key is not retained.
pub const GENERATED_PREFIX: &str = "convoy-retry-";
/// Clients of the first release make up keys of this many hexadecimal digits, with no prefix.
const UNMARKED_GENERATED_LENGTH: usize = 32;

/// How long a user's key outlasts its coflow at least, so that a daily job can be run again.
const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);
/// The most keys that are retained, which bounds their memory at about 60 MB.
const MOST_RETAINED: usize = 100_000;

/// A key, and the fingerprint of the flows that it was first used for.
pub(crate) type Key = (String, u64);

/// A user's key whose coflow has ended. The serde form is part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RetainedKey {
    pub key: String,
    fingerprint: u64,
    first_flow: u32,
    /// When the coflow ended, since the Unix epoch.
    ended: Duration,
    /// Kept here because the history may drop it first.
    result: CoflowView,
}

/// What a key was used for.
#[derive(Clone, Copy)]
struct FirstUse {
    fingerprint: u64,
    receipt: Receipt,
}

#[derive(Default)]
pub(crate) struct Keys {
    /// The keys of running coflows, and those that coflows in the history were submitted with.
    current: BTreeMap<String, FirstUse>,
    retained: BTreeMap<String, RetainedKey>,
    /// The retained keys, oldest first.
    order: VecDeque<String>,
    /// The newest retained key of each coflow.
    by_coflow: BTreeMap<CoflowId, String>,
}

impl Keys {
    /// The answer that an earlier request with this key got.
    pub(crate) fn repeated(&self, key: Option<&Key>) -> Result<Option<Receipt>, Refusal> {
        let Some((key, fingerprint)) = key else {
            return Ok(None);
        };
        let retained = || self.retained.get(key).map(RetainedKey::first_use);
        let Some(first) = self.current.get(key).copied().or_else(retained) else {
            return Ok(None);
        };
        if first.fingerprint != *fingerprint {
            return Err(Refusal::Invalid(format!(
                "the key {:?} was used for other flows, in coflow {}",
                unscoped(key),
                first.receipt.coflow
            )));
        }
        Ok(Some(first.receipt))
    }

    pub(crate) fn insert(&mut self, (key, fingerprint): &Key, receipt: Receipt) {
        let first_use = FirstUse {
            fingerprint: *fingerprint,
            receipt,
        };
        self.current.insert(key.clone(), first_use);
    }

    /// Forgets a key, unless it is retained.
    pub(crate) fn remove(&mut self, key: &str) {
        self.current.remove(key);
    }

    /// Retains a key of a coflow that has just ended, if a user chose it.
    pub(crate) fn retain(
        &mut self,
        key: &str,
        shared: bool,
        result: &CoflowView,
        log: &mut Log,
        now: Timestamp,
    ) {
        let Some(first) = self.current.get(key).filter(|_| !is_generated(key, shared)) else {
            return;
        };
        let retained = RetainedKey {
            key: key.to_owned(),
            fingerprint: first.fingerprint,
            first_flow: first.receipt.first,
            ended: now.0,
            result: result.clone(),
        };
        log.append(Entry::Key(retained.clone()));
        self.push_retained(retained);
    }

    pub(crate) fn restore(&mut self, mut keys: Vec<RetainedKey>) {
        keys.sort_by_key(|retained| retained.ended);
        for retained in keys {
            self.push_retained(retained);
        }
    }

    fn push_retained(&mut self, retained: RetainedKey) {
        self.order.push_back(retained.key.clone());
        self.by_coflow
            .insert(retained.result.summary.id, retained.key.clone());
        self.retained.insert(retained.key.clone(), retained);
    }

    /// The result of a coflow that has a retained key.
    pub(crate) fn result(&self, id: CoflowId) -> Option<&CoflowView> {
        let key = self.by_coflow.get(&id)?;
        Some(&self.retained.get(key)?.result)
    }

    /// Drops the retained keys whose time is up and whose coflows have left the history.
    pub(crate) fn expire(
        &mut self,
        is_in_history: impl Fn(CoflowId) -> bool,
        log: &mut Log,
        now: Timestamp,
    ) {
        while let Some(key) = self.order.pop_front() {
            let Some(oldest) = self.retained.get(&key) else {
                continue;
            };
            let id = oldest.result.summary.id;
            let is_due = now - Timestamp(oldest.ended) > RETENTION && !is_in_history(id);
            if !is_due && self.order.len() < MOST_RETAINED {
                self.order.push_front(key);
                return;
            }
            self.retained.remove(&key);
            if self.by_coflow.get(&id) == Some(&key) {
                self.by_coflow.remove(&id);
            }
            log.append(Entry::KeyExpired(key));
        }
    }
}

impl RetainedKey {
    fn first_use(&self) -> FirstUse {
        let receipt = Receipt {
            coflow: self.result.summary.id,
            first: self.first_flow,
        };
        FirstUse {
            fingerprint: self.fingerprint,
            receipt,
        }
    }
}

/// An unmarked key could be a user's UUID, so it is taken for generated only in a shared coflow,
/// where every forwarded connection brings one.
fn is_generated(key: &str, shared: bool) -> bool {
    let looks_generated =
        key.len() == UNMARKED_GENERATED_LENGTH && key.bytes().all(|byte| byte.is_ascii_hexdigit());
    key.starts_with(GENERATED_PREFIX) || (shared && looks_generated)
}

/// Checks a request's key, which is empty for none, and ties it to its tenant and its flows.
pub(crate) fn key_for(
    key: String,
    owner: &Owner,
    flows: &[FlowSpec],
    options: &Options,
) -> Result<Option<Key>, Refusal> {
    check_text("the idempotency key", &key)?;
    if key.is_empty() {
        return Ok(None);
    }
    let mut fingerprint = fingerprint(flows);
    if !options.is_plain() {
        fingerprint = XxHash3_64::oneshot_with_seed(fingerprint, &options.to_bytes());
    }
    Ok(Some((owner.scope(&key), fingerprint)))
}

/// Tells a repeated request from another that reuses its key. It is stored, so the layout must not
/// change.
fn fingerprint(flows: &[FlowSpec]) -> u64 {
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
                field(from);
                field(to);
                field(&[u8::from(*into_directory)]);
            }
            Payload::Request { target } => field(target.as_bytes()),
            Payload::Stream | Payload::Reply => field(&[]),
        }
    }
    hasher.finish()
}
