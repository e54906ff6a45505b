//! Turns file trees into checksummed, resumable byte streams and back.
//!
//! A [`TreeReader`] makes a stream of a file, link or directory under one [`Root`], and a
//! [`TreeWriter`] recreates it under another. Every call blocks. Between calls, neither holds a
//! file descriptor or any file content; their memory grows with the number of entries, not their
//! size.
//!
//! # Stream format, version 1
//!
//! Fixed-size integers are little-endian. A stream is the bytes `CVYF`, a version byte, and
//! records. A record is a `u32` length (at most 16 KiB), a Protocol Buffers message, and the
//! message's 64-bit XXH3 seeded with the record's number. The records are, in order:
//!
//! 1. A *header*: the source's last name and kind, its content bytes, and where this attempt
//!    starts.
//! 2. One *entry* for each directory, link and file from there on, parents first and sorted by
//!    name. A file's entry is followed by its bare content and a `u64` digest. The digest is a
//!    chain: each 256 KiB block is hashed after the digest of the blocks before it, so a digest can
//!    go on from any block boundary.
//! 3. One *seal* for each directory of the tree, children first, with its mode and time.
//! 4. An *end*.
//!
//! With options that need it, a *survey* follows the header: every entry of the tree, without
//! content. The writer answers with a bit for each, and only those that it needs are then sent.
//! If the copy may go on without a file, the inverse of its digest takes back what was sent of it.
//!
//! # Relaying
//!
//! A writer can note what arrives in a relay. A reader makes the same stream again from that and
//! the files on the disk, with the source's stamps and digests. So any reader of a tree can go on
//! from where another left off.
//!
//! # Resuming
//!
//! A resume token counts the entries committed and the bytes held of the next file. It carries the
//! reader's *stamps* of both: hashes of names, sizes, inode numbers, and modification and change
//! times. A reader that finds another stamp starts that file, or the whole tree, again. Otherwise
//! data flows at once, while both sides read their copy of the kept prefix again, a little with
//! each call. The file is not committed unless both match the digest in the token.
//!
//! # Staging format, version 1
//!
//! Names that start with `.convoy-staging` are reserved: readers leave them out and writers refuse
//! them. A file or link is staged in the directory where it belongs, and so on the right
//! filesystem, as `.convoy-staging-<hash of the transfer>-<entry number>`. Each file of a batch is
//! synced, checked and renamed. Their directories are then synced, and only then does the batch
//! count as committed. `.convoy-staging/<transfer>/`, at the top of the root, holds up to four
//! files:
//!
//! - `owner`: a random mark of the process that last opened the transfer. Any other stops writing.
//! - `progress`: the resume token, which is one record seeded with the version. If it is damaged or
//!   of another version, the transfer starts again.
//! - `staged`: the paths of the staged files, each ended by a zero byte.
//! - `as-target`: empty, and present if the source takes the target's name rather than going into
//!   it.

mod attempt;
mod batch;
mod commit;
mod cursor;
mod destination;
mod digest;
mod discard;
mod durable;
mod error;
mod format;
mod framing;
mod incoming;
mod listing;
mod origin;
mod outgoing;
mod partial;
mod paths;
mod pattern;
mod plain;
mod prune;
mod reader;
mod relay;
mod resolve;
mod root;
mod seal;
mod source;
mod staged;
mod staging;
mod stamp;
mod survey;
mod tenants;
mod validate;
mod writer;

pub use error::Error;
pub use reader::TreeReader;
pub use root::Root;
pub use writer::TreeWriter;
#[doc(hidden)]
pub use {
    outgoing::Stop, pattern::Excludes, plain::Output, reader::Size, relay::Relay, writer::Terms,
};
