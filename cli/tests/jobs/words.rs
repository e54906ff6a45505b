//! `wordcount` on a real text.

use std::{path::Path, process::Command};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rustix::process::Signal;

use super::*;

/// Words of very different frequencies, some of them not UTF-8, between every kind of space.
fn text(bytes: usize) -> Vec<u8> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut text = Vec::new();
    while text.len() < bytes {
        let rarity = rng.random_range(1..19);
        let number: u32 = rng.random_range(0..1 << rarity);
        text.extend([&b"w"[..], "é".as_bytes(), b"\xff\x00", b"-"][number as usize % 4]);
        text.extend(format!("{number:x}").bytes());
        text.extend([&b" "[..], b" ", b"\n", b"\r\n", b"\t", b" \x0b\x0c"][rng.random_range(0..6)]);
    }
    text.extend(b"last");
    text
}

#[track_caller]
fn assert_counts_as_uniq(input: &Path, output: &Path) {
    let script = r#"tr -s '[:space:]' '\n' <"$1" | grep -a . | sort | uniq -c | cmp - "$2""#;
    let mut compare = Command::new("sh");
    compare
        .args(["-c", script, "sh"])
        .args([input, output])
        .env("LC_ALL", "C");
    assert!(compare.status().unwrap().success());
    assert!(!output.with_added_extension("partial").exists());
}

fn blocks_read(job: &Value) -> u64 {
    let tasks = list(&job["workers"])
        .iter()
        .flat_map(|worker| list(&worker["tasks"]));
    let readers = tasks.filter(|task| task["name"].as_str().unwrap().starts_with("read"));
    readers.map(|task| task["tuples"].as_u64().unwrap()).sum()
}

/// Counts a text on three hosts, and has `disturb` strike host `c` a quarter of the way through.
/// Gives the job and how many times the text was read.
fn count_through(bytes: usize, link: &str, output_host: &str, disturb: Signal) -> (Value, f64) {
    let flags = ["--link", link, "--cores", "1", "--drain", "60s"];
    let mut cluster = Cluster::new(&["--host-timeout", "2s"]);
    let text = text(bytes);
    for host in ["a", "b", "c"] {
        cluster.add(host, &flags);
        fs::write(cluster.root(host).join("text"), &text).unwrap();
    }
    let run = "job run wordcount --input text --strategy round-robin --review 0 --output";
    let output = format!("{output_host}totals");
    let arguments: Vec<&str> = run.split(' ').chain([&*output]).collect();
    let id = cluster.json(&arguments)["id"].to_string();
    let blocks = text.len().div_ceil(8 << 10) as u64;
    let running = await_job(&cluster, &id, "it is under way", |job| {
        blocks_read(job) > blocks / 4
    });
    let reports = |worker: &&Value| worker["tasks"].to_string().contains("report:0");
    let reporter = list(&running["workers"]).iter().find(reports).unwrap();
    let victim = if output_host.is_empty() {
        reporter["host"].as_str().unwrap()
    } else {
        "c"
    };
    cluster.daemons[victim].signal(disturb);

    let job = cluster.json(&["job", "wait", &id]);
    let (host, path) = job["output"].as_str().unwrap().split_once(':').unwrap();
    assert_counts_as_uniq(
        &cluster.root("a").join("text"),
        &cluster.root(host).join(path),
    );
    let passes = blocks_read(&job) as f64 / blocks as f64;
    (job, passes)
}

#[track_caller]
fn assert_reads_once_across_a_move(bytes: usize, link: &str) {
    let (job, passes) = count_through(bytes, link, "a:", Signal::TERM);
    let events = job["events"].to_string();
    assert!(events.contains("host c is shutting down"), "{job}");
    assert_eq!(passes, 1.0, "{job}");
}

#[test]
fn a_move_in_the_middle_changes_no_total_and_reads_nothing_twice() {
    assert_reads_once_across_a_move(6_000_000, "8Mbit");
}

#[test]
#[ignore = "takes a minute"]
fn so_it_is_on_a_hundred_megabytes() {
    assert_reads_once_across_a_move(100_000_000, "100Mbit");
}

#[test]
fn losing_a_host_or_the_totals_so_far_has_it_count_again() {
    for (output_host, signal) in [("a:", Signal::KILL), ("", Signal::TERM)] {
        let (job, passes) = count_through(4_000_000, "8Mbit", output_host, signal);
        assert!(passes > 1.2, "{job}");
    }
}

#[test]
fn a_tenant_reaches_only_its_own_folder() {
    let mut cluster = Cluster::secure(&[], &["a"]);
    cluster.add("a", &[]);
    let root = cluster.root("a");
    let own = root.join("tenants/red");
    fs::create_dir_all(&own).unwrap();
    fs::write(root.join("text"), "secret").unwrap();
    fs::write(own.join("text"), "to be or not to be").unwrap();
    let authority = cluster.tls.clone().unwrap();
    cluster.run(&[
        "certs",
        "--tenant",
        "red",
        "--out",
        authority.to_str().unwrap(),
    ]);
    cluster.json(&["tenant", "set", "red"]);
    cluster.tls = Some(authority.join("tenants/red"));
    let run = |input: &str| cluster.run(&["job", "run", "wordcount", "--wait", "--input", input]);
    assert!(run("text").status.success());
    assert_counts_as_uniq(&own.join("text"), &own.join("text.counts"));
    let (code, said) = complaint(&run("../../text"));
    assert!(
        code == 1 && said.contains("outside the daemon's root"),
        "{said}"
    );
}

#[test]
fn an_empty_text_has_no_words_and_a_faulty_input_is_named() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let root = cluster.root("b");
    fs::write(root.join("empty"), "").unwrap();
    cluster.json(&["job", "run", "wordcount", "--wait", "--input", "b:empty"]);
    assert_eq!(fs::read(root.join("empty.counts")).unwrap(), b"");
    for (words, code, cause) in [
        ("wordcount --input b:missing", 1, "No such file"),
        (
            "wordcount --input b:empty --output no/folder",
            1,
            "No such file",
        ),
        ("wordcount --input z:empty", 1, r#"must run on host "z""#),
        (
            "wordcount --input empty --output empty",
            2,
            "would replace the input",
        ),
        ("wordcount --output totals", 2, "no input"),
        (
            "linear --input empty",
            2,
            "only a word count takes an input",
        ),
    ] {
        cluster.assert_refused(&format!("job run --wait {words}"), code, cause);
    }
}

#[test]
fn the_input_is_never_written_over_however_it_is_spelt() {
    let cluster = Cluster::of(&["a"], &[]);
    let root = cluster.root("a");
    fs::create_dir(root.join("folder")).unwrap();
    fs::write(root.join("text.partial"), "one two").unwrap();
    std::os::unix::fs::symlink("text.partial", root.join("link")).unwrap();
    for (input, output) in [
        ("text.partial", "./text.partial"),
        ("text.partial", "folder/../text.partial"),
        ("text.partial", "text"),
        ("link", "text.partial"),
        ("link", "text"),
    ] {
        let words = format!("job run --wait wordcount --input {input} --output {output}");
        cluster.assert_refused(&words, 1, "would replace the input");
        assert_eq!(fs::read(root.join("text.partial")).unwrap(), b"one two");
    }
}
