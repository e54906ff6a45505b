//! Notices that a file has changed, without reading it.

use std::fs::File;
use std::io;

use cap_std::fs::{Metadata, MetadataExt};
use twox_hash::XxHash3_64;

/// Differs once a file is written to or replaced, even if its modification time is put back.
pub(crate) fn stamp(metadata: &Metadata) -> u64 {
    let times = [
        metadata.mtime(),
        metadata.mtime_nsec(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    ];
    let identity = [metadata.ino(), metadata.len(), metadata.mode().into()];
    let seed = XxHash3_64::oneshot(identity.map(u64::to_le_bytes).as_flattened());
    XxHash3_64::oneshot_with_seed(seed, times.map(i64::to_le_bytes).as_flattened())
}

pub(crate) fn stamp_of(file: &File) -> io::Result<u64> {
    Ok(stamp(&Metadata::from_file(file)?))
}
