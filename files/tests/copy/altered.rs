//! Other programs change what is staged.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;

use convoy_files::Error;

use crate::sides::{Sides, noise, set_mode, staged_name};

/// Too large to be read back unless its stamp has changed.
const HUGE: usize = 65 << 20;

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn truncate(path: &Path) {
    open(path).set_len(10).unwrap();
}

fn truncate_and_refill(path: &Path) {
    let length = path.metadata().unwrap().len();
    truncate(path);
    open(path).set_len(length).unwrap();
}

fn overwrite(path: &Path) {
    open(path).write_all_at(b"rot", 100).unwrap();
}

fn extend(path: &Path) {
    let mut file = File::options().append(true).open(path).unwrap();
    file.write_all(b"more").unwrap();
}

fn replace(path: &Path) {
    let length = path.metadata().unwrap().len();
    fs::remove_file(path).unwrap();
    File::create(path).unwrap().set_len(length).unwrap();
}

/// Copies `src` to `dst`, and calls `change` on the staged file once `before` bytes have been sent.
fn copy_with(sides: &Sides, before: usize, change: fn(&Path)) -> Result<u64, Error> {
    let (mut reader, mut writer) = sides.open("src", "dst")?;
    writer.write(&reader.read(before)?.unwrap())?;
    change(&sides.to.join(staged_name(0)));
    while let Some(piece) = reader.read(1 << 20)? {
        writer.write(&piece)?;
    }
    writer.finish()
}

#[track_caller]
fn assert_refused_and_then_copied(size: usize, before: usize, change: fn(&Path)) {
    let sides = Sides::new();
    sides.put("src", noise(size));
    fs::write(sides.to.join("dst"), "old").unwrap();
    let error = copy_with(&sides, before, change).unwrap_err();
    assert!(matches!(error, Error::Altered(_)), "{error}");
    assert!(error.is_retryable());
    assert_eq!(fs::read(sides.to.join("dst")).unwrap(), b"old");
    assert_eq!(sides.copy("src", "dst").unwrap(), 0, "nothing is kept");
    sides.assert_copied();
}

#[test]
fn a_file_that_is_changed_while_it_arrives_or_waits_is_not_published() {
    for change in [truncate, truncate_and_refill, overwrite, extend, replace] {
        assert_refused_and_then_copied(600_000, 300_000, change);
        assert_refused_and_then_copied(600_000, 700_000, change);
    }
}

#[test]
fn a_huge_file_that_is_overwritten_is_not_published() {
    assert_refused_and_then_copied(HUGE, 300_000, |path| {
        // A clock that ticks coarsely could give this write the time of the last one.
        let written = path.metadata().unwrap().modified().unwrap();
        while path.metadata().unwrap().modified().unwrap() == written {
            overwrite(path);
        }
    });
}

#[test]
fn a_file_whose_content_is_intact_is_published_with_its_own_mode() {
    for before in [300_000, 700_000] {
        let sides = Sides::new();
        sides.put("src", noise(600_000));
        copy_with(&sides, before, |path| set_mode(path, 0o777)).unwrap();
        sides.assert_copied();
    }
}

#[test]
fn a_link_that_is_pointed_elsewhere_is_not_published() {
    let sides = Sides::new();
    symlink("here", sides.from.join("src")).unwrap();
    let outcome = copy_with(&sides, 1_000, |path| {
        fs::remove_file(path).unwrap();
        symlink("elsewhere", path).unwrap();
    });
    assert!(matches!(outcome, Err(Error::Altered(_))));
    assert!(!sides.to.join("dst").is_symlink());
}
