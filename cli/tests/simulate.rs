//! `sim`, `sweep`, `report` and `trace`, as users run them.
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn with_trace() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(
            folder.0.path().join("t.txt"),
            "4 2\nbig 0 1 0 1 1:50\nsmall 100 1 0 1 1:1\n",
        )
        .unwrap();
        folder
    }

    fn convoy(&self, line: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_convoy"))
            .args(line.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    fn stdout(&self, line: &str) -> String {
        let output = self.convoy(line);
        assert!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{line} --json"))).unwrap()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn sim_writes_a_row_per_policy_and_coflow_for_report_to_read() {
    let folder = Folder::with_trace();
    folder.stdout("sim t.txt --policy ostb,fifo,ostb --sync 0 --stretch 2 --out run");
    assert_eq!(
        folder.file("run/cct.csv"),
        "policy,coflow,arrival_ms,cct_ms,bytes,flows,status,repeat,bin,drf_cct_ms\n\
         ostb,big,0.0,408.0,50000000,1,completed,1,LN,408.0\n\
         ostb,small,200.0,8.0,1000000,1,completed,1,SN,16.0\n\
         fifo,big,0.0,400.0,50000000,1,completed,1,LN,408.0\n\
         fifo,small,200.0,208.0,1000000,1,completed,1,SN,16.0\n"
    );
    let report = folder.json("report run --html run.html");
    assert_eq!(report["runs"][0]["policies"][1]["normalized"]["max"], 13.0);
    assert_eq!(report["runs"][0]["run"]["stretch"], 2.0);
    assert!(folder.file("run.html").contains("<svg"));
    assert!(folder.stdout("report run").contains("304.0 ms"));
}

#[test]
fn sweep_runs_every_combination() {
    let folder = Folder::with_trace();
    let sweep =
        folder.json("sweep t.txt --alpha 0.1,auto --sync 0,1s --load 1.02,0.01 --out sweep");
    let means: Vec<_> = sweep["points"]
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point["mean_ms"].clone())
        .collect();
    assert_eq!(
        means,
        [208.0, 208.0, 354.0, 354.0, 204.0, 204.0, 204.0, 204.0]
    );
    assert_eq!(folder.file("sweep/sweep.csv").lines().count(), 9);
    assert_eq!(folder.file("sweep/sweep.html").matches("<svg").count(), 6);
}

#[test]
fn each_row_of_a_sweep_is_what_sim_gives_with_its_settings() {
    let folder = Folder::with_trace();
    folder.stdout("trace generate --hosts 6 --coflows 12 --load 0.9 --out g.txt");
    let mean = |flags: &str| {
        let results = folder.json(&format!("sim g.txt {flags}"));
        results["policies"][0]["mean_ms"].clone()
    };
    for (fixed, flag, values) in [
        ("--policy aalo", "first-threshold", "1000,9000000000"),
        ("--policy aalo", "queues", "1,10"),
        ("--first-threshold 1kB", "threshold-factor", "1.1,10"),
        ("--beta 0", "fair-queue", "fair,nc-drf"),
        ("--oversubscription 4", "racks", "1,3"),
        ("--racks 2", "oversubscription", "1,8"),
        ("--policy sebf", "sized", "0,1"),
        ("--policy sebf --sized 0.5", "seed", "1,2"),
        ("--policy fifo", "stretch", "1,5"),
        ("--policy fifo", "link", "1Gbit,3Gbit"),
        ("--policy fifo", "deadlines", "1-1.1,50-60"),
    ] {
        let sweep = folder.json(&format!("sweep g.txt {fixed} --{flag} {values}"));
        let points = sweep["points"].as_array().unwrap().iter();
        let swept = Vec::from_iter(points.map(|point| point["mean_ms"].clone()));
        let each = values.split(',');
        let expected = Vec::from_iter(each.map(|one| mean(&format!("{fixed} --{flag} {one}"))));
        assert_eq!(swept, expected, "{flag}");
        assert_ne!(swept[0], swept[1], "{flag}");
    }
}

#[test]
fn a_sweep_simulates_equal_combinations_once_and_keeps_every_row() {
    let folder = Folder::with_trace();
    let sweep = folder.json(
        "sweep t.txt --policy ostb,aalo,fifo --alpha 0.1,0.5 --first-threshold 1MB,1GB \
         --cap default=1Gbit,100Mbit,1Gbit --out sweep",
    );
    assert_eq!(sweep["simulations"], 2 * (4 + 2 + 1));
    assert_eq!(sweep["points"][35]["first_threshold"], 1_000_000_000);
    let csv = folder.file("sweep/sweep.csv");
    let rows = Vec::from_iter(csv.lines());
    assert_eq!(rows.len(), 1 + 36);
    assert!(rows[0].starts_with("alpha,beta,sync_ms,load,policy,mean_ms,"));
    assert!(rows[0].ends_with(",late,cap_mbit:default,first_threshold"));
    assert!(rows[13].ends_with(",100,1000000"), "{csv}");
    assert_eq!(folder.file("sweep/sweep.html").matches("<svg").count(), 6);
}

#[test]
fn fit_says_how_it_scaled_and_which_threshold_matches() {
    let folder = Folder::with_trace();
    let fit = "trace fit t.txt --hosts 4 --load 0.51 --duration 1s --link";
    for (link, factor, threshold) in [("1Gbit", "5", "50MB"), ("3Mbit", "0.015", "150kB")] {
        let output = folder.convoy(&format!("{fit} {link}"));
        let said = String::from_utf8(output.stderr).unwrap();
        let expected = format!("by {factor}. For ostb and aalo, --first-threshold {threshold} ");
        assert!(said.contains(&expected), "{said}");
        assert!(output.stdout.starts_with(b"4 2\n"));
    }
}

#[test]
fn a_generated_trace_can_be_converted_fitted_and_described() {
    let folder = Folder::with_trace();
    folder.stdout("trace generate --hosts 8 --coflows 40 --seed 3 --out g.txt");
    assert_eq!(
        folder.stdout("trace generate --hosts 8 --coflows 40 --seed 3"),
        folder.file("g.txt")
    );
    folder.stdout("trace convert g.txt --out g.csv");
    let [text, csv] = ["g.txt", "g.csv"].map(|name| folder.json(&format!("trace info {name}")));
    assert_eq!(
        (&csv["format"], &csv["hash"]),
        (&"csv".into(), &text["hash"])
    );
    folder.stdout("trace fit g.csv --hosts 4 --load 0.8 --duration 10s --link 100Mbit --out f.txt");
    let info = folder.stdout("trace info f.txt --link 100Mbit");
    assert!(
        ["4 hosts, 40 coflows", "over 10.0 s", "0.80 at 100Mbit"]
            .iter()
            .all(|part| info.contains(part)),
        "{info}"
    );
}

#[test]
fn bad_input_exits_2_and_names_the_cause() {
    let folder = Folder::with_trace();
    fs::write(folder.0.path().join("short.txt"), "4 1\n1 0 1 0 2 1:50\n").unwrap();
    for (line, cause) in [
        ("sim missing.txt", "missing.txt"),
        ("sim short.txt", "short.txt line 2"),
        ("sim t.txt --policy tcp", "cannot be simulated"),
        ("sim t.txt --policy best", "choose from ostb"),
        ("sim t.txt --link 100M", "100MB/s"),
        ("sim t.txt --alpha 2", "from 0 to 1"),
        ("sim t.txt --beta NaN", "beta"),
        ("sim t.txt --stretch 1e300", "past the limit"),
        ("sim t.txt --out t.txt/run", "cannot make"),
        ("sweep t.txt", "nothing to sweep"),
        ("sweep t.txt --load 0", "above 0"),
        ("report nowhere", "run.json"),
        ("trace generate --hosts 10001", "10,000"),
        ("trace fit t.txt --hosts 1", "at least 2"),
    ] {
        let output = folder.convoy(line);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(cause),
            "{line}: {stderr}"
        );
    }
}

#[test]
fn racks_slow_only_what_crosses_them_and_are_recorded() {
    let folder = Folder::with_trace();
    for (racks, mean_ms) in [("2", 354.0), ("4", 1566.0)] {
        let line = format!("sim t.txt --policy fifo --racks {racks} --oversubscription 4");
        let report = folder.json(&line);
        assert_eq!(report["run"]["details"]["racks"], racks);
        assert_eq!(report["policies"][0]["mean_ms"], mean_ms);
    }
    for (flags, cause) in [
        (
            "--racks 5 --oversubscription 4",
            "4 hosts cannot fill 5 racks",
        ),
        ("--racks 0 --oversubscription 4", "use from 1 to 4"),
        ("--racks 2 --oversubscription nan", "it must be from"),
        ("--racks 2", "--oversubscription"),
    ] {
        let output = folder.convoy(&format!("sim t.txt {flags}"));
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && text.contains(cause),
            "{text}"
        );
    }
}
