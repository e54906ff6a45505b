//! The records of a stream, and the resume token.

use prost::{Enumeration, Message, Oneof};
use rustix::fs::{Mode, Timespec, Timestamps, UTIME_OMIT};
use twox_hash::XxHash3_64;

pub(crate) const MAGIC: &[u8] = b"CVYF\x01";
/// Room for a path and a link's target of the greatest length.
pub(crate) const MAX_RECORD: usize = 16 << 10;
/// Linux's `PATH_MAX`.
pub(crate) const MAX_PATH: usize = 4096;
pub(crate) const LENGTH_BYTES: usize = 4;
pub(crate) const CHECKSUM_BYTES: usize = 8;
/// The bits of a mode that are copied: all but set-uid and set-gid.
pub(crate) const MODE_BITS: u32 = 0o1777;
const TOKEN_VERSION: u64 = 1;

#[derive(Message)]
pub(crate) struct Record {
    #[prost(oneof = "Body", tags = "1, 2, 3, 4")]
    pub(crate) body: Option<Body>,
}

#[derive(Oneof)]
pub(crate) enum Body {
    #[prost(message, tag = "1")]
    Header(Header),
    #[prost(message, tag = "2")]
    Entry(Entry),
    #[prost(message, tag = "3")]
    Seal(Entry),
    #[prost(message, tag = "4")]
    End(()),
}

#[derive(Clone, Message)]
pub(crate) struct Header {
    /// Empty if the source is the contents of a directory.
    #[prost(bytes, tag = "1")]
    pub(crate) name: Vec<u8>,
    #[prost(enumeration = "Kind", tag = "2")]
    pub(crate) kind: i32,
    #[prost(uint64, tag = "3")]
    pub(crate) total: u64,
    #[prost(message, required, tag = "4")]
    pub(crate) start: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum Kind {
    File = 0,
    Directory = 1,
    Link = 2,
}

#[derive(Clone, Message)]
pub(crate) struct Entry {
    /// Relative to the source, and so empty for the source itself.
    #[prost(bytes, tag = "1")]
    pub(crate) path: Vec<u8>,
    #[prost(enumeration = "Kind", tag = "2")]
    pub(crate) kind: i32,
    #[prost(uint64, tag = "3")]
    pub(crate) size: u64,
    #[prost(uint32, tag = "4")]
    pub(crate) mode: u32,
    #[prost(sint64, tag = "5")]
    pub(crate) seconds: i64,
    #[prost(uint32, tag = "6")]
    pub(crate) nanoseconds: u32,
    #[prost(bytes, tag = "7")]
    pub(crate) link: Vec<u8>,
    #[prost(fixed64, tag = "8")]
    pub(crate) stamp: u64,
}

impl Entry {
    /// The mode without its set-uid and set-gid bits.
    pub(crate) fn permissions(&self) -> Mode {
        Mode::from_raw_mode(self.mode & MODE_BITS)
    }

    pub(crate) fn times(&self) -> Timestamps {
        Timestamps {
            last_access: Timespec {
                tv_sec: 0,
                tv_nsec: UTIME_OMIT,
            },
            last_modification: Timespec {
                tv_sec: self.seconds,
                tv_nsec: self.nanoseconds.into(),
            },
        }
    }
}

/// How far a copy has come.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Position {
    #[prost(uint64, tag = "1")]
    pub(crate) entries: u64,
    /// The content bytes of those entries.
    #[prost(uint64, tag = "2")]
    pub(crate) bytes: u64,
    /// A hash of those entries' paths and stamps.
    #[prost(fixed64, tag = "3")]
    pub(crate) stamp: u64,
    #[prost(message, optional, tag = "4")]
    pub(crate) prefix: Option<Prefix>,
}

/// The whole blocks held of the next file.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Prefix {
    #[prost(uint64, tag = "1")]
    pub(crate) length: u64,
    #[prost(fixed64, tag = "2")]
    pub(crate) digest: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) stamp: u64,
}

impl Position {
    pub(crate) fn after(self, entry: &Entry) -> Self {
        Self {
            entries: self.entries.saturating_add(1),
            bytes: self.bytes.saturating_add(entry.size),
            stamp: XxHash3_64::oneshot_with_seed(self.stamp ^ entry.stamp, &entry.path),
            prefix: None,
        }
    }

    pub(crate) fn without_prefix(self) -> Self {
        Self {
            prefix: None,
            ..self
        }
    }

    pub(crate) fn token(&self) -> Vec<u8> {
        let mut token = Vec::new();
        frame(self, TOKEN_VERSION, &mut token);
        token
    }

    /// Starting again is always safe, so that is what an unreadable token means.
    pub(crate) fn from_token(token: &[u8]) -> Self {
        unframe(token, TOKEN_VERSION).unwrap_or_default()
    }
}

pub(crate) fn frame(message: &impl Message, seed: u64, out: &mut Vec<u8>) {
    let bytes = message.encode_to_vec();
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(&bytes);
    out.extend(XxHash3_64::oneshot_with_seed(seed, &bytes).to_le_bytes());
}

/// The message length that a frame starts with, once enough of it is there.
pub(crate) fn declared_length(frame: &[u8]) -> Option<usize> {
    frame
        .first_chunk()
        .map(|length| u32::from_le_bytes(*length) as usize)
}

/// Decodes the frame that `bytes` starts with, if it is whole and undamaged.
pub(crate) fn unframe<M: Message + Default>(bytes: &[u8], seed: u64) -> Option<M> {
    let length = declared_length(bytes)?;
    let (message, rest) = bytes.get(LENGTH_BYTES..)?.split_at_checked(length)?;
    let checksum = u64::from_le_bytes(*rest.first_chunk()?);
    if checksum != XxHash3_64::oneshot_with_seed(seed, message) {
        return None;
    }
    M::decode(message).ok()
}
