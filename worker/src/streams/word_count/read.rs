//! A word count's source. The input is cut into blocks, each reader has a run of them, and a word
//! belongs to the block that it starts in.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path};

use convoy_files::Root;
use convoy_placement::running::WordCount;

use super::{end_lanes, is_space};
use crate::streams::{
    exchange::Batch,
    program::{Emitted, Parcel, Program},
    tuple::{ReaderEnd, Tuple},
};

const BLOCK_BYTES: u64 = 8 << 10;
/// A block is read with this much more, which nearly always holds the end of its last word.
const LOOK_AHEAD: u64 = 256;
const MAX_WORD_BYTES: u64 = 1 << 20;

pub(super) struct Read {
    input: Input,
    number: u64,
    blocks: Range<u64>,
    next_block: u64,
    lanes: usize,
}

struct Input {
    file: File,
    path: String,
    /// When it was opened.
    bytes: u64,
}

impl Read {
    pub(super) fn open(
        root: &Root,
        job: &WordCount,
        number: usize,
        lanes: usize,
    ) -> io::Result<Self> {
        let file = root
            .open_file(Path::new(&job.input))
            .map_err(io::Error::other)?;
        let input = Input {
            bytes: file.metadata()?.len(),
            file,
            path: job.input.clone(),
        };
        let per_reader = input
            .bytes
            .div_ceil(BLOCK_BYTES)
            .div_ceil(job.readers.max(1) as u64);
        let first_of = |reader: u64| (reader * per_reader).min(input.bytes.div_ceil(BLOCK_BYTES));
        let blocks = first_of(number as u64)..first_of(number as u64 + 1);
        let resumed = job
            .resume
            .as_ref()
            .and_then(|resume| resume.blocks.get(number));
        Ok(Self {
            next_block: blocks
                .start
                .saturating_add(*resumed.unwrap_or(&0))
                .min(blocks.end),
            input,
            number: number as u64,
            blocks,
            lanes,
        })
    }
}

impl Program for Read {
    fn supply(&self) -> Option<u64> {
        Some(self.blocks.end - self.next_block)
    }

    fn process(&mut self, batch: &Batch) -> io::Result<Emitted> {
        let mut parcels = vec![Parcel::default(); self.lanes];
        for _ in 0..batch.made {
            let text = self.input.block(self.next_block).map_err(|error| {
                io::Error::other(format!("cannot read {:?}: {error}", self.input.path))
            })?;
            parcels[self.next_block as usize % self.lanes].push(Tuple {
                fields: vec![text],
                ..Tuple::default()
            });
            self.next_block += 1;
        }
        if batch.is_last {
            let end = ReaderEnd {
                reader: self.number,
                blocks: self.next_block - self.blocks.start,
                is_finished: self.next_block == self.blocks.end,
                input_bytes: self.input.bytes,
            };
            end_lanes(&mut parcels, &[end]);
        }
        Ok(Emitted::Routed(parcels))
    }
}

impl Input {
    /// The words that start in a block, with the spaces between them.
    fn block(&self, block: u64) -> io::Result<Vec<u8>> {
        let start = block * BLOCK_BYTES;
        let end = (start + BLOCK_BYTES).min(self.bytes);
        // The byte before the block tells whether it starts within a word.
        let from = start.saturating_sub(1);
        let last = (end - 1 - from) as usize;
        for ahead in [LOOK_AHEAD, MAX_WORD_BYTES] {
            let until = (end + ahead).min(self.bytes);
            let mut text = vec![0; (until - from) as usize];
            self.file.read_exact_at(&mut text, from)?;
            let first = match text[..last].iter().position(is_space) {
                _ if start == 0 => 0,
                Some(space) => space,
                None => return Ok(Vec::new()),
            };
            match text[last..].iter().position(is_space) {
                Some(space) => text.truncate(last + space),
                None if until < self.bytes => continue,
                None => {}
            }
            text.drain(..first);
            return Ok(text);
        }
        Err(io::Error::other(format!(
            "the word at byte {end} is past the limit of {MAX_WORD_BYTES} bytes"
        )))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    fn blocks_of(text: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let mut file = tempfile::tempfile()?;
        file.write_all(text)?;
        let input = Input {
            file,
            path: String::new(),
            bytes: text.len() as u64,
        };
        let blocks = 0..input.bytes.div_ceil(BLOCK_BYTES);
        blocks.map(|block| input.block(block)).collect()
    }

    fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split(is_space).filter(|word| !word.is_empty())
    }

    #[test]
    fn each_word_is_in_one_block_wherever_the_spaces_fall() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let block = BLOCK_BYTES as usize;
        for case in 0..500 {
            let mut near_edge =
                |edge: usize| (edge * block + rng.random_range(0..5)).saturating_sub(2);
            let mut text = vec![b'w'; near_edge(case % 5)];
            for edge in [0, 1, 1, 2, 3, 3, 4].into_iter().skip(case % 7) {
                if let Some(byte) = text.get_mut(near_edge(edge)) {
                    *byte = b" \n\x0b"[case % 3];
                }
            }
            let blocks = blocks_of(&text).unwrap();
            let found = blocks.iter().flat_map(|block| words(block));
            assert!(found.eq(words(&text)), "case {case}");
        }
    }

    #[test]
    fn an_endless_word_is_refused() {
        let error = blocks_of(&vec![b'w'; 2 << 20]).unwrap_err();
        assert!(error.to_string().contains("past the limit"), "{error}");
    }
}
