//! `convoy cp` beside rsync, between the same hosts and with the copy on disk at the end.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup, Target,
    rsync::{FAR, NEAR, Pair, RSYNC_PORT, run as run_command},
    usage::Usage,
};

/// rsync may fill the link, of which Convoy hands out 92%.
const ALLOWANCE: f64 = 1.087;
const SMALL_FILE: u64 = 4096;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("diff")?;
    let pair = Pair::start(setup, Rate::mbit(1000.0)).await?;
    let (large, small_files) = (setup.size(500_000_000, 5_000_000), setup.size(10_000, 100));
    let source = pair.root(NEAR);
    random_file(&source.join("fifth"), large / 5)?;
    random_file(&source.join("large"), large)?;
    for number in 0..small_files {
        let folder = source.join(format!("small/{}", number / 100));
        fs::create_dir_all(&folder)?;
        random_file(&folder.join(number.to_string()), SMALL_FILE)?;
    }

    let mut rows = Vec::new();
    timed_copy(&pair, "fifth", true).await?;
    let before = peak_mb(&pair, large / 5)?;
    for (name, what) in [
        ("large", format!("{} MB", large / 1_000_000)),
        ("small", format!("{small_files} files")),
    ] {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..setup.repeats {
            theirs.push(timed_copy(&pair, name, false).await?);
            ours.push(timed_copy(&pair, name, true).await?);
        }
        let theirs = Row::new(format!("{what}, rsync and sync"), "s", theirs);
        let ours = Row::new(format!("{what}, convoy cp"), "s", ours).against(&theirs);
        rows.extend([theirs, ours.target(Target::AtMost(ALLOWANCE))]);
        if name == "large" {
            let after = peak_mb(&pair, large)?.against(&before);
            rows.extend([before.clone(), after]);
        }
    }
    Ok(rows)
}

fn random_file(path: &Path, size: u64) -> io::Result<u64> {
    io::copy(
        &mut File::open("/dev/urandom")?.take(size),
        &mut File::create(path)?,
    )
}

fn peak_mb(pair: &Pair, size: u64) -> Result<Row, Error> {
    let peak = Usage::of(&pair.cluster, NEAR)?.peak_mb + Usage::of(&pair.cluster, FAR)?.peak_mb;
    Ok(Row::new(
        format!("both daemons' peak memory after {} MB", size / 1_000_000),
        "MB",
        [peak],
    ))
}

/// The seconds until a new copy of `name` is on the far host's disk. The copy is then checked and removed.
async fn timed_copy(pair: &Pair, name: &str, with_convoy: bool) -> Result<f64, Error> {
    let sync = async || {
        Ok::<_, Error>(
            run_command(pair.command(FAR, "sync")?, &["-f", "."])
                .await?
                .0,
        )
    };
    sync().await?;
    let seconds = if with_convoy {
        run_command(
            pair.cluster.command(NEAR),
            &["cp", &format!("h0:{name}"), "h1:copy/"],
        )
        .await?
        .0
    } else {
        // One sync at the end costs less than rsync's own --fsync, which syncs each file.
        let target = format!("rsync://{}/root/copy/", pair.far(RSYNC_PORT));
        run_command(pair.command(NEAR, "rsync")?, &["-a", name, &target])
            .await?
            .0
            + sync().await?
    };
    let copy = pair.root(FAR).join("copy");
    run_command(
        pair.command(NEAR, "diff")?,
        &["-rq", name, &copy.join(name).to_string_lossy()],
    )
    .await?;
    fs::remove_dir_all(copy)?;
    Ok(seconds)
}
