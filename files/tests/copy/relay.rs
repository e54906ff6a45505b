//! Trees that are passed on as they arrive.

use std::fs;
use std::os::unix::fs::symlink;

use convoy_control::copy::{Action, Options};
use convoy_files::{Error, Relay, Stop, TreeReader};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::passing::{Hop, noted, options, writer};
use crate::sides::{Sides, names, noise, snapshot};

/// A source, a relay and the host after that.
struct Line {
    first: Sides,
    second: Sides,
    relay: Relay,
    options: Options,
}

impl Line {
    fn new(words: &str) -> Self {
        let first = Sides::new();
        first.put("src/a", "small");
        first.put("src/big", noise(5 << 20));
        first.put("src/d/empty", "");
        first.put("src/d/medium", noise(700_000));
        symlink("a", first.from.join("src/link")).unwrap();
        Self {
            first,
            second: Sides::new(),
            relay: Relay::default(),
            options: options(words),
        }
    }

    fn to_relay(&self) -> Hop {
        self.first
            .hop("src", ".", &self.options, Some(&self.relay))
            .unwrap()
    }

    fn onward(&self) -> Hop {
        let (writer, held) = writer(&self.second.receiver, ".", &self.options, None);
        let reader = TreeReader::relaying(&self.relay, &held);
        Hop { reader, writer }
    }

    #[track_caller]
    fn assert_copied(&self) {
        self.second.discard();
        let [source, copy] =
            [&self.first.from, &self.second.to].map(|root| snapshot(&root.join("src")));
        assert!(source == copy, "the trees differ");
    }
}

#[test]
fn a_relayed_tree_is_whole_whichever_hop_is_cut_and_whenever() {
    for seed in 0..12 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let line = Line::new(["", "incremental", "checksum"][seed as usize % 3]);
        let mut upstream = line.to_relay();
        let mut downstream = line.onward();
        loop {
            let budget = rng.random_range(1..900_000);
            match rng.random_range(0..12) {
                0 => {
                    upstream.writer.abandon().unwrap();
                    upstream = line.to_relay();
                }
                1 => {
                    drop(downstream);
                    downstream = line.onward();
                }
                2..7 => drop(upstream.step(budget).unwrap()),
                _ if downstream.step(budget).unwrap() == Stop::End => break,
                _ => {}
            }
        }
        downstream.finish().unwrap();
        line.assert_copied();
    }
}

#[test]
fn the_source_goes_on_from_where_a_relay_left_off() {
    let line = Line::new("");
    line.to_relay().step(3 << 20).unwrap();
    let mut relayed = line.onward();
    assert_eq!(relayed.step(8 << 20).unwrap(), Stop::Starved);
    relayed.writer.abandon().unwrap();

    let (writer, held) = writer(&line.second.receiver, ".", &line.options, None);
    let reader = TreeReader::open(&line.first.sender, "src".as_ref(), &held).unwrap();
    assert!(reader.skipped() > 2 << 20);
    Hop { reader, writer }.finish().unwrap();
    line.assert_copied();
}

#[test]
fn a_relay_never_passes_on_what_it_cannot_vouch_for() {
    let line = Line::new("");
    line.to_relay().finish().unwrap();
    fs::write(line.first.to.join("src/a"), "SMALL").unwrap();
    assert!(matches!(line.onward().finish(), Err(Error::Changed(_))));

    // The relay has a file of the same size and time, and was not sent it.
    for (words, is_relayed) in [("incremental", false), ("checksum", true)] {
        let line = Line::new(words);
        line.first.copy_with("src", ".", &line.options).unwrap();
        line.to_relay().finish().unwrap();
        match line.onward().finish() {
            Ok(_) => assert!(is_relayed),
            Err(error) => assert!(
                !is_relayed && matches!(error, Error::NotReceived(_)),
                "{error}"
            ),
        }
    }
}

#[test]
fn a_source_that_changes_between_attempts_ends_those_further_on() {
    let line = Line::new("");
    line.to_relay().step(1 << 20).unwrap();
    let mut downstream = line.onward();
    downstream.step(1 << 19).unwrap();
    line.first.put("src/big", vec![7; 5 << 20]);
    line.to_relay().finish().unwrap();
    assert!(matches!(downstream.finish(), Err(Error::Ended(_))));
    line.onward().finish().unwrap();
    line.assert_copied();
}

#[test]
fn a_file_that_the_source_withdraws_is_withdrawn_further_on() {
    let line = Line::new("keep-going");
    let mut upstream = line.to_relay();
    let mut downstream = line.onward();
    for _ in 0..2 {
        upstream.step(1 << 20).unwrap();
        downstream.step(1 << 19).unwrap();
    }
    line.first.put("src/big", "short");
    fs::remove_file(line.first.from.join("src/d/medium")).unwrap();
    upstream.finish().unwrap();
    let (_, notes) = downstream.finish().unwrap();
    assert_eq!(noted(&notes, Action::Omit), ["src/big", "src/d/medium"]);
    assert_eq!(names(&line.second.to.join("src")), ["a", "d", "link"]);
}
