//! Reads a listed tree, and notices if it changes.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use cap_std::fs::{Metadata, MetadataExt};
use convoy_control::copy::Options;
use rustix::fs::OFlags;

use crate::cursor::{Cursor, Unlock};
use crate::digest::Digest;
use crate::error::{Context, Error};
use crate::format::{Entry, Header, Kind};
use crate::listing::Listing;
use crate::origin::{Origin, read_more};
use crate::paths::last_name;
use crate::root::{Root, open_in};
use crate::stamp::stamp;

pub(crate) struct Source {
    root: Root,
    listing: Listing,
    options: Arc<Options>,
    cursor: Cursor,
    open: Option<Open>,
    /// The last file that was found to have grown.
    grown: Option<usize>,
}

struct Open {
    index: usize,
    path: PathBuf,
    file: File,
}

impl Source {
    pub(crate) fn new(root: Root, listing: Listing, options: Arc<Options>) -> Self {
        Self {
            root,
            listing,
            options,
            cursor: Cursor::default(),
            open: None,
            grown: None,
        }
    }

    /// Calls `work` on a file, and fails if the file has changed by the end of that.
    fn with_file<T>(
        &mut self,
        index: usize,
        work: impl FnOnce(&Open) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outcome = self.open(index).and_then(|open| {
            let outcome = work(&open);
            // A file that shrank fails a read too, but the change is the cause.
            self.check_unchanged(&open)?;
            self.open = Some(open);
            outcome
        });
        outcome.map_err(|error| match self.options.keep_going && index > 0 {
            true => Error::Omitted(error.to_string()),
            false => error,
        })
    }

    fn open(&mut self, index: usize) -> Result<Open, Error> {
        if let Some(open) = self.open.take().filter(|open| open.index == index) {
            return Ok(open);
        }
        let path = self.listing.items[index].location();
        let dir = self.cursor.holding(&self.root, &path, Unlock::Never);
        let file = dir.and_then(|dir| open_in(dir, last_name(&path), OFlags::RDONLY));
        let file = file.cannot("read", &path)?;
        Ok(Open { index, path, file })
    }

    fn check_unchanged(&mut self, Open { index, path, file }: &Open) -> Result<(), Error> {
        let item = &self.listing.items[*index];
        let metadata = Metadata::from_file(file).cannot("read", path)?;
        if stamp(&metadata) == item.entry.stamp {
            return Ok(());
        }
        let has_grown = metadata.ino() == item.inode && metadata.len() > item.entry.size;
        if !(has_grown && self.options.growing) {
            return Err(Error::Changed(path.clone()));
        }
        self.grown = Some(*index);
        Ok(())
    }

    /// The digest of as much of a file as was listed.
    fn digest_of(&mut self, index: usize) -> Result<u64, Error> {
        let size = self.listing.items[index].entry.size;
        self.with_file(index, |Open { path, file, .. }| {
            let digest = Digest::of_first(file, size).cannot("read", path)?;
            digest.ok_or_else(|| Error::Changed(path.clone()))
        })
    }
}

impl Origin for Source {
    fn header(&mut self) -> Result<Option<Header>, Error> {
        Ok(Some(self.listing.header.clone()))
    }

    fn entry(&mut self, index: usize) -> Result<Option<Entry>, Error> {
        Ok(Some(self.listing.items[index].entry.clone()))
    }

    fn surveyed(&mut self, index: usize) -> Result<Option<Entry>, Error> {
        if self.options.checksum && self.listing.items[index].entry.kind() == Kind::File {
            // A file without a digest is asked for, and its error comes again then.
            self.listing.items[index].entry.digest = self.digest_of(index).ok();
        }
        self.entry(index)
    }

    fn read(
        &mut self,
        index: usize,
        digest: &mut Digest,
        room: usize,
        out: &mut Vec<u8>,
    ) -> Result<Option<()>, Error> {
        let size = self.listing.items[index].entry.size;
        let length = (size - digest.length()).min(room as u64) as usize;
        self.with_file(index, |Open { path, file, .. }| {
            read_more((file, path), size, digest, length, out).map(Some)
        })
    }

    /// Only a second reading tells a file that was appended to from one that was rewritten.
    fn verify(&mut self, index: usize, digest: &Digest) -> Result<Option<()>, Error> {
        if self.grown == Some(index) && self.digest_of(index)? != digest.value() {
            return self.with_file(index, |open| Err(Error::Changed(open.path.clone())));
        }
        Ok(Some(()))
    }

    fn close(&mut self) {
        self.cursor = Cursor::default();
        self.open = None;
    }
}
