//! `convoy cp` between real daemons.

#![allow(clippy::unwrap_used)]

#[path = "copy/options.rs"]
mod options;
#[path = "copy/relays.rs"]
mod relays;
mod support;

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::Write,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use support::{Cluster, Process, complaint, eventually};

fn put(root: &Path, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length)
        .map(|at| (at ^ (at >> 8) ^ (at >> 16)) as u8)
        .collect()
}

/// Every path under `top`, parents first.
fn paths(top: &Path) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = fs::read_dir(top)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    found.sort();
    let below = |path: PathBuf| {
        let children = if path.is_symlink() {
            Vec::new()
        } else {
            paths(&path)
        };
        [path].into_iter().chain(children)
    };
    found.into_iter().flat_map(below).collect()
}

/// Each entry's path, mode, time and content.
fn survey(top: &Path) -> Vec<(PathBuf, u32, i64, Vec<u8>)> {
    let entry = |path: PathBuf| {
        let metadata = path.symlink_metadata().unwrap();
        let (time, content) = match fs::read_link(&path) {
            Ok(link) => (0, link.as_os_str().as_bytes().to_vec()),
            Err(_) => (metadata.mtime(), fs::read(&path).unwrap_or_default()),
        };
        (
            path.strip_prefix(top).unwrap().to_owned(),
            metadata.mode(),
            time,
            content,
        )
    };
    paths(top).into_iter().map(entry).collect()
}

#[track_caller]
fn await_no_trace(root: &Path) {
    eventually("nothing is left of the copy", || {
        paths(root)
            .iter()
            .all(|path| path.ends_with(".convoy-staging"))
    });
}

#[test]
fn a_tree_with_odd_names_arrives_with_its_modes_times_links_and_empty_folders() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let name = |bytes| Path::new(OsStr::from_bytes(bytes));
    let top = cluster.root("a").join(name(b"tr\xffee"));
    for odd in [
        &b"-rf"[..],
        b"new\nline",
        b"a b:c,*",
        b"\xfe\xff",
        "d\u{e9}j\u{e0}/vu".as_bytes(),
    ] {
        put(&top, name(odd), odd);
    }
    for number in 0..500 {
        put(&top, format!("many/{number}"), pattern(number));
    }
    put(&top, "large", pattern(3_000_000));
    fs::create_dir(top.join("empty")).unwrap();
    symlink("../../elsewhere", top.join("link")).unwrap();
    fs::set_permissions(top.join("large"), Permissions::from_mode(0o751)).unwrap();
    File::open(top.join("empty"))
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_secs(86_400))
        .unwrap();

    // As with cp -r, the second copy goes inside the directory that the first made.
    for copy in [name(b"c\xffpy"), name(b"c\xffpy/tr\xffee")] {
        let output = cluster
            .command(&["cp"])
            .args([name(b"a:tr\xffee"), name(b"b:c\xffpy")])
            .output()
            .unwrap();
        assert_eq!(complaint(&output).0, 0, "{:?}", complaint(&output));
        assert!(
            survey(&cluster.root("b").join(copy)) == survey(&top),
            "{copy:?} differs"
        );
    }
}

#[test]
fn gathers_broadcasts_and_shuffles_are_one_coflow_each() {
    let hosts = ["w1", "w2", "w3"];
    let cluster = Cluster::of(&hosts, &[]);
    let read = |host, path: &str| fs::read_to_string(cluster.root(host).join(path)).unwrap();
    for from in hosts {
        put(&cluster.root(from), "app.log", from);
        for to in hosts {
            put(
                &cluster.root(from),
                format!("out/{to}"),
                format!("{from}>{to}"),
            );
        }
    }
    put(&cluster.root("w1"), "model", "weights");

    assert_eq!(
        cluster.json(&["cp", "w[1-3]:app.log", "w1:logs/{host}/"])["flows"],
        3
    );
    assert_eq!(cluster.json(&["cp", "w1:model", "w[1-3]:"])["flows"], 2);
    assert_eq!(
        cluster.json(&["cp", "w[1-3]:out/{to}", "w1,w2,w3:from-{host}"])["flows"],
        9
    );
    for from in hosts {
        assert_eq!(read("w1", &format!("logs/{from}/app.log")), from);
        assert_eq!(read(from, "model"), "weights");
        for to in hosts {
            assert_eq!(read(to, &format!("from-{from}")), format!("{from}>{to}"));
        }
    }

    cluster.json(&["cp", "w1:model", "w2:app.log", "w3:new"]);
    assert_eq!(
        [read("w3", "new/model"), read("w3", "new/app.log")],
        ["weights", "w2"]
    );

    let manifest = cluster.folder.path().join("shuffle.csv");
    let rows = "Source;Source path;Destination;Destination path\r\n\
                w1;out/w2;w2;in/\r\n\r\nw3;out;w[1-2];all\r\n";
    fs::write(&manifest, rows).unwrap();
    assert_eq!(
        cluster.json(&["cp", "--manifest", manifest.to_str().unwrap()])["flows"],
        3
    );
    assert_eq!(
        [read("w2", "in/w2"), read("w1", "all/w3")],
        ["w1>w2", "w3>w3"]
    );
}

#[test]
fn bad_requests_are_refused_before_anything_moves() {
    let cluster = Cluster::of(&["w1", "w2"], &[]);
    let manifest = cluster.folder.path().join("short.csv");
    fs::write(
        &manifest,
        "source,source_path,destination,destination_path\nw1,x,w2,y\nw1,x,w2,\n",
    )
    .unwrap();
    for (arguments, cause) in [
        (&["w[1-2]:app.log", "w1:logs"][..], "{host}"),
        (&["w[1-2]:app.log", "w1:."], "could both write \"app.log\""),
        (&["w1:x", "w1:./"], "onto itself"),
        (&["x", "w2:y"], "HOST:PATH"),
        (&["w1:x"], "HOST:PATH"),
        (
            &["w[1-2000]:x", "w[1-2000]:{host}"],
            "limit of 1000000 flows",
        ),
        (
            &["--manifest", manifest.to_str().unwrap()],
            "line 3: destination_path is empty",
        ),
    ] {
        let (code, message) = complaint(&cluster.run(&[&["cp"], arguments].concat()));
        assert!(
            code == 2 && message.contains(cause),
            "{arguments:?}: {code} {message}"
        );
    }
    assert_eq!(cluster.json(&["status"])["coflows"], serde_json::json!([]));
}

#[test]
fn a_missing_source_or_a_path_out_of_the_root_fails_and_leaves_nothing() {
    let mut cluster = Cluster::of(&["a", "b"], &[]);
    cluster.daemons.insert(
        "bare".into(),
        Process::serve(&mut cluster.command(&["daemon", "--name", "bare"])),
    );
    eventually("it is up", || cluster.host("bare")["state"] == "up");
    let outside = cluster.folder.path().join("outside");
    put(&outside, "private", "private");
    put(&cluster.root("a"), "file", "content");
    symlink(&outside, cluster.root("a").join("door")).unwrap();
    let absolute = format!("a:{}/private", outside.display());
    for (from, to, cause) in [
        ("a:absent", "b:copy", "No such file"),
        ("a:file", "b:absent/copy", "No such file"),
        ("a:../../outside/private", "b:copy", "root"),
        ("a:door/private", "b:copy", "root"),
        (&absolute, "b:copy", "root"),
        ("a:file", "b:../../outside/", "root"),
        ("a:file", "a:door/", "root"),
        ("a:file", "bare:copy", "without --root"),
        ("bare:Cargo.toml", "b:copy", "without --root"),
    ] {
        let (code, message) = complaint(&cluster.run(&["cp", from, to]));
        assert!(
            code == 1 && message.contains(cause),
            "{from} {to}: {code} {message}"
        );
    }
    await_no_trace(&cluster.root("b"));
    assert_eq!(paths(&outside), [outside.join("private")]);
}

/// A copy that would take minutes, once it is under way.
fn slow_copy() -> (Cluster, String) {
    let cluster = Cluster::of(&["a", "b"], &["--link", "8Mbit"]);
    File::create(cluster.root("a").join("big"))
        .unwrap()
        .set_len(200_000_000)
        .unwrap();
    let id = cluster.detach(&["cp", "a:big", "b:big"]);
    cluster.await_sent(&id, 300_000);
    assert!(!cluster.root("b").join("big").exists());
    (cluster, id)
}

#[test]
fn a_file_that_changes_while_it_is_read_fails_the_copy() {
    let (cluster, id) = slow_copy();
    File::options()
        .write(true)
        .open(cluster.root("a").join("big"))
        .unwrap()
        .write_all(b"new")
        .unwrap();
    let (code, message) = complaint(&cluster.run(&["wait", &id]));
    assert!(
        code == 1 && message.contains("changed") && message.contains("big"),
        "{message}"
    );
    await_no_trace(&cluster.root("b"));
}

#[test]
fn a_staged_file_that_is_truncated_is_sent_again() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "8Mbit"]);
    let content = pattern(3_000_000);
    put(&cluster.root("a"), "file", &content);
    let id = cluster.detach(&["cp", "a:file", "b:file"]);
    let staged = || {
        let mut paths = paths(&cluster.root("b")).into_iter();
        paths.find(|path| path.is_file() && path.metadata().is_ok_and(|file| file.len() > 100_000))
    };
    eventually("some of it is staged", || staged().is_some());
    File::options()
        .write(true)
        .open(staged().unwrap())
        .unwrap()
        .set_len(0)
        .unwrap();
    assert_eq!(cluster.json(&["wait", &id])["status"], "completed");
    assert!(fs::read(cluster.root("b").join("file")).unwrap() == content);
}

#[test]
fn a_cancelled_copy_leaves_nothing() {
    let (cluster, id) = slow_copy();
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");
    await_no_trace(&cluster.root("b"));
}

#[test]
#[ignore = "needs root, to mount a small filesystem"]
fn a_full_disk_fails_the_copy_and_frees_its_space() {
    let cluster = Cluster::of(&["a"], &[]);
    put(&cluster.root("a"), "big", pattern(8_000_000));
    put(&cluster.root("a"), "fits", pattern(1_500_000));
    // The mount is the daemon's alone, and goes with it.
    let mut command = Command::new("unshare");
    command.args([
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=2m small "$0" && exec "$@""#,
    ]);
    command
        .arg(cluster.root("b"))
        .arg(env!("CARGO_BIN_EXE_convoy"));
    command
        .args([
            "daemon",
            "--name",
            "b",
            "--coordinator",
            &cluster.address,
            "--root",
        ])
        .arg(cluster.root("b"));
    let daemon = Process::serve(&mut command);
    eventually("it is up", || cluster.host("b")["state"] == "up");
    let root = PathBuf::from(format!(
        "/proc/{}/root{}",
        daemon.child.id(),
        cluster.root("b").display()
    ));

    let (code, message) = complaint(&cluster.run(&["cp", "a:big", "b:big"]));
    assert!(
        code == 1 && message.contains("No space left") && message.contains("\"b\""),
        "{message}"
    );
    await_no_trace(&root);
    cluster.json(&["cp", "a:fits", "b:fits"]);
    assert!(fs::read(root.join("fits")).unwrap() == pattern(1_500_000));
}
