//! What each option of a copy does.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::net::UnixListener;
use std::time::{Duration, UNIX_EPOCH};

use convoy_control::copy::Action;
use convoy_files::{Error, Terms, TreeWriter};

use crate::passing::{noted, options};
use crate::sides::{Sides, names, noise, set_mode, snapshot, without_privileges};

fn with_files(paths: &[&str]) -> Sides {
    let sides = Sides::new();
    for path in paths {
        sides.put(path, path);
    }
    sides
}

#[test]
fn only_what_differs_is_sent() {
    let sides = with_files(&["src/same", "src/touched", "src/mode", "src/disguised"]);
    let sent = |words| sides.copy_with("src", ".", &options(words)).unwrap().0;
    assert_eq!(sent("incremental"), 40);
    assert_eq!(sent("incremental"), 0);

    let set_time = |path: &str, time| {
        File::open(sides.from.join(path))
            .unwrap()
            .set_modified(time)
            .unwrap()
    };
    let disguise = sides
        .from
        .join("src/disguised")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    sides.put("src/disguised", "SRC/DISGUISED");
    set_time("src/disguised", disguise);
    set_time("src/touched", UNIX_EPOCH);
    set_mode(&sides.from.join("src/mode"), 0o600);
    assert_eq!(sent("incremental"), "src/touched".len() as u64);
    set_time("src/touched", UNIX_EPOCH + Duration::from_secs(1));
    assert_eq!(sent("checksum"), "src/disguised".len() as u64);
    assert!(snapshot(&sides.from.join("src")) == snapshot(&sides.to.join("src")));
}

#[test]
fn an_incremental_copy_resumes_within_a_file_and_counts_each_byte_once() {
    let sides = with_files(&["src/a"]);
    sides.copy_with("src", ".", &options("")).unwrap();
    sides.put("src/b", "b");
    sides.put("src/big", noise(5 << 20));
    let mut first = sides
        .hop("src", ".", &options("incremental"), None)
        .unwrap();
    for _ in 0..3 {
        first.step(1_100_000).unwrap();
    }
    first.writer.abandon().unwrap();

    let mut second = sides
        .hop("src", ".", &options("incremental"), None)
        .unwrap();
    second.step(1000).unwrap();
    second.step(1000).unwrap();
    assert_eq!(second.reader.skipped(), 1 + (2 << 20));
    assert_eq!(second.reader.total(), 1 + (5 << 20));
    assert_eq!(second.finish().unwrap().0, 1 + (5 << 20));
}

#[test]
fn deletion_spares_what_is_excluded_or_staged_and_a_dry_run_changes_nothing() {
    let sides = with_files(&[
        "src/kept",
        "src/gone/a",
        "src/gone/b.log",
        "src/busy/c",
        "src/old",
    ]);
    sides.copy_with("src", ".", &options("")).unwrap();
    fs::write(sides.to.join("src/busy/.convoy-staging-other"), "").unwrap();
    for path in ["src/gone", "src/busy"] {
        fs::remove_dir_all(sides.from.join(path)).unwrap();
    }
    fs::rename(sides.from.join("src/old"), sides.from.join("src/new")).unwrap();

    let before = snapshot(&sides.to.join("src"));
    let copy = |words| sides.copy_with("src", ".", &options(words)).unwrap();
    let (sent, planned) = copy("incremental delete exclude=*.log dry-run");
    assert!(sent == 0 && snapshot(&sides.to.join("src")) == before);
    assert_eq!(noted(&planned, Action::Copy), ["src/new"]);
    let doomed = ["src/busy/c", "src/gone/a", "src/old"];
    assert_eq!(noted(&planned, Action::Delete), doomed);

    let (_, done) = copy("incremental delete exclude=*.log");
    assert_eq!(noted(&done, Action::Delete), doomed);
    assert_eq!(
        names(&sides.to.join("src")),
        ["busy", "gone", "kept", "new"]
    );
    assert_eq!(names(&sides.to.join("src/gone")), ["b.log"]);

    sides
        .copy_with("src", "not/there/", &options("dry-run"))
        .unwrap();
    assert_eq!(names(&sides.to), ["src"]);
}

#[test]
fn deletion_needs_a_source_that_is_whole_and_not_empty() {
    let sides = with_files(&["src/d/f", "src/d/old", "src/e/old", "src/e/f"]);
    sides.copy_with("src", ".", &options("")).unwrap();
    fs::write(sides.to.join("src/beside"), "").unwrap();
    fs::create_dir(sides.from.join("empty")).unwrap();
    for (source, words) in [
        ("empty/.", "delete"),
        ("src/.", "delete exclude=*"),
        ("emp*", "delete"),
    ] {
        let refused = sides.copy_with(source, "src", &options(words));
        assert!(matches!(refused, Err(Error::EmptySource(_))), "{source}");
    }

    for path in ["src/d/old", "src/e/old"] {
        fs::remove_file(sides.from.join(path)).unwrap();
    }
    let _socket = UnixListener::bind(sides.from.join("src/d/socket")).unwrap();
    let (_, notes) = sides
        .copy_with("src/*", "src", &options("delete keep-going"))
        .unwrap();
    assert_eq!(noted(&notes, Action::Delete), ["src/e/old"]);
}

#[test]
fn links_are_counted_if_they_leave_the_tree_and_followed_if_asked() {
    let sides = with_files(&["blobs/1", "blobs/dir/2", "model/own"]);
    symlink("../blobs/1", sides.from.join("model/relative")).unwrap();
    symlink(
        sides.from.join("blobs/dir"),
        sides.from.join("model/absolute"),
    )
    .unwrap();
    symlink("own", sides.from.join("model/inner")).unwrap();
    let (_, notes) = sides.copy_with("model", "links", &options("")).unwrap();
    assert_eq!(notes.totals.leaving_links, 2);

    let (_, notes) = sides
        .copy_with("model", "whole", &options("follow"))
        .unwrap();
    assert!(notes.is_empty());
    for (path, content) in [
        ("relative", "blobs/1"),
        ("absolute/2", "blobs/dir/2"),
        ("inner", "model/own"),
    ] {
        let copy = sides.to.join("whole").join(path);
        assert!(
            !copy.is_symlink() && fs::read_to_string(copy).unwrap() == content,
            "{path}"
        );
    }
    sides
        .copy_with("model/absolute/2", "through", &options(""))
        .unwrap();

    for (target, cause) in [
        ("..", "Too many levels"),
        ("../..", "outside"),
        ("nowhere", "No such file"),
    ] {
        symlink(target, sides.from.join("model/bad")).unwrap();
        let error = sides
            .copy_with("model", "x", &options("follow"))
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        fs::remove_file(sides.from.join("model/bad")).unwrap();
    }
}

#[test]
fn a_file_may_be_appended_to_but_not_rewritten() {
    let content = noise(600_000);
    for (words, rewrites, arrives) in [
        ("growing", false, true),
        ("growing", true, false),
        ("", false, false),
    ] {
        let sides = Sides::new();
        sides.put("log", &content);
        let mut hop = sides.hop("log", "log", &options(words), None).unwrap();
        hop.step(300_000).unwrap();
        let log = File::options()
            .write(true)
            .open(sides.from.join("log"))
            .unwrap();
        log.write_all_at(b"more", 600_000).unwrap();
        if rewrites {
            (&log).write_all(b"another start").unwrap();
        }
        match hop.finish() {
            Ok(_) => assert!(arrives && fs::read(sides.to.join("log")).unwrap() == content),
            Err(error) => assert!(
                !arrives && error.with_advice().contains("--growing"),
                "{error}"
            ),
        }
    }
}

#[test]
fn a_copy_can_go_on_past_what_it_cannot_read() {
    without_privileges(|| {
        let sides = with_files(&["src/closed/f", "src/secret", "src/vanishes", "src/z"]);
        sides.put("src/changes", noise(600_000));
        let _socket = UnixListener::bind(sides.from.join("src/socket")).unwrap();
        set_mode(&sides.from.join("src/closed"), 0);
        set_mode(&sides.from.join("src/secret"), 0);
        assert!(sides.copy_with("src", "dst", &options("")).is_err());

        let mut hop = sides
            .hop("src", "dst", &options("keep-going"), None)
            .unwrap();
        hop.step(300_000).unwrap();
        hop.step(300_000).unwrap();
        sides.put("src/changes", "short");
        fs::remove_file(sides.from.join("src/vanishes")).unwrap();
        let (sent, notes) = hop.finish().unwrap();
        let omitted =
            ["closed", "socket", "changes", "secret", "vanishes"].map(|name| format!("dst/{name}"));
        assert_eq!(noted(&notes, Action::Omit), omitted);
        assert_eq!(
            (sent, names(&sides.to.join("dst"))),
            (5, vec!["z".to_owned()])
        );

        // Another attempt must not take the omitted files for copied.
        fs::remove_file(sides.from.join("src/socket")).unwrap();
        for _ in 0..2 {
            let (_, notes) = sides
                .hop("src", "dst", &options("keep-going"), None)
                .unwrap()
                .finish()
                .unwrap();
            assert_eq!(noted(&notes, Action::Omit), ["dst/closed", "dst/secret"]);
        }
        set_mode(&sides.from.join("src/closed"), 0o755);
    });
}

#[test]
fn wildcards_are_expanded_as_by_a_shell_unless_the_name_exists() {
    let sides = with_files(&[
        "d/a.py",
        "d/b.py",
        "d/.hidden.py",
        "d/c.txt",
        "e/a.py",
        "e/[x].py",
        "e/x.py",
    ]);
    for (number, (source, expected)) in [
        ("d/*.py", &["a.py", "b.py"][..]),
        ("d/.*", &[".hidden.py"]),
        ("?/[bx].py", &["b.py", "x.py"]),
        ("e/[x].py", &["[x].py"]),
        ("*/", &["d", "e"]),
    ]
    .into_iter()
    .enumerate()
    {
        sides
            .copy_with(source, &format!("{number}/"), &options(""))
            .unwrap();
        assert_eq!(
            names(&sides.to.join(number.to_string())),
            expected,
            "{source}"
        );
    }
    assert!(matches!(
        sides.copy_with("d/*.rs", "x", &options("")),
        Err(Error::NoMatch(_))
    ));
    assert!(matches!(
        sides.copy_with("*/a.py", "x", &options("")),
        Err(Error::SameName(..))
    ));
    assert!(matches!(
        sides.copy_with("../*", "x", &options("")),
        Err(Error::Outside(_))
    ));
}

#[test]
fn a_folder_that_can_only_be_written_takes_files_and_links() {
    without_privileges(|| {
        let sides = with_files(&["src/f"]);
        symlink("f", sides.from.join("src/link")).unwrap();
        fs::create_dir(sides.to.join("drop")).unwrap();
        set_mode(&sides.to.join("drop"), 0o300);
        for source in ["src/f", "src/link", "src"] {
            sides.copy_with(source, "drop/", &options("")).unwrap();
        }
        set_mode(&sides.to.join("drop"), 0o700);
        assert_eq!(names(&sides.to.join("drop")), ["f", "link", "src"]);
    });
}

#[test]
fn a_copy_may_neither_go_into_its_source_nor_delete_it() {
    let sides = with_files(&["src/sub/f"]);
    symlink("src/sub", sides.from.join("alias")).unwrap();
    let before = snapshot(&sides.from.join("src"));
    for (source, target, words) in [
        ("src", "src/sub", ""),
        ("src", "alias/new/", ""),
        (".", "backup", ""),
        ("s*", "src/sub/", ""),
        ("src/sub/.", "src", "delete"),
    ] {
        let terms = Terms {
            options: options(words).into(),
            own_source: Some(source.into()),
            ..Terms::default()
        };
        let mut hop = sides.hop(source, ".", &options(words), None).unwrap();
        (hop.writer, _) =
            TreeWriter::open_with(&sides.sender, target.as_ref(), false, "own", terms).unwrap();
        let error = hop.finish().unwrap_err();
        assert!(
            matches!(error, Error::IntoItself(..) | Error::DeletesSource(..)),
            "{error}"
        );
        TreeWriter::discard(&sides.sender, "own").unwrap();
        assert!(
            snapshot(&sides.from.join("src")) == before,
            "{source} to {target}"
        );
    }
}

#[test]
fn a_sender_cannot_choose_the_name_of_what_was_requested() {
    let sides = with_files(&["d/asked", "d/other"]);
    for (requested, sent, is_taken) in [
        ("d/asked", "d/asked", true),
        ("d/*", "d/*", true),
        ("d/asked", "d/other", false),
        ("d/asked", "d/*", false),
        ("d", "d/.", false),
    ] {
        let terms = Terms {
            requested: Some(requested.into()),
            ..Terms::default()
        };
        let opened = TreeWriter::open_with(&sides.receiver, ".".as_ref(), false, "t", terms);
        let outcome = opened.unwrap().0.write(&sides.stream(sent));
        assert_eq!(outcome.is_ok(), is_taken, "{sent} for {requested}");
    }
}
