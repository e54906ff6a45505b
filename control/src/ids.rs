//! What coflows and flows are known by.

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// A coflow's number. Later submissions have higher ones.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct CoflowId(pub u64);

impl CoflowId {
    /// The flow at `index` in this coflow.
    pub fn flow(self, index: u32) -> FlowId {
        FlowId(self.0 << FlowId::INDEX_BITS | u64::from(index) & FlowId::INDEX_MASK)
    }

    /// Every flow that this coflow could have.
    pub(crate) fn flows(self) -> RangeInclusive<FlowId> {
        self.flow(0)..=self.flow(u32::MAX)
    }
}

impl fmt::Display for CoflowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A coflow's number and an index within it, packed so that a coflow's flows sort together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u64);

impl FlowId {
    pub(crate) const INDEX_BITS: u32 = 20;
    const INDEX_MASK: u64 = (1 << Self::INDEX_BITS) - 1;

    pub fn coflow(self) -> CoflowId {
        CoflowId(self.0 >> Self::INDEX_BITS)
    }

    pub fn index(self) -> u32 {
        (self.0 & Self::INDEX_MASK) as u32
    }
}

const _: () = assert!(crate::limits::FLOWS_PER_COFLOW as u64 <= FlowId::INDEX_MASK);

impl fmt::Display for FlowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.coflow(), self.index())
    }
}

/// The secret that admits a coflow's data to its receivers.
#[derive(Clone, Copy, Default, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(pub [u8; 16]);

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
