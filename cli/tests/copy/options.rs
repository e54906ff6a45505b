//! What the options of `convoy cp` say to their user, and paths on the user's own machine.

use std::{
    fs::{self, File},
    os::unix::{fs::symlink, net::UnixListener},
    path::Path,
    process::Output,
};

use crate::{
    paths, pattern, put,
    support::{Cluster, Process, complaint, eventually},
    survey,
};

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn cp_in(cluster: &Cluster, folder: &Path, arguments: &[&str]) -> Output {
    let mut command = cluster.command(&["cp"]);
    command
        .args(arguments)
        .current_dir(folder)
        .output()
        .unwrap()
}

#[test]
fn a_dry_run_lists_what_a_real_one_then_does() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    put(&cluster.root("a"), "d/new\nline", "12345");
    put(&cluster.root("a"), "d/x.tmp", "");
    put(&cluster.root("b"), "d/old", "");
    let arguments = [
        "cp",
        "--incremental",
        "--delete",
        "--exclude",
        "*.tmp",
        "a:d",
        "b:",
    ];

    let planned = said(&cluster.run(&[&arguments[..], &["--dry-run"]].concat()));
    let expected =
        "would copy b:d/new\u{fffd}line\nwould delete b:d/old\ndry run: 1 to copy, with 5";
    assert!(planned.starts_with(expected), "{planned}");
    assert!(cluster.root("b").join("d/old").exists());

    let done = cluster.json(&arguments);
    assert_eq!(done["sent_bytes"], 5);
    assert_eq!(done["notes"][0]["path"], "d/old");
    assert_eq!(paths(&cluster.root("b").join("d")).len(), 1);
    assert_eq!(cluster.json(&arguments)["sent_bytes"], 0);
}

#[test]
fn what_is_left_out_or_left_dangling_is_told() {
    let cluster = Cluster::of(&["a", "b", "c"], &[]);
    let root = cluster.root("a");
    put(&root, "blob", "content");
    put(&root, "d/z", "z");
    symlink("../blob", root.join("d/link")).unwrap();
    let (code, warned) = complaint(&cluster.run(&["cp", "a:d", "b,c:links"]));
    assert!(
        code == 0 && warned.contains("1 link points outside"),
        "{warned}"
    );

    let _socket = UnixListener::bind(root.join("d/socket")).unwrap();
    let (code, warned) =
        complaint(&cluster.run(&["cp", "-L", "--keep-going", "a:d", "a:missing", "b:out/"]));
    assert!(
        code == 1 && warned.contains("not copied to b:out/d/socket"),
        "{warned}"
    );
    assert_eq!(
        fs::read(cluster.root("b").join("out/d/link")).unwrap(),
        b"content"
    );
    assert!(cluster.root("b").join("out/d/z").exists());
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    put(&cluster.root("a"), "d/f", "");
    for (arguments, expected_code, cause) in [
        (&["--exclude", "[", "a:d", "b:"][..], 2, "not a pattern"),
        (
            &["--delete", "a:d*", "b:x", "b:out/"],
            2,
            "could both write",
        ),
        (&["x", "y"], 2, "both on this machine"),
        (&["x", "a:/etc"], 2, "must be relative"),
        (&["--detach", "x", "a:"], 2, "--detach"),
        (&["a,b:f", "."], 2, "could both write"),
        (&["missing", "a:"], 2, "No such file"),
        (&["a:d", "a:d/inside"], 1, "into itself"),
        (&["a:*.py", "b:"], 1, "nothing matches"),
    ] {
        let (code, said) = complaint(&cp_in(&cluster, cluster.folder.path(), arguments));
        assert!(
            code == expected_code && said.contains(cause),
            "{arguments:?}: {said}"
        );
    }
}

#[test]
fn local_files_are_pushed_and_fetched_with_a_local_daemon_or_without() {
    for hosts in [&["w1"][..], &["w1", "w2", "w3"]] {
        let mut cluster = Cluster::secure(&[], hosts);
        for host in hosts {
            cluster.add(host, &[]);
        }
        let here = cluster.folder.path().join("here");
        put(&here, "project/large", pattern(3_000_000));
        put(&here, "project/src/a:b", "small");
        let all = hosts.join(",");
        let cp = |arguments: &[&str]| {
            let output = cp_in(&cluster, &here, arguments);
            assert!(
                output.status.success(),
                "{arguments:?}: {:?}",
                complaint(&output)
            );
            said(&output)
        };

        cp(&["project", &format!("{all}:")]);
        fs::remove_file(here.join("project/large")).unwrap();
        put(&here, "project/other", pattern(2_000_000));
        let told = cp(&["--incremental", "--delete", "./project", &format!("{all}:")]);
        assert!(told.contains("deleted w1:project/large"), "{told}");

        for _ in 0..2 {
            cp(&["--incremental", &format!("{all}:project"), "back/{host}/"]);
        }
        for host in hosts {
            let copies = [cluster.root(host), here.join("back").join(host)];
            for copy in copies {
                assert!(
                    survey(&copy.join("project")) == survey(&here.join("project")),
                    "{copy:?}"
                );
            }
        }
        assert!(
            paths(&here)
                .iter()
                .all(|path| !path.to_string_lossy().contains("staging"))
        );
    }
}

#[test]
fn a_push_whose_command_dies_fails() {
    let cluster = Cluster::of(&["a"], &[]);
    let endless = File::create(cluster.folder.path().join("endless")).unwrap();
    endless.set_len(1 << 40).unwrap();
    // The command hashes the whole file before it sends any of it.
    let mut command = cluster.command(&["cp", "--checksum", "endless", "a:"]);
    let push = Process::spawn(command.current_dir(cluster.folder.path()));
    eventually("the copy has begun", || {
        cluster.run(&["show", "1"]).status.success()
    });
    drop(push);
    let (code, said) = complaint(&cluster.run(&["wait", "1"]));
    assert!(
        code == 1 && said.contains("the command that has the files"),
        "{said}"
    );
}
