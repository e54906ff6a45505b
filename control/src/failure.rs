//! How flows and coflows end.

use serde::{Deserialize, Serialize};

use crate::data::reasons;

/// How a flow or a coflow ended: with every byte delivered, or with a failure.
pub type Outcome = Result<(), Failure>;

/// What kind of failure ended a flow or a coflow. The numbers are those of the gRPC API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(i32)]
#[non_exhaustive]
pub enum FailureCode {
    /// The coflow was cancelled.
    Cancelled = 2,
    /// A host was not heard from for the host timeout.
    HostLost = 3,
    /// A daemon restarted, and with it went a stream's bytes.
    DaemonRestarted = 4,
    /// The sending daemon could not reach the receiving one.
    PeerUnreachable = 5,
    /// The client of an open coflow stopped renewing its lease.
    LeaseExpired = 6,
    /// The coordinator no longer knows the work, as after its store was restored from a backup.
    StateLost = 7,
    /// A file could not be read or written.
    Files = 8,
    /// The receiver confirmed another length than the flow has.
    WrongLength = 9,
    /// A stream's writer or reader did not come, or went away before the end.
    ClientGone = 10,
    /// Another client has attached to that end of the stream.
    StreamTaken = 11,
    /// The stream has ended, or is not on that host.
    StreamOver = 12,
    /// The target of a forwarded connection is not on the daemon's list.
    TargetNotAllowed = 13,
    /// Nothing listens at the target.
    TargetRefused = 14,
    /// The target could not be reached, or its connection broke.
    TargetUnreachable = 15,
    /// A relay lacks a file that the next host needs. The copy then goes another way.
    #[doc(hidden)]
    NotHeld = 16,
    /// A coflow that it waited for did not complete.
    AwaitedFailed = 17,
    /// Once a copy's size was known, its deadline could not be promised.
    DeadlineRefused = 18,
    /// None of the others, or a failure told by a release that has other codes or none.
    #[serde(other)]
    Other = 1,
}

/// Why a flow or a coflow did not complete.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Failure {
    pub code: FailureCode,
    /// For people. It is never empty.
    pub reason: String,
}

impl Failure {
    pub fn new(code: FailureCode, reason: impl Into<String>) -> Self {
        let mut reason = reason.into();
        // To daemons that know no codes, an empty reason means success.
        if reason.is_empty() {
            reason.push_str("no reason was given");
        }
        Self { code, reason }
    }

    /// Reads a failure as it came over the wire. Peers that know no codes send 0, and the kinds
    /// that they tell apart by a phrase are then found by that phrase.
    pub fn from_wire(code: i32, reason: String) -> Self {
        const PHRASES: [(&str, FailureCode); 3] = [
            (reasons::NOT_ALLOWED, FailureCode::TargetNotAllowed),
            (reasons::REFUSED, FailureCode::TargetRefused),
            (reasons::TAKEN, FailureCode::StreamTaken),
        ];
        let by_phrase = || {
            let found = PHRASES.iter().find(|(phrase, _)| reason.contains(phrase));
            found.map_or(FailureCode::Other, |&(_, code)| code)
        };
        let code = FailureCode::from_repr(code).unwrap_or_else(by_phrase);
        Self::new(code, reason)
    }

    /// Reads an outcome as it came over the wire, where an empty reason means success.
    pub fn outcome_from_wire(code: i32, reason: String) -> Outcome {
        if reason.is_empty() {
            Ok(())
        } else {
            Err(Self::from_wire(code, reason))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_wins_over_a_phrase_and_a_phrase_stands_in_for_no_code() {
        let misleading = format!("cannot read {:?}", reasons::REFUSED);
        for (code, reason, expected) in [
            (FailureCode::Files as i32, &*misleading, FailureCode::Files),
            (0, reasons::REFUSED, FailureCode::TargetRefused),
            (0, "something else", FailureCode::Other),
            (9999, "from a later release", FailureCode::Other),
        ] {
            assert_eq!(
                Failure::from_wire(code, reason.into()).code,
                expected,
                "{reason}"
            );
        }
    }
}
