//! The records of a stream, and the resume token.

use std::borrow::Cow;

use prost::{Enumeration, Message, Oneof};
use rustix::fs::{Mode, Timespec, Timestamps, UTIME_OMIT};
use twox_hash::XxHash3_64;

use crate::error::Error;

pub(crate) const MAGIC: &[u8] = b"CVYF\x01";
/// Room for a path and a link's target of the greatest length.
pub(crate) const MAX_RECORD: usize = 16 << 10;
/// Linux's `PATH_MAX`.
pub(crate) const MAX_PATH: usize = 4096;
pub(crate) const LENGTH_BYTES: usize = 4;
pub(crate) const CHECKSUM_BYTES: usize = 8;
/// The bits of a mode that are copied: all but set-uid and set-gid.
pub(crate) const MODE_BITS: u32 = 0o1777;
/// The most entries of a tree that is surveyed, or whose links are followed.
pub(crate) const MAX_ENTRIES: u64 = 10_000_000;
/// How much of the reason for an omission is sent.
const REASON_CHARS: usize = 500;
const TOKEN_VERSION: u64 = 1;

#[derive(Message)]
pub(crate) struct Record {
    #[prost(oneof = "Body", tags = "1, 2, 3, 4, 5")]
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
    #[prost(message, tag = "5")]
    Survey(Survey),
}

/// The next entries of the whole listing.
#[derive(Message)]
pub(crate) struct Survey {
    #[prost(message, repeated, tag = "1")]
    pub(crate) entries: Vec<Entry>,
}

/// The answer to a survey: a bit for each entry, set if it is to be sent.
#[derive(Default)]
pub(crate) struct Needs(Vec<u8>);

impl Needs {
    /// Adds the bit of the next entry, which has that `index`.
    pub(crate) fn push(&mut self, index: usize, is_needed: bool) {
        self.0.resize(index / 8 + 1, 0);
        self.0[index / 8] |= u8::from(is_needed) << (index % 8);
    }

    /// Adds the next bytes of an answer about so many `entries`.
    pub(crate) fn receive(&mut self, bytes: &[u8], entries: usize) {
        self.0.extend(bytes);
        self.0.truncate(entries.div_ceil(8));
    }

    pub(crate) fn covers(&self, entries: usize) -> bool {
        self.0.len() >= entries.div_ceil(8)
    }

    pub(crate) fn has(&self, index: usize) -> bool {
        let byte = self.0.get(index / 8);
        byte.is_some_and(|byte| byte & (1 << (index % 8)) != 0)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.clone()
    }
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
    /// The count and the stamp of all the entries. The first release sends none of what follows.
    #[prost(uint64, tag = "5")]
    pub(crate) entries: u64,
    #[prost(fixed64, tag = "6")]
    pub(crate) stamp: u64,
    #[prost(uint64, tag = "7")]
    pub(crate) leaving_links: u64,
    /// The source is a wildcard's matches, and no real directory.
    #[prost(bool, tag = "8")]
    pub(crate) is_pattern: bool,
    #[prost(bool, tag = "9")]
    pub(crate) is_surveyed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum Kind {
    File = 0,
    Directory = 1,
    Link = 2,
    /// It cannot be copied, and has the reason in place of a link's target.
    Omitted = 3,
}

#[derive(Clone, PartialEq, Message)]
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
    /// That of a file's content, if files are compared by it.
    #[prost(fixed64, optional, tag = "9")]
    pub(crate) digest: Option<u64>,
}

impl Entry {
    pub(crate) fn omitted(path: Vec<u8>, cause: &Error) -> Self {
        let reason: String = cause.to_string().chars().take(REASON_CHARS).collect();
        Self {
            path,
            kind: Kind::Omitted.into(),
            link: reason.into_bytes(),
            // Not a directory's, which is zero.
            stamp: u64::MAX,
            ..Self::default()
        }
    }

    /// Why it is omitted.
    pub(crate) fn reason(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.link)
    }

    pub(crate) fn modified(&self) -> (i64, u32) {
        (self.seconds, self.nanoseconds)
    }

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
    /// Those of the content bytes that were not needed, or were omitted.
    #[prost(uint64, tag = "5")]
    pub(crate) unsent: u64,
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
            unsent: self.unsent,
        }
    }

    pub(crate) fn prefix_length(&self) -> u64 {
        self.prefix.map_or(0, |prefix| prefix.length)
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
