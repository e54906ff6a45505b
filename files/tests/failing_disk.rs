//! A disk that reports lost data. strace makes this process's own calls on one path fail.
//!
//! This is one test in a process of its own. A process can have only one tracer, and strace
//! deadlocks if it detaches while another test's thread is starting a program.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "copy/sides.rs"]
mod sides;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::sides::{Sides, noise, set_mode, staged_name};

/// Fails one call with EIO, for as long as it is kept.
struct Fault(Child);

impl Fault {
    /// `occurrence` counts the `call`s on `path`, from 1.
    fn inject(call: &str, occurrence: usize, path: &Path) -> Self {
        let mut strace = Command::new("strace")
            .args(["--follow-forks", "--output=/dev/null"])
            .arg(format!("--trace={call}"))
            .arg(format!("--inject={call}:error=EIO:when={occurrence}"))
            .arg(format!("--trace-path={}", path.display()))
            .arg(format!("--attach={}", std::process::id()))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        let mut stderr = BufReader::new(strace.stderr.as_mut().unwrap());
        stderr.read_line(&mut line).unwrap();
        assert!(line.contains("attached"), "{line}");
        Self(strace)
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap();
    }
}

/// A tree of `files` files and perhaps a link. Its last file, `z`, takes three calls of the writer
/// and replaces an old one. Returns the entry number of `z`.
fn fill(sides: &Sides, files: usize, with_link: bool) -> usize {
    for file in 1..files {
        sides.put(&format!("src/{file}"), "new");
    }
    sides.put("src/z", noise(250_000));
    fs::create_dir(sides.to.join("src")).unwrap();
    fs::write(sides.to.join("src/z"), "old").unwrap();
    if with_link {
        symlink("z", sides.from.join("src/link")).unwrap();
        return files + 1;
    }
    files
}

#[track_caller]
fn assert_copy_fails(sides: &Sides, case: &str) {
    let error = sides.copy("src", ".").expect_err(case).to_string();
    assert!(error.contains("Input/output error"), "{case}: {error}");
}

#[test]
#[ignore = "needs root and strace"]
fn no_error_of_a_write_a_sync_or_a_close_is_missed() {
    let trees = [
        (1, false, 0o644),
        (9, false, 0o644),
        (200, false, 0o644),
        (2, true, 0o644),
        (2, false, 0o200),
    ];
    let faults = [
        ("write", 2),
        ("fsync", 1),
        ("close", 1),
        ("close", 2),
        ("close", 3),
    ];
    for (files, with_link, mode) in trees {
        for (call, occurrence) in faults {
            let case = format!("{call} {occurrence}; {files} files, {with_link}, {mode:o}");
            let sides = Sides::new();
            let index = fill(&sides, files, with_link);
            set_mode(&sides.from.join("src/z"), mode);
            let staged = sides.to.join("src").join(staged_name(index));
            let _fault = Fault::inject(call, occurrence, &staged);
            assert_copy_fails(&sides, &case);
            assert_eq!(fs::read(sides.to.join("src/z")).unwrap(), b"old", "{case}");
            assert!(!staged.exists(), "{case}");
        }
    }

    // A directory is synced for the names in it, and again for its own mode and time.
    for occurrence in [1, 2] {
        let sides = Sides::new();
        for directory in 0..12 {
            sides.put(&format!("src/{directory}/file"), "new");
        }
        let _fault = Fault::inject("fsync", occurrence, &sides.to.join("src/7"));
        assert_copy_fails(&sides, "a directory");
    }
}
