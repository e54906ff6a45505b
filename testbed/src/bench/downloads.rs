//! A series of small downloads beside four bulk rsyncs, directly and through `convoy forward`.

use std::{
    fs::{self, File},
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup, Target,
    rsync::{FAR, NEAR, Pair, RSYNC_PORT, run as run_command},
};
use crate::process::Process;

const HTTP_PORT: u16 = 80;
const DOWNLOAD: usize = 1_000_000;
const BULK_TRANSFERS: usize = 4;
/// Time for the bulk transfers to fill the link, and to outgrow the top queue.
const HEAD_START: Duration = Duration::from_millis(2500);

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("curl")?;
    setup.need_program("python3")?;
    let pair = Pair::start(setup, Rate::mbit(250.0)).await?;
    fs::write(pair.root(FAR).join("page"), vec![b'x'; DOWNLOAD])?;
    File::create(pair.root(FAR).join("bulk"))?.set_len(100_000_000_000)?;
    let _http = Process::spawn(pair.command(FAR, "python3")?.args([
        "-m",
        "http.server",
        &HTTP_PORT.to_string(),
    ]))?;
    let direct = [pair.far(HTTP_PORT), pair.far(RSYNC_PORT)];
    pair.await_success("curl", &["-f", "--noproxy", "*", &direct[0]])
        .await?;
    let ((_web, web), (_bulk, bulk)) = (forward(&pair, HTTP_PORT)?, forward(&pair, RSYNC_PORT)?);
    let forwarded = [web, bulk];

    let count = setup.size(10, 2);
    let mut ways = vec![
        ("Convoy", "cubic", &forwarded, Vec::new()),
        ("cubic", "cubic", &direct, Vec::new()),
    ];
    if pair.use_congestion("bbr").await.is_ok() {
        ways.push(("bbr", "bbr", &direct, Vec::new()));
    }
    for _ in 0..setup.repeats {
        for (_, congestion, [web, bulk], rounds) in &mut ways {
            pair.use_congestion(congestion).await?;
            rounds.push(round(&pair, web, bulk, count).await?);
        }
    }
    let (mut times, links): (Vec<Row>, Vec<Row>) = (ways.iter())
        .map(|(way, .., rounds)| {
            let column = |index: usize| rounds.iter().map(move |round| round[index]);
            let time = Row::new(format!("{count} downloads, {way}"), "s", column(0));
            (
                time,
                Row::new(format!("all traffic meanwhile, {way}"), "Mbit/s", column(1)),
            )
        })
        .unzip();
    if let Some(best) = times[1..]
        .iter()
        .min_by(|one, other| one.median.total_cmp(&other.median))
    {
        times[0] = times[0].clone().against(best).target(Target::AtMost(0.5));
    }
    Ok([times, links].concat())
}

/// Each connection is a coflow of its own, so Convoy is told nothing about which is urgent.
fn forward(pair: &Pair, port: u16) -> Result<(Process, String), Error> {
    let mut command = pair.cluster.command(NEAR);
    command.args([
        "forward",
        "--exit-with-stdin",
        "--from",
        "h0",
        "--listen",
        "127.0.0.1:0",
        "--to",
        "h1",
    ]);
    let mut process = Process::spawn(command.args(["--target", &format!("127.0.0.1:{port}")]))?;
    let address = process
        .first_line()?
        .strip_prefix("listening on ")
        .map(String::from);
    Ok((
        process,
        address.ok_or_else(|| Error::Failed("convoy forward did not start".into()))?,
    ))
}

/// The seconds that the downloads took, and the Mbit/s that reached the near host meanwhile.
async fn round(pair: &Pair, web: &str, bulk: &str, count: usize) -> Result<[f64; 2], Error> {
    let folder = tempfile::tempdir_in(pair.root(NEAR))?;
    let pull = |number: usize| {
        let mut rsync = pair.command(NEAR, "rsync")?;
        rsync
            .arg("--inplace")
            .arg(format!("rsync://{bulk}/root/bulk"))
            .arg(folder.path().join(number.to_string()));
        Ok(Group(Process::spawn(&mut rsync)?))
    };
    let mut pulls = (0..BULK_TRANSFERS)
        .map(pull)
        .collect::<Result<Vec<_>, Error>>()?;
    tokio::time::sleep(HEAD_START).await;

    let received = || {
        pair.cluster.network().map_or(Ok(0), |network| {
            network.counters(NEAR).map(|link| link.received)
        })
    };
    let (before, began) = (received()?, Instant::now());
    let url = format!("http://{web}/page?[1-{count}]");
    let flags = [
        "-fsS",
        "--noproxy",
        "*",
        "-o",
        "/dev/null",
        "-w",
        "%{size_download}\n",
        &url,
    ];
    let (seconds, sizes) = run_command(pair.command(NEAR, "curl")?, &flags).await?;
    let mbit = (received()? - before) as f64 * 8e-6 / began.elapsed().as_secs_f64();
    if sizes != format!("{DOWNLOAD}\n").repeat(count)
        || pulls.iter_mut().any(|pull| pull.0.has_ended())
    {
        return Err(Error::Failed(
            "a download was short, or a bulk transfer ended early".into(),
        ));
    }
    Ok([seconds, mbit])
}

/// rsync forks the process that receives, which must end with it.
struct Group(Process);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = rustix::process::Pid::from_raw(self.0.id().cast_signed()) {
            // This fails only if they have all gone.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}
