use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use convoy_files::{Error, TreeReader, TreeWriter};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::fs::{CWD, FileType, Mode};
use twox_hash::XxHash3_64;

use crate::sides::{Sides, names, noise};

#[test]
fn paths_that_leave_the_root_are_refused() {
    let sides = Sides::new();
    let outside = sides.base.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("f"), "x").unwrap();
    for root in [&sides.from, &sides.to] {
        symlink("..", root.join("up")).unwrap();
        symlink(&outside, root.join("far")).unwrap();
    }
    for path in [
        "..",
        "../outside/f",
        "up/outside/f",
        "up/",
        "far/f",
        "far/.",
        outside.to_str().unwrap(),
    ] {
        let read = TreeReader::open(&sides.sender, Path::new(path), &[]).err();
        let written = TreeWriter::open(&sides.receiver, Path::new(path), false, "t").err();
        assert!(
            matches!(
                (&read, &written),
                (Some(Error::Outside(_)), Some(Error::Outside(_)))
            ),
            "{path}"
        );
    }
    for transfer in ["", "..", "a/b"] {
        assert!(matches!(
            TreeWriter::discard(&sides.receiver, transfer),
            Err(Error::TransferId(_))
        ));
    }
}

#[test]
fn a_fifo_is_an_error_rather_than_a_hang() {
    let sides = Sides::new();
    sides.put("src/f", "x");
    rustix::fs::mknodat(
        CWD,
        sides.from.join("src/pipe"),
        FileType::Fifo,
        Mode::RWXU,
        0,
    )
    .unwrap();
    for source in ["src", "src/pipe"] {
        assert!(
            matches!(sides.copy(source, "dst"), Err(Error::Special(path)) if path == Path::new("src/pipe"))
        );
    }
    assert!(sides.copy("src/pipe/", "dst").is_err());
}

#[test]
fn staged_data_is_never_served() {
    let sides = Sides::new();
    sides.put("src", noise(5_000));
    sides.interrupt("src", "dst", 2_000);
    let staged = names(&sides.to);
    assert_eq!(staged.len(), 2);
    let open = |path: &str| TreeReader::open(&sides.receiver, Path::new(path), &[]);
    assert_eq!(open(".").unwrap().total(), 0);
    symlink(".convoy-staging/t", sides.to.join("alias")).unwrap();
    for path in [&staged[0], &staged[1], "alias/", "alias/staged"] {
        assert!(matches!(open(path), Err(Error::Reserved(_))), "{path}");
    }
}

/// The records of a stream that has no regular file, and so nothing else.
fn records(stream: &[u8]) -> Vec<Vec<u8>> {
    let mut rest = &stream[5..];
    std::iter::from_fn(|| {
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        let record = rest[4..4 + length].to_vec();
        rest = &rest[length + 12..];
        Some(record)
    })
    .collect()
}

/// Sends records with valid checksums, whatever they say.
fn send(sides: &Sides, records: &[Vec<u8>]) -> Result<u64, Error> {
    sides.discard();
    let mut writer = sides.writer("dst/", "t");
    writer.write(b"CVYF\x01")?;
    for (number, record) in (0..).zip(records) {
        let checksum = XxHash3_64::oneshot_with_seed(number, record).to_le_bytes();
        writer.write(&[&(record.len() as u32).to_le_bytes()[..], record, &checksum].concat())?;
    }
    writer.finish()
}

fn with_links() -> (Sides, Vec<Vec<u8>>) {
    let sides = Sides::new();
    fs::create_dir_all(sides.from.join("source/zzzzzzzzzzzzzzz")).unwrap();
    symlink("../../..", sides.from.join("source/l")).unwrap();
    let records = records(&sides.stream("source"));
    send(&sides, &records).unwrap();
    (sides, records)
}

#[test]
fn a_stream_cannot_name_a_place_outside_its_tree() {
    let (sides, honest) = with_links();
    let long = "zzzzzzzzzzzzzzz";
    let cases = [
        ("source", "../../"),
        ("source", "../bad"),
        (long, "../../../escape"),
        (long, "l/escape-linked"),
        (long, ".convoy-staging"),
        (long, "a//////////////"),
    ];
    for (old, new) in cases {
        let mut records = honest.clone();
        for record in &mut records {
            if let Some(at) = record
                .windows(old.len())
                .position(|window| window == old.as_bytes())
            {
                record[at..at + old.len()].copy_from_slice(new.as_bytes());
            }
        }
        assert!(send(&sides, &records).is_err(), "{new}");
        assert_eq!(names(sides.base.path()), ["from", "to"]);
    }
}

#[test]
fn well_framed_nonsense_neither_panics_nor_escapes() {
    let (sides, honest) = with_links();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..200 {
        let mut records = honest.clone();
        let [one, other] = [(); 2].map(|()| rng.random_range(0..records.len()));
        if rng.random_bool(0.3) {
            records.swap(one, other);
        } else {
            let at = rng.random_range(0..records[one].len());
            records[one][at] = rng.random();
        }
        let _ = send(&sides, &records);
        assert_eq!(names(sides.base.path()), ["from", "to"]);
    }
}

#[test]
fn a_flipped_bit_anywhere_fails_the_copy() {
    let sides = Sides::new();
    sides.put("src", "some content");
    let stream = sides.stream("src");
    for at in 0..stream.len() {
        let mut damaged = stream.clone();
        damaged[at] ^= 1 << (at % 8);
        let mut writer = sides.writer("dst", "t");
        assert!(
            writer
                .write(&damaged)
                .and_then(|()| writer.finish())
                .is_err(),
            "byte {at}"
        );
    }
}
