//! `convoy cp` beside rsync, between the same hosts and with the copy on disk at the end.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup, Target,
    command::run_command,
    rsync::{FAR, NEAR, Pair, RSYNC_PORT},
    usage::Usage,
};

/// How much longer Convoy may take: rsync may fill the link, of which Convoy hands out 92%.
const ALLOWANCE: f64 = 1.087;
const SMALL_FILE_BYTES: u64 = 4096;
const FILES_IN_A_FOLDER: u64 = 100;

#[derive(Clone, Copy)]
enum Tool {
    Convoy,
    Rsync,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("diff")?;
    let pair = Pair::start(setup, Rate::mbit(1000.0)).await?;
    let large_bytes = setup.size(500_000_000, 5_000_000);
    let small_files = setup.size(100_000, 100);
    let source = pair.root(NEAR);
    random_file(&source.join("fifth"), large_bytes / 5)?;
    random_file(&source.join("large"), large_bytes)?;
    small_tree(&source.join("small"), small_files, SMALL_FILE_BYTES)?;

    // Memory is read after two sizes of file, to show whether it grows with the size.
    timed_copy(&pair, "fifth", Tool::Convoy).await?;
    let memory_before = peak_memory(&pair, large_bytes / 5)?;
    let large = format!("{} MB", large_bytes / 1_000_000);
    let mut rows = Vec::from(compare(setup, &pair, "large", &large, ALLOWANCE).await?);
    let memory_after = peak_memory(&pair, large_bytes)?.against(&memory_before);
    rows.extend([memory_before, memory_after]);
    let small = format!("{small_files} files");
    rows.extend(compare(setup, &pair, "small", &small, 1.0).await?);
    Ok(rows)
}

pub(super) async fn incremental(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("diff")?;
    let pair = Pair::start(setup, Rate::mbit(1000.0)).await?;
    let source = pair.root(NEAR).join("small");
    small_tree(&source, setup.size(10_000, 100), SMALL_FILE_BYTES)?;
    let target = format!("rsync://{}/root/rsync/", pair.far_address(RSYNC_PORT)?);
    let [mut rsync, mut convoy] = [Vec::new(), Vec::new()];
    // The first round makes the copies.
    for round in 0..=setup.repeats {
        random_file(&source.join("0/1"), SMALL_FILE_BYTES + round as u64)?;
        sync_far_disk(&pair).await?;
        rsync.push(
            pair.run(NEAR, "rsync", &["-a", "small", &target])
                .await?
                .seconds,
        );
        sync_far_disk(&pair).await?;
        let arguments = ["cp", "--incremental", "h0:small", "h1:convoy/"];
        convoy.push(
            run_command(pair.cluster.command(NEAR), &arguments)
                .await?
                .seconds,
        );
    }
    pair.run(FAR, "diff", &["-rq", "rsync", "convoy"]).await?;
    let in_ms = |what, times: &[f64]| Row::of(what, "ms", &times[1..], |seconds| seconds * 1e3);
    let rsync = in_ms("rsync", &rsync);
    let convoy = in_ms("convoy cp --incremental", &convoy).against(&rsync);
    Ok(vec![rsync, convoy.target(Target::AtMost(1.2))])
}

pub(super) fn small_tree(top: &Path, files: u64, file_bytes: u64) -> io::Result<()> {
    for number in 0..files {
        let folder = top.join((number / FILES_IN_A_FOLDER).to_string());
        fs::create_dir_all(&folder)?;
        random_file(&folder.join(number.to_string()), file_bytes)?;
    }
    Ok(())
}

pub(super) fn random_file(path: &Path, size: u64) -> io::Result<u64> {
    let mut random = File::open("/dev/urandom")?.take(size);
    io::copy(&mut random, &mut File::create(path)?)
}

fn peak_memory(pair: &Pair, copied_bytes: u64) -> Result<Row, Error> {
    let peak = Usage::of(&pair.cluster, NEAR)?.peak_mb + Usage::of(&pair.cluster, FAR)?.peak_mb;
    let megabytes = copied_bytes / 1_000_000;
    let what = format!("both daemons' peak memory after {megabytes} MB");
    Ok(Row::new(what, "MB", [peak]))
}

/// Copies `name` with each tool in turn. The rows call it `what`.
async fn compare(
    setup: &Setup,
    pair: &Pair,
    name: &str,
    what: &str,
    most: f64,
) -> Result<[Row; 2], Error> {
    let mut rsync = Vec::new();
    let mut convoy = Vec::new();
    for _ in 0..setup.repeats {
        rsync.push(timed_copy(pair, name, Tool::Rsync).await?);
        convoy.push(timed_copy(pair, name, Tool::Convoy).await?);
    }
    let rsync = Row::new(format!("{what}, rsync and sync"), "s", rsync);
    let convoy = Row::new(format!("{what}, convoy cp"), "s", convoy)
        .against(&rsync)
        .target(Target::AtMost(most));
    Ok([rsync, convoy])
}

/// The seconds until a new copy of `name` is on the far host's disk. The copy is then checked and
/// removed.
async fn timed_copy(pair: &Pair, name: &str, tool: Tool) -> Result<f64, Error> {
    sync_far_disk(pair).await?;
    let seconds = match tool {
        Tool::Convoy => {
            let arguments = ["cp", &format!("h0:{name}"), "h1:copy/"];
            let copy = run_command(pair.cluster.command(NEAR), &arguments).await?;
            copy.seconds
        }
        Tool::Rsync => {
            let target = format!("rsync://{}/root/copy/", pair.far_address(RSYNC_PORT)?);
            let copy = pair.run(NEAR, "rsync", &["-a", name, &target]).await?;
            // One sync at the end costs less than rsync's own --fsync, which syncs each file.
            copy.seconds + sync_far_disk(pair).await?
        }
    };
    let folder = pair.root(FAR).join("copy");
    let copy = folder.join(name);
    pair.run(NEAR, "diff", &["-rq", name, &copy.to_string_lossy()])
        .await?;
    fs::remove_dir_all(folder)?;
    Ok(seconds)
}

/// Returns the seconds that it took.
async fn sync_far_disk(pair: &Pair) -> Result<f64, Error> {
    Ok(pair.run(FAR, "sync", &["-f", "."]).await?.seconds)
}
