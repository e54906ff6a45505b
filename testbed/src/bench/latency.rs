//! The fixed cost of a coflow: one byte on an idle cluster.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};

use convoy_client::Flow;
use convoy_scheduler::Rate;
use tokio::time::sleep;

use super::{
    Error, Row, Setup, Target,
    timing::{cct_ms, median, ms, quantile},
};
use crate::{LocalCluster, Net, Plan};

/// Longer than a sync interval, and no multiple of it, so that each coflow finds the cluster
/// asleep.
const PAUSE: Duration = Duration::from_millis(13);
/// A message held back by Nagle's algorithm until a delayed ACK would take 40 ms.
const STALLED_MS: f64 = 30.0;
/// The baselines are sampled after one coflow in this many.
const BASELINE_EVERY: usize = 4;

/// The times seen on one cluster, in ms.
#[derive(Default)]
struct Run {
    ccts: Vec<f64>,
    /// From before each submission until the client had the result.
    client_waits: Vec<f64>,
    round_trips: Vec<f64>,
    disk_syncs: Vec<f64>,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut runs = Vec::new();
    for _ in 0..setup.repeats {
        runs.push(measure(setup).await?);
    }
    let row = |what, pick: fn(&Run) -> f64| Row::of(what, "ms", &runs, pick);
    let disk_sync = row("a bare disk sync", |run| median(&run.disk_syncs));
    let stalled = |run: &Run| run.ccts.iter().filter(|&&cct| cct > STALLED_MS).count() as f64;
    Ok(vec![
        row("CCT, median", |run| median(&run.ccts)).target(Target::AtMost(2.0)),
        row("CCT, p99", |run| quantile(&run.ccts, 0.99)),
        row("CCT of the first, which connects", |run| run.ccts[0]),
        Row::of(
            format!("CCTs over {STALLED_MS} ms"),
            "coflows",
            &runs,
            stalled,
        )
        .target(Target::AtMost(0.0)),
        row("client's wait, median", |run| median(&run.client_waits)).against(&disk_sync),
        row("a bare TCP round trip", |run| median(&run.round_trips)),
        disk_sync,
    ])
}

async fn measure(setup: &Setup) -> Result<Run, Error> {
    let plan = Plan::new(&setup.program, Net::Loopback, 2, Rate::mbit(1000.0));
    let cluster = LocalCluster::start(plan).await?;
    let mut echo = connect_to_echo()?;
    let file = File::create(cluster.folder().join("baseline"))?;
    let mut run = Run::default();
    for count in 0..setup.size(200, 5) {
        sleep(PAUSE).await;
        let began = Instant::now();
        let cct = cct_ms(cluster.client(), [Flow::generated("h0", "h1", 1)]).await?;
        run.client_waits.push(ms(began.elapsed()));
        run.ccts.push(cct);
        if count % BASELINE_EVERY == 0 {
            sleep(PAUSE).await;
            run.round_trips.push(round_trip_ms(&mut echo)?);
            run.disk_syncs.push(disk_sync_ms(&file)?);
        }
    }
    Ok(run)
}

fn round_trip_ms(echo: &mut TcpStream) -> io::Result<f64> {
    let began = Instant::now();
    echo.write_all(&[0])?;
    echo.read_exact(&mut [0])?;
    Ok(ms(began.elapsed()))
}

/// The time to make one page durable.
fn disk_sync_ms(file: &File) -> io::Result<f64> {
    let began = Instant::now();
    file.write_all_at(&[1; 4096], 0)?;
    file.sync_data()?;
    Ok(ms(began.elapsed()))
}

/// A connection to a thread that answers every byte, until the connection closes.
fn connect_to_echo() -> io::Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (mut far, _) = listener.accept()?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            far.read_exact(&mut [0])?;
            far.write_all(&[0])?;
        }
    });
    Ok(near)
}
