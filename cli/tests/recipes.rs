//! The manual's recipes, run as they stand there. The tests check what each claims.

#![allow(clippy::unwrap_used)]

#[path = "recipes/page.rs"]
mod page;
#[path = "recipes/site.rs"]
mod site;
mod support;

use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::Value;

use self::site::{Site, WORKERS};
use crate::support::{eventually, noise};

fn sent(coflows: &[Value]) -> u64 {
    let bytes = coflows.iter().map(|coflow| coflow["sent_bytes"].as_u64());
    bytes.map(Option::unwrap).sum()
}

#[test]
#[ignore = "needs root, rsync, and Dask for CONVOY_PYTHON"]
fn the_recipe_for_programs_schedules_dask_and_rsync() {
    let mut site = Site::start();
    site.write("w1", "results/table", &noise(3_000_000));
    let printed = site.follow("recipes/programs.md");
    let rows = 8 * 24 * 3600;
    assert!(printed.contains(&format!("{rows}\n")), "{printed}");
    assert!(sent(&site.coflows("etl")) > 5_000_000);
    eventually("the push is counted", || {
        sent(&site.coflows("publish")) > 2_800_000
    });
    assert!(site.read("w2", "archive/table") == site.read("w1", "results/table"));
}

#[test]
#[ignore = "needs root, rsync, and the Python package for CONVOY_PYTHON"]
fn the_recipe_for_a_model_relays_it_to_every_host() {
    let mut site = Site::start();
    let model = noise(10_000_000);
    site.write("head", "model.bin", &model);
    site.write("head", "weights/layer", b"weights");
    site.follow("recipes/model.md");
    for host in WORKERS {
        assert!(site.read(host, "models/model.bin") == model);
        assert!(site.read(host, "models/next.bin") == model);
        assert_eq!(site.read(host, "models/weights/layer"), b"weights");
    }
    assert_eq!(site.coflows("model").len(), 1);
}

#[test]
#[ignore = "needs root and rsync"]
fn the_recipe_for_a_backup_runs_it_in_the_background() {
    let mut site = Site::start();
    let table = noise(20_000_000);
    site.write("w1", "data/table", &table);
    site.follow("recipes/backup.md");
    assert!(site.read("w2", "archive/table") == table);
    assert!(site.read("w2", "backups/data/table") == table);
    assert_eq!(site.coflows("backup")[0]["priority"], "background");
    assert_eq!(site.coflows("nightly")[0]["limit_mbit"], 50.0);
}

#[test]
#[ignore = "needs root and rsync"]
fn the_recipe_for_teams_shares_a_link_three_to_one() {
    let mut site = Site::start();
    let printed = site.follow("recipes/teams.md");
    let granted = |tenant: &str, rate: &str| {
        let mut rows = printed.lines().map(|line| line.split_whitespace());
        rows.any(|mut row| row.next() == Some(tenant) && row.any(|cell| cell == rate))
    };
    // Of the 92Mbit that are handed out.
    assert!(granted("research", "69Mbit"), "{printed}");
    assert!(granted("analytics", "23Mbit"), "{printed}");
    assert!(
        !site
            .read("head", "certs/tenants/research/key.pem")
            .is_empty()
    );
}

#[test]
#[ignore = "needs root, rsync, and the Python package for CONVOY_PYTHON"]
fn the_recipe_for_python_runs_each_example() {
    let mut site = Site::start();
    site.write("head", "model.bin", b"weights");
    let printed = site.follow("python.md");
    assert_eq!(site.read("w4", "models/model.bin"), b"weights");
    assert_eq!(site.coflows("bulk")[0]["status"], "cancelled");
    assert!(printed.contains("\n1000000\n"), "{printed}");
}

#[test]
#[ignore = "needs CONVOY_REFERENCE_DATA, and an optimised build in CONVOY_BINARY"]
fn the_recipe_for_the_paper_gives_its_table() {
    const TRACE: &str = "FB2010-1Hr-150-0.txt";
    let data = env::var("CONVOY_REFERENCE_DATA").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let original = Path::new(&data).join("traces").join(TRACE);
    symlink(original, folder.path().join(TRACE)).unwrap();
    for block in page::blocks("recipes/paper.md") {
        let mut command = Command::new("env");
        command.args(block.command()).current_dir(&folder);
        assert!(
            command
                .env("PATH", page::path())
                .status()
                .unwrap()
                .success()
        );
    }

    assert!(fs::exists(folder.path().join("paper.html")).unwrap());
    let mut report = support::convoy();
    let report = report
        .args(["report", "--json"])
        .arg(folder.path().join("paper"));
    let report: Value = serde_json::from_slice(&report.output().unwrap().stdout).unwrap();
    let policies = report["runs"][0]["policies"].as_array().unwrap();
    assert_eq!(policies.len(), 12);
    for summary in policies {
        let policy = summary["policy"].as_str().unwrap();
        let seconds = summary["mean_ms"].as_f64().unwrap() / 1e3;
        let row = format!("| `{policy}` | {seconds:.2} |");
        assert!(page::text("recipes/paper.md").contains(&row), "{row}");
    }
}
