//! Where a reader gets a tree from: the source itself, or a copy of it that is still arriving.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use crate::digest::Digest;
use crate::error::{Context, Error};
use crate::format::{Entry, Header};

/// Each method gives nothing if its answer has yet to arrive. [`Error::Omitted`] means that one
/// file cannot be had, and that the copy goes on without it.
pub(crate) trait Origin: Send + Sync {
    /// The header of a stream that starts at the beginning.
    fn header(&mut self) -> Result<Option<Header>, Error>;

    fn entry(&mut self, index: usize) -> Result<Option<Entry>, Error>;

    /// The entry as a survey lists it.
    fn surveyed(&mut self, index: usize) -> Result<Option<Entry>, Error> {
        self.entry(index)
    }

    /// Adds at most `room` bytes of a file to `out` and to `digest`, from where that has got to.
    fn read(
        &mut self,
        index: usize,
        digest: &mut Digest,
        room: usize,
        out: &mut Vec<u8>,
    ) -> Result<Option<()>, Error>;

    /// Checks that what was read of a file is the whole and true file.
    fn verify(&mut self, index: usize, digest: &Digest) -> Result<Option<()>, Error>;

    /// Closes every file descriptor.
    fn close(&mut self);
}

/// Adds `length` bytes of a file of `size` to `out` and to `digest`.
pub(crate) fn read_more(
    (file, path): (&File, &Path),
    size: u64,
    digest: &mut Digest,
    length: usize,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let from = out.len();
    let read = append(file, digest.length(), length, out);
    out.truncate(if read.is_ok() { from + length } else { from });
    read.cannot("read", path)?;
    digest.update(&out[from..]);
    if !digest.check_prefix(file, size).cannot("read", path)? {
        return Err(Error::Changed(path.into()));
    }
    Ok(())
}

/// Adds at least `length` bytes from `offset`, and no more than `out` has room for. Reading an exact
/// length would mean filling that room with zeros first.
fn append(file: &File, offset: u64, length: usize, out: &mut Vec<u8>) -> io::Result<()> {
    out.reserve(length);
    let mut added = 0;
    while added < length {
        let from = offset + added as u64;
        match retry_on_intr(|| pread(file, spare_capacity(out), from))? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => added += count,
        }
    }
    Ok(())
}
