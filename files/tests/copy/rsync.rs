//! Incremental copies and deletion, beside what rsync makes of the same trees.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::fs::FileType;

use crate::passing::options;
use crate::sides::{Sides, set_mode, snapshot};

/// Few names, contents and times, so that two trees often agree in some and differ in others.
const NAMES: [&str; 4] = ["a", "b", "c.log", "d"];
const CONTENTS: [&str; 4] = ["", "one", "two", "three"];
const PATTERNS: [&str; 6] = ["*.log", "b", "d/", "d/a", "/b", "a/**"];

fn fill(dir: &Path, depth: usize, rng: &mut ChaCha8Rng) {
    fs::create_dir(dir).unwrap();
    for name in NAMES {
        let path = dir.join(name);
        match rng.random_range(0..8) {
            0 | 1 => {}
            2..5 if depth > 0 => fill(&path, depth - 1, rng),
            5 => symlink(NAMES.choose(rng).unwrap(), &path).unwrap(),
            _ => {
                fs::write(&path, CONTENTS.choose(rng).unwrap()).unwrap();
                set_mode(&path, *[0o644, 0o600].choose(rng).unwrap());
                set_time(&path, rng);
            }
        }
    }
    // No source is empty, whatever is excluded.
    fs::write(dir.join("z"), "").unwrap();
    set_time(&dir.join("z"), rng);
    set_time(dir, rng);
}

fn set_time(path: &Path, rng: &mut ChaCha8Rng) {
    let time = UNIX_EPOCH + Duration::from_secs(rng.random_range(1000..1002));
    File::open(path).unwrap().set_modified(time).unwrap();
}

/// Leaves out what the source does not decide: the times of links, which rsync compares by the
/// second, and of directories that stay only for what is excluded.
fn outcome(top: &Path, source: &Path) -> impl PartialEq + std::fmt::Debug {
    let listed = snapshot(source);
    let mut entries = snapshot(top);
    for (path, (mode, seconds, nanoseconds, _)) in &mut entries {
        let kind = FileType::from_raw_mode(*mode);
        let own_kind = listed
            .get(path)
            .map(|(mode, ..)| FileType::from_raw_mode(*mode));
        let is_left_over = kind == FileType::Directory && own_kind != Some(kind);
        if kind == FileType::Symlink || is_left_over {
            *seconds = 0;
            *nanoseconds = 0;
        }
    }
    entries
}

#[test]
#[ignore = "needs rsync"]
fn incremental_copies_and_deletion_leave_what_rsync_does() {
    const SEEDS: u64 = 300;
    let mut compared = 0;
    for seed in 0..SEEDS {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let sides = Sides::new();
        let source = sides.from.join("src");
        let by_rsync = sides.base.path().join("rsync");
        fill(&source, 2, &mut rng);
        fill(&by_rsync, 2, &mut rng.clone());
        fill(&sides.to.join("src"), 2, &mut rng);

        let mut flags = Vec::new();
        flags.extend(rng.random_bool(0.8).then(|| "delete".to_owned()));
        flags.extend(rng.random_bool(0.3).then(|| "checksum".to_owned()));
        for _ in 0..rng.random_range(0..3) {
            flags.push(format!("exclude={}", PATTERNS.choose(&mut rng).unwrap()));
        }
        let rsync = Command::new("rsync")
            .arg("-a")
            .args(flags.iter().map(|flag| format!("--{flag}")))
            .args([&source.join(""), &by_rsync])
            .output()
            .unwrap();
        let copied = sides.copy_with(
            "src",
            ".",
            &options(&format!("incremental {}", flags.join(" "))),
        );
        match copied {
            Ok(_) => {
                assert!(rsync.status.success(), "seed {seed}: {flags:?}");
                assert_eq!(
                    outcome(&sides.to.join("src"), &source),
                    outcome(&by_rsync, &source),
                    "seed {seed}: {flags:?}"
                );
                compared += 1;
            }
            // Convoy replaces a file with a directory, or the reverse, only where it may delete it.
            Err(error) => {
                let is_in_the_way = error.to_string().contains("directory");
                let may_keep = flags.first().is_none_or(|flag| flag != "delete")
                    || flags.iter().any(|flag| flag.starts_with("exclude"));
                assert!(is_in_the_way && may_keep, "seed {seed}: {flags:?}: {error}");
            }
        }
    }
    assert!(compared > SEEDS / 2, "only {compared} trees were compared");
}
