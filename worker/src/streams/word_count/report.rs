//! A word count's sink, which writes the totals as `sort | uniq -c` does.
//!
//! If the readers have stopped early, the totals stay in the partial file. Its last line then says
//! what they cover, so a file that was cut short, or is another job's, is never gone on from.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use convoy_files::{Output, Root};
use convoy_placement::running::{Checkpoint, Saved, WordCount};

use super::{Ends, Totals, add_words, tuples_of};
use crate::streams::{
    exchange::Batch,
    program::{Emitted, Program},
    tuple::ReaderEnd,
};

pub(super) struct Report {
    job: u64,
    input: String,
    output: Output,
    /// The size of the input when the totals that it goes on from were counted.
    earlier_bytes: Option<u64>,
    totals: Totals,
    ends: Ends,
    saved: Option<Saved>,
}

impl Report {
    pub(super) fn open(root: &Root, word_count: &WordCount, job: u64) -> io::Result<Self> {
        let output = root.output(Path::new(&word_count.output));
        let mut report = Self {
            job,
            input: word_count.input.clone(),
            output: output.map_err(io::Error::other)?,
            earlier_bytes: None,
            totals: Totals::new(),
            ends: Ends::from(word_count.counters),
            saved: None,
        };
        let input = Path::new(&word_count.input);
        for written in [Path::new(&word_count.output), report.output.partial_path()] {
            if is_same_file(root, input, written) {
                return Err(io::Error::other(format!(
                    "writing {written:?} would replace the input; choose another output"
                )));
            }
        }
        if let Some(checkpoint) = &word_count.resume {
            report.resume(root, checkpoint)?;
        }
        Ok(report)
    }

    fn last_line(&self, checkpoint: &Checkpoint) -> String {
        let Self { job, input, .. } = self;
        let Checkpoint {
            input_bytes,
            blocks,
        } = checkpoint;
        format!("unfinished: job {job}, {input:?} of {input_bytes} bytes, blocks {blocks:?}")
    }

    fn resume(&mut self, root: &Root, checkpoint: &Checkpoint) -> io::Result<()> {
        let path = self.output.partial_path();
        let file = root.open_file(path).map_err(io::Error::other)?;
        let last_line = self.last_line(checkpoint);
        for line in BufReader::new(file).split(b'\n') {
            let line = line?;
            if line == last_line.as_bytes() {
                self.earlier_bytes = Some(checkpoint.input_bytes);
                return Ok(());
            }
            let Some((word, count)) = parse_total(&line) else {
                break;
            };
            self.totals.insert(word.to_vec(), count);
        }
        Err(io::Error::other(format!(
            "{path:?} no longer holds this job's totals so far"
        )))
    }

    fn save(&self, ends: &[ReaderEnd]) -> io::Result<Saved> {
        let mut sizes = ends
            .iter()
            .map(|end| end.input_bytes)
            .chain(self.earlier_bytes);
        let input_bytes = sizes.next().unwrap_or(0);
        if let Some(other) = sizes.find(|&size| size != input_bytes) {
            return Err(io::Error::other(format!(
                "{:?} has {input_bytes} bytes for one reader and {other} for another; it must be \
                 the same on each host, and not change",
                self.input
            )));
        }
        if ends.iter().all(|end| end.is_finished) {
            self.write("")?;
            self.output.commit().map_err(io::Error::other)?;
            return Ok(Saved::Totals {
                words: self.totals.values().sum(),
                distinct: self.totals.len() as u64,
            });
        }
        let blocks = ends.iter().map(|end| end.blocks).collect();
        let checkpoint = Checkpoint {
            input_bytes,
            blocks,
        };
        self.write(&(self.last_line(&checkpoint) + "\n"))?;
        Ok(Saved::Partial(checkpoint))
    }

    /// Writes the partial file.
    fn write(&self, ending: &str) -> io::Result<()> {
        let mut rows: Vec<(&Vec<u8>, &u64)> = self.totals.iter().collect();
        rows.sort_unstable();
        let mut file = BufWriter::new(self.output.create_partial().map_err(io::Error::other)?);
        let write_all = || {
            for (word, count) in rows {
                write!(file, "{count:7} ")?;
                file.write_all(word)?;
                writeln!(file)?;
            }
            file.write_all(ending.as_bytes())?;
            file.into_inner()?.sync_all()
        };
        write_all().map_err(|error| {
            let path = self.output.partial_path();
            io::Error::other(format!("cannot write {path:?}: {error}"))
        })
    }
}

/// One file has many spellings, and links lead to it too.
fn is_same_file(root: &Root, one: &Path, other: &Path) -> bool {
    let identity = |path| {
        let metadata = root.open_file(path).ok()?.metadata().ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn parse_total(line: &[u8]) -> Option<(&[u8], u64)> {
    let mut parts = line.trim_ascii_start().splitn(2, |&byte| byte == b' ');
    let count = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
    Some((parts.next()?, count))
}

impl Program for Report {
    fn process(&mut self, batch: &Batch) -> io::Result<Emitted> {
        for tuple in tuples_of(batch) {
            add_words(&mut self.totals, tuple);
            if let Some(ends) = self.ends.note(tuple) {
                self.saved = Some(self.save(&ends)?);
            }
        }
        Ok(Emitted::Routed(Vec::new()))
    }

    fn take_saved(&mut self) -> Option<Saved> {
        self.saved.take()
    }
}
