//! A file checksum that can go on from a kept prefix.

use std::fs::File;
use std::hash::Hasher;
use std::io;
use std::os::unix::fs::FileExt;

use twox_hash::XxHash3_64;

use crate::format::Prefix;

/// A digest can go on from any multiple of this. It is part of the stream format.
pub(crate) const BLOCK: u64 = 256 << 10;
/// The most bytes of a kept prefix to read for each new byte, so that a long prefix with little
/// left to add does not hold up the first new bytes.
const MAX_CHECK_RATIO: u64 = 16;

struct Chain {
    length: u64,
    /// The digest of the whole blocks so far.
    blocks: u64,
    hasher: XxHash3_64,
}

impl Chain {
    fn at(length: u64, blocks: u64) -> Self {
        let mut hasher = XxHash3_64::new();
        hasher.write(&blocks.to_le_bytes());
        Self {
            length,
            blocks,
            hasher,
        }
    }

    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let left_in_block = (BLOCK - self.length % BLOCK) as usize;
            let (now, later) = bytes.split_at(bytes.len().min(left_in_block));
            self.hasher.write(now);
            self.length += now.len() as u64;
            if self.length.is_multiple_of(BLOCK) {
                *self = Self::at(self.length, self.hasher.finish());
            }
            bytes = later;
        }
    }

    /// Hashes `file` from here up to `end`. Returns false if it is shorter than that.
    fn read_up_to(&mut self, file: &File, end: u64) -> io::Result<bool> {
        let mut buffer = vec![0; (end - self.length).min(BLOCK) as usize];
        while self.length < end {
            let piece = &mut buffer[..(end - self.length).min(BLOCK) as usize];
            match file.read_exact_at(piece, self.length) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
                other => other?,
            }
            self.update(piece);
        }
        Ok(true)
    }
}

/// The digest of one file, and the check of any prefix that it took on trust.
pub(crate) struct Digest {
    chain: Chain,
    unchecked: Option<(Prefix, Chain)>,
}

impl Digest {
    pub(crate) fn after(prefix: Option<Prefix>) -> Self {
        let Prefix { length, digest, .. } = prefix.unwrap_or_default();
        Self {
            chain: Chain::at(length, digest),
            unchecked: prefix.map(|prefix| (prefix, Chain::at(0, 0))),
        }
    }

    /// The digest of what `file` holds, or none if that is not `size` bytes.
    pub(crate) fn of(file: &File, size: u64) -> io::Result<Option<u64>> {
        if file.metadata()?.len() != size {
            return Ok(None);
        }
        Self::of_first(file, size)
    }

    /// The digest of the first bytes of `file`, or none if it has fewer.
    pub(crate) fn of_first(file: &File, length: u64) -> io::Result<Option<u64>> {
        let mut digest = Self::after(None);
        let is_whole = digest.chain.read_up_to(file, length)?;
        Ok(is_whole.then(|| digest.value()))
    }

    pub(crate) fn length(&self) -> u64 {
        self.chain.length
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.chain.update(bytes);
    }

    pub(crate) fn value(&self) -> u64 {
        self.chain.hasher.finish()
    }

    /// What a reader sends in place of the value, to take back the bytes that it has sent.
    pub(crate) fn withdrawal(&self) -> u64 {
        !self.value()
    }

    pub(crate) fn whole_blocks(&self, stamp: u64) -> Prefix {
        Prefix {
            length: self.length() / BLOCK * BLOCK,
            digest: self.chain.blocks,
            stamp,
        }
    }

    /// Reads more of the kept prefix: enough to have read it all by the time that the file reaches
    /// `size`, in step with the new bytes. Returns false if the prefix proves wrong.
    pub(crate) fn check_prefix(&mut self, file: &File, size: u64) -> io::Result<bool> {
        let Some((prefix, seen)) = &mut self.unchecked else {
            return Ok(true);
        };
        let added = self.chain.length - prefix.length;
        let to_add = size - prefix.length;
        let due = if added == to_add {
            prefix.length
        } else {
            let ratio = prefix.length.div_ceil(to_add).min(MAX_CHECK_RATIO);
            added.saturating_mul(ratio).min(prefix.length)
        };
        if !seen.read_up_to(file, due)? {
            return Ok(false);
        }
        Ok(seen.length < prefix.length || seen.blocks == prefix.digest)
    }
}
