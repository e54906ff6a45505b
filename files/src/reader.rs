//! Turns a tree into a stream.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use convoy_control::copy::Options;

use crate::error::Error;
use crate::listing::Listing;
use crate::outgoing::{Outgoing, Stop};
use crate::relay::Relay;
use crate::root::Root;
use crate::source::Source;

/// The most content that one call returns, whatever its budget.
const MAX_BUDGET: usize = 16 << 20;

/// One attempt at sending a file, link or directory.
pub struct TreeReader {
    top: PathBuf,
    /// Nothing once it has failed.
    stream: Option<Outgoing>,
    size: Option<Size>,
}

/// The content bytes that a copy moves in all, and those of them that earlier attempts moved.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub total: u64,
    pub skipped: u64,
}

impl TreeReader {
    /// Lists `path`, and skips what the writer's `resume` token says it holds, if that is
    /// unchanged.
    ///
    /// A path that has wildcards and does not exist stands for its matches, which are sent like the
    /// contents of one directory.
    pub fn open(root: &Root, path: &Path, resume: &[u8]) -> Result<Self, Error> {
        Self::open_with(root, path, resume, Arc::default())
    }

    #[doc(hidden)]
    pub fn open_with(
        root: &Root,
        path: &Path,
        resume: &[u8],
        options: Arc<Options>,
    ) -> Result<Self, Error> {
        let root = root.current();
        let listing = Listing::of(&root, path, &options)?;
        let top = listing.top.clone();
        let source = Source::new(root, listing, options);
        let mut stream = Outgoing::new(Box::new(source), resume);
        stream.locate()?;
        Ok(Self {
            top,
            size: stream.size(),
            stream: Some(stream),
        })
    }

    /// Sends on what `relay` has received and will receive.
    #[doc(hidden)]
    pub fn relaying(relay: &Relay, resume: &[u8]) -> Self {
        Self {
            top: PathBuf::new(),
            stream: Some(Outgoing::new(relay.origin(), resume)),
            size: None,
        }
    }

    /// The content bytes of the whole tree.
    pub fn total(&self) -> u64 {
        self.size.unwrap_or_default().total
    }

    /// The content bytes that this attempt leaves out because the writer holds them.
    pub fn skipped(&self) -> u64 {
        self.size.unwrap_or_default().skipped
    }

    /// Nothing until a relay has been told of the tree, and until a survey has been answered.
    #[doc(hidden)]
    pub fn size(&self) -> Option<Size> {
        self.size
    }

    /// The next piece of the stream, or `None` at its end.
    ///
    /// A piece is never empty, and exceeds `budget` by no more than one record.
    pub fn read(&mut self, budget: usize) -> Result<Option<Vec<u8>>, Error> {
        let mut out = Vec::new();
        self.read_into(budget, &mut out)?;
        self.close();
        Ok((!out.is_empty()).then_some(out))
    }

    /// Adds the next piece to an empty `out`, and says why there is no more for now. It may leave
    /// two descriptors open, until [`Self::close`].
    #[doc(hidden)]
    pub fn read_into(&mut self, budget: usize, out: &mut Vec<u8>) -> Result<Stop, Error> {
        let stream = self.stream.take();
        let mut stream = stream.ok_or_else(|| Error::Ended(self.top.clone()))?;
        let stop = stream.fill(budget.clamp(1, MAX_BUDGET), out)?;
        self.size = stream.size();
        self.stream = Some(stream);
        Ok(stop)
    }

    /// Takes the next bytes of the writer's answer to a survey.
    #[doc(hidden)]
    pub fn answer(&mut self, bytes: &[u8]) {
        if let Some(stream) = &mut self.stream {
            stream.answer(bytes);
        }
    }

    #[doc(hidden)]
    pub fn close(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.close();
        }
    }
}
