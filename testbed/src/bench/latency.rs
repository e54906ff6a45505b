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
    timing::{cct_ms, ms, quantile},
};
use crate::{LocalCluster, Net, Plan};

/// Longer than a sync interval, and no multiple of it, so that each coflow finds the cluster asleep.
const PAUSE: Duration = Duration::from_millis(13);
/// A message held back by Nagle's algorithm until a delayed ACK would take 40 ms.
const STALLED_MS: f64 = 30.0;

#[derive(Default)]
struct Run {
    round_trips: Vec<f64>,
    syncs: Vec<f64>,
    ccts: Vec<f64>,
    walls: Vec<f64>,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut runs = Vec::new();
    for _ in 0..setup.repeats {
        runs.push(measure(setup).await?);
    }
    let row = |what, pick: fn(&Run) -> f64| Row::new(what, "ms", runs.iter().map(pick));
    let round_trip = row("a bare TCP round trip", |run| {
        quantile(&run.round_trips, 0.5)
    });
    let sync = row("a bare disk sync", |run| quantile(&run.syncs, 0.5));
    let stalled = runs
        .iter()
        .map(|run| run.ccts.iter().filter(|&&cct| cct > STALLED_MS).count() as f64);
    Ok(vec![
        row("CCT, median", |run| quantile(&run.ccts, 0.5)).target(Target::AtMost(2.0)),
        row("CCT, p99", |run| quantile(&run.ccts, 0.99)),
        row("CCT of the first, which connects", |run| run.ccts[0]),
        Row::new(format!("CCTs over {STALLED_MS} ms"), "coflows", stalled)
            .target(Target::AtMost(0.0)),
        row("client's wait, median", |run| quantile(&run.walls, 0.5)).against(&sync),
        round_trip,
        sync,
    ])
}

async fn measure(setup: &Setup) -> Result<Run, Error> {
    let cluster = LocalCluster::start(Plan::new(
        &setup.program,
        Net::Loopback,
        2,
        Rate::mbit(1000.0),
    ))
    .await?;
    let (mut echo, file) = (echo()?, File::create(cluster.folder().join("baseline"))?);
    let mut run = Run::default();
    for count in 0..setup.size(200, 5) {
        sleep(PAUSE).await;
        let began = Instant::now();
        run.ccts
            .push(cct_ms(cluster.client(), [Flow::generated("h0", "h1", 1)]).await?);
        run.walls.push(ms(began.elapsed()));
        if count % 4 == 0 {
            sleep(PAUSE).await;
            run.round_trips.push(time(|| {
                echo.write_all(&[0])
                    .and_then(|()| echo.read_exact(&mut [0]))
            })?);
            run.syncs.push(time(|| {
                file.write_all_at(&[1; 4096], 0)
                    .and_then(|()| file.sync_data())
            })?);
        }
    }
    Ok(run)
}

fn time(work: impl FnOnce() -> io::Result<()>) -> io::Result<f64> {
    let began = Instant::now();
    work().map(|()| ms(began.elapsed()))
}

/// A connection to a thread that sends every byte back.
fn echo() -> io::Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (near, (mut far, _)) = (
        TcpStream::connect(listener.local_addr()?)?,
        listener.accept()?,
    );
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    thread::spawn(move || {
        while far
            .read_exact(&mut [0])
            .and_then(|()| far.write_all(&[0]))
            .is_ok()
        {}
    });
    Ok(near)
}
