use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;

use convoy_files::{Error, Root, TreeWriter};

use crate::sides::{Sides, names, noise};

const LARGE: usize = 5 << 20;

/// Leaves `dst/a` committed and at least 2 MiB of `dst/big` staged.
fn interrupted() -> (Sides, PathBuf) {
    let sides = Sides::new();
    sides.put("src/a", "small");
    sides.put("src/big", noise(LARGE));
    sides.interrupt("src", "dst", (2 << 20) + 5_000);
    let names = names(&sides.to.join("dst"));
    assert_eq!(names[1..], ["a"]);
    let staged = sides.to.join("dst").join(&names[0]);
    (sides, staged)
}

#[test]
fn a_stream_cut_at_any_byte_is_incomplete_and_then_resumes() {
    let sides = Sides::new();
    sides.put("src/d/f", "content");
    symlink("d", sides.from.join("src/l")).unwrap();
    let stream = sides.stream("src");
    for cut in 0..stream.len() {
        let mut writer = sides.writer("dst", "t");
        writer.write(&stream[..cut]).unwrap();
        assert!(
            matches!(writer.finish(), Err(Error::Incomplete(_))),
            "cut at {cut}"
        );
        sides.copy("src", "dst").unwrap();
        sides.assert_copied();
        fs::remove_dir_all(sides.to.join("dst")).unwrap();
    }
}

#[test]
fn committed_files_and_a_kept_prefix_are_not_sent_again() {
    let (sides, _) = interrupted();
    sides.interrupt("src", "dst", (1 << 20) + 5_000);
    assert_eq!(sides.copy("src", "dst").unwrap(), 5 + (3 << 20));
    sides.assert_copied();
}

#[test]
fn a_file_cut_off_before_its_digest_is_resumed_whole() {
    let sides = Sides::new();
    sides.put("src", noise(LARGE));
    let stream = sides.stream("src");
    sides
        .writer("dst", "t")
        .write(&stream[..stream.len() - 18])
        .unwrap();
    assert!(!sides.to.join("dst").exists());
    assert_eq!(sides.copy("src", "dst").unwrap(), LARGE as u64);
    sides.assert_copied();
}

#[test]
fn a_damaged_prefix_fails_one_attempt_and_is_then_sent_again() {
    let (sides, staged) = interrupted();
    File::options()
        .write(true)
        .open(staged)
        .unwrap()
        .write_all_at(b"rot", 1 << 20)
        .unwrap();
    let error = sides.copy("src", "dst").unwrap_err();
    assert!(
        matches!(error, Error::Checksum(_)) && error.is_retryable(),
        "{error}"
    );
    assert!(!sides.to.join("dst/big").exists());
    assert_eq!(sides.copy("src", "dst").unwrap(), 5);
    sides.assert_copied();
}

#[test]
fn whatever_is_lost_or_changed_between_attempts_is_sent_again() {
    type Change = fn(&Sides, PathBuf);
    let cases: [(Change, u64); 7] = [
        (|_, staged| fs::write(staged, "short").unwrap(), 5),
        (|_, staged| fs::remove_file(staged).unwrap(), 5),
        (
            |sides, _| fs::write(sides.to.join(".convoy-staging/t/progress"), "junk").unwrap(),
            0,
        ),
        (|sides, _| sides.put("src/big", vec![7; LARGE]), 5),
        (
            |sides, _| fs::remove_file(sides.from.join("src/big")).unwrap(),
            5,
        ),
        (|sides, _| sides.put("src/a", "changed"), 0),
        (|sides, _| sides.put("src/0", "new"), 0),
    ];
    for (case, (change, skipped)) in cases.into_iter().enumerate() {
        let (sides, staged) = interrupted();
        change(&sides, staged);
        assert_eq!(sides.copy("src", "dst").unwrap(), skipped, "case {case}");
        sides.assert_copied();
    }
}

#[test]
fn a_stream_from_the_start_is_accepted_whatever_is_held() {
    let (sides, _) = interrupted();
    let mut writer = sides.writer("dst", "t");
    writer.write(&sides.stream("src")).unwrap();
    writer.finish().unwrap();
    sides.assert_copied();
}

#[test]
fn a_writer_ends_when_it_is_replaced_or_discarded() {
    let sides = Sides::new();
    let mut old = sides.writer("dst", "t");
    let mut new = sides.writer("dst", "t");
    assert!(matches!(old.write(b"C"), Err(Error::Ended(_))));
    new.write(b"C").unwrap();
    sides.discard();
    assert!(matches!(new.write(b"V"), Err(Error::Ended(_))));
}

#[test]
fn a_writer_ends_when_another_process_takes_its_transfer_over() {
    let sides = Sides::new();
    let mut frozen = sides.writer("dst", "t");
    frozen.write(b"C").unwrap();
    let other = Root::open(&sides.to).unwrap();
    let (mut successor, _) = TreeWriter::open(&other, "dst".as_ref(), false, "t").unwrap();
    assert!(matches!(frozen.write(b"V"), Err(Error::Ended(_))));
    successor.write(b"C").unwrap();
}

#[test]
fn a_sweep_removes_only_what_is_not_kept() {
    let (sides, staged) = interrupted();
    sides.receiver.sweep(|transfer| transfer == "t").unwrap();
    assert!(staged.exists());
    sides.receiver.sweep(|_| false).unwrap();
    assert_eq!(names(&sides.to), ["dst"]);
    assert_eq!(names(&sides.to.join("dst")), ["a"]);
}
