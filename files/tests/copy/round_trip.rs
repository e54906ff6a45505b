use std::fs;
use std::os::unix::fs::MetadataExt;

use convoy_files::{Error, Root, TreeReader, TreeWriter};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::sides::{Sides, names, noise, random_tree, set_mode};

#[test]
fn every_type_can_move_between_threads() {
    fn sendable<T: Send + 'static>() {}
    sendable::<(Root, TreeReader, TreeWriter, Error)>();
}

#[test]
fn random_trees_survive_any_split_and_interruption() {
    for seed in 0..16 {
        let sides = Sides::new();
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        random_tree(&sides.from.join("src"), 3, &mut rng);
        for _ in 0..seed % 4 {
            sides.interrupt("src", "dst", rng.random_range(1..900_000));
        }
        let (mut reader, mut writer) = sides.open("src", "dst").unwrap();
        while let Some(piece) = reader.read(1 << rng.random_range(0..19)).unwrap() {
            let (first, second) = piece.split_at(rng.random_range(0..=piece.len()));
            writer.write(first).unwrap();
            writer.write(second).unwrap();
        }
        assert_eq!(writer.finish().unwrap(), reader.total(), "seed {seed}");
        sides.assert_copied();
    }
}

#[test]
fn set_id_bits_are_dropped() {
    let sides = Sides::new();
    sides.put("src", "x");
    set_mode(&sides.from.join("src"), 0o6755);
    sides.copy("src", "dst").unwrap();
    assert_eq!(
        sides.to.join("dst").metadata().unwrap().mode() & 0o7777,
        0o755
    );
}

#[test]
fn a_missing_source_is_named() {
    for source in ["gone", "gone/file"] {
        let text = Sides::new().copy(source, "dst").unwrap_err().to_string();
        assert!(
            text.contains(source) && text.contains("No such file"),
            "{text}"
        );
    }
}

#[test]
fn a_file_that_changes_while_it_is_read_is_named() {
    for length in [10, 4_999, 5_001] {
        let sides = Sides::new();
        sides.put("src/log", noise(5_000));
        let (mut reader, _) = sides.open("src", "dst").unwrap();
        reader.read(1_000).unwrap();
        sides.put("src/log", noise(length));
        assert_eq!(
            reader.read(1_000).unwrap_err().to_string(),
            r#""src/log" changed while it was being copied"#
        );
        assert!(reader.read(1_000).is_err());
    }
}

#[test]
fn the_second_live_writer_of_a_file_fails_and_others_share_the_directory() {
    let sides = Sides::new();
    sides.put("a/same", "first");
    sides.put("b/same", "second");
    sides.put("b/other", "other");
    let [mut first, mut second, mut third] =
        ["1", "2", "3"].map(|transfer| sides.writer("dst/", transfer));
    first.write(&sides.stream("a/same")).unwrap();
    let clash = second.write(&sides.stream("b/same")).unwrap_err();
    assert_eq!(
        clash.to_string(),
        r#""dst/same" is also being written by transfer 1"#
    );
    third.write(&sides.stream("b/other")).unwrap();
    first.finish().unwrap();
    third.finish().unwrap();
    assert_eq!(names(&sides.to.join("dst")), ["other", "same"]);
    assert_eq!(fs::read(sides.to.join("dst/same")).unwrap(), b"first");
    sides.copy("b/same", "dst").unwrap();
}
