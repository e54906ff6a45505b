//! Passes a stream from a reader to a writer, and its survey's answer back.

use std::sync::Arc;

use convoy_control::copy::{Action, Notes, Options};
use convoy_files::{Error, Relay, Root, Stop, Terms, TreeReader, TreeWriter};

use crate::sides::Sides;

/// One attempt.
pub(crate) struct Hop {
    pub(crate) reader: TreeReader,
    pub(crate) writer: TreeWriter,
}

pub(crate) fn writer(
    root: &Root,
    target: &str,
    options: &Options,
    relay: Option<&Relay>,
) -> (TreeWriter, Vec<u8>) {
    let terms = Terms {
        options: Arc::new(options.clone()),
        relay: relay.cloned(),
        ..Terms::default()
    };
    TreeWriter::open_with(root, target.as_ref(), false, "t", terms).unwrap()
}

impl Hop {
    pub(crate) fn step(&mut self, budget: usize) -> Result<Stop, Error> {
        let mut piece = Vec::new();
        let stop = self.reader.read_into(budget, &mut piece)?;
        if let Some(answer) = self.writer.write_pieces(&[piece], true)? {
            self.reader.answer(&answer);
        }
        Ok(stop)
    }

    pub(crate) fn finish(mut self) -> Result<(u64, Notes), Error> {
        loop {
            match self.step(100_000)? {
                Stop::End => return self.writer.finish_with_notes(),
                stop => assert_ne!(stop, Stop::Starved),
            }
        }
    }
}

impl Sides {
    pub(crate) fn hop(
        &self,
        source: &str,
        target: &str,
        options: &Options,
        relay: Option<&Relay>,
    ) -> Result<Hop, Error> {
        let (writer, held) = writer(&self.receiver, target, options, relay);
        let reader = TreeReader::open_with(
            &self.sender,
            source.as_ref(),
            &held,
            Arc::new(options.clone()),
        )?;
        Ok(Hop { reader, writer })
    }

    /// One whole copy. Returns the content bytes that it moved.
    pub(crate) fn copy_with(
        &self,
        source: &str,
        target: &str,
        options: &Options,
    ) -> Result<(u64, Notes), Error> {
        let outcome = self
            .hop(source, target, options, None)
            .and_then(Hop::finish);
        self.discard();
        outcome
    }
}

/// The options that these words name.
pub(crate) fn options(words: &str) -> Options {
    let has = |flag: &str| words.split(' ').any(|word| word == flag);
    let excludes = words
        .split(' ')
        .filter_map(|word| word.strip_prefix("exclude="));
    Options {
        incremental: has("incremental"),
        checksum: has("checksum"),
        delete: has("delete"),
        dry_run: has("dry-run"),
        follow_links: has("follow"),
        keep_going: has("keep-going"),
        growing: has("growing"),
        exclude: excludes.map(String::from).collect(),
        client_paths: false,
    }
}

pub(crate) fn noted(notes: &Notes, action: Action) -> Vec<&str> {
    let picked = notes.paths.iter().filter(|note| note.action == action);
    picked.map(|note| &*note.path).collect()
}
