//! An HTTP service that Convoy does not know of, whose replies share both ports with an rsync.

use std::{
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;
use tokio::{task::spawn_blocking, time::sleep};

use super::{Measured, Scheme, sockets::rule};
use crate::bench::{
    Error, Row, Setup, Target,
    network::network_of,
    rsync::{FAR, HTTP_PORT, NEAR, Pair, RSYNC_PORT},
    timing::{ms, quantile},
};

const LINK: Rate = Rate::mbit(100.0);
const PAGE_BYTES: usize = 10_000;
/// Between one reply and the next request.
const PAUSE: Duration = Duration::from_millis(20);
const HEAD_START: Duration = Duration::from_millis(1500);
const PATIENCE: Duration = Duration::from_secs(10);

/// The 95th percentile of the requests' times in milliseconds, and the link's load in Mbit/s.
struct Sample {
    idle: f64,
    beside_rsync: f64,
    load: f64,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("curl")?;
    setup.need_program("python3")?;
    let measured = Measured::by(async |scheme| measure(setup, scheme).await).await?;
    let added = |sample: &Sample| sample.beside_rsync - sample.idle;
    let added = measured.rows("added to p95 by rsync", "ms", added);
    let mut rows = added.judged(|row| row.target(Target::AtMost(5.0)));
    let idle = measured.rows("p95 when idle", "ms", |sample| sample.idle);
    let load = measured.rows("all traffic beside rsync", "Mbit/s", |sample| sample.load);
    for others in [idle, load] {
        rows.extend(others.judged(|row| row));
    }
    Ok(rows)
}

async fn measure(setup: &Setup, scheme: Scheme) -> Result<Vec<Sample>, Error> {
    let plan = scheme.plan(setup, 2, LINK, &[rule(RSYNC_PORT)]);
    let pair = Pair::start_as(setup, plan).await?;
    pair.use_congestion(scheme.congestion)?;
    fs::write(pair.root(FAR).join("page"), vec![b'x'; PAGE_BYTES])?;
    let _server = pair.start_http_server().await?;
    let network = network_of(&pair.cluster)?;
    let requests = setup.size(100, 10);

    let mut samples = Vec::new();
    for _ in 0..setup.repeats {
        let idle = p95(&pair, requests).await?;
        let folder = tempfile::tempdir_in(pair.root(NEAR))?;
        let server = pair.far_address(RSYNC_PORT)?;
        let mut bulk = pair.start_bulk(&server, &folder.path().join("copy"))?;
        sleep(setup.size(HEAD_START, HEAD_START / 3)).await;

        let began = Instant::now();
        let before = network.counters(NEAR)?.received;
        let beside_rsync = p95(&pair, requests).await?;
        let received = network.counters(NEAR)?.received - before;
        samples.push(Sample {
            idle,
            beside_rsync,
            load: Rate(received as f64 / began.elapsed().as_secs_f64()).as_mbit(),
        });
        if bulk.0.has_ended() {
            return Err(Error::Failed("the rsync ended early".into()));
        }
        drop(bulk);
        sleep(HEAD_START / 3).await;
    }
    Ok(samples)
}

async fn p95(pair: &Pair, requests: usize) -> Result<f64, Error> {
    let address = pair.far_address(HTTP_PORT)?;
    let fetch_all = move || -> io::Result<Vec<f64>> {
        let fetch = |_| fetch(&address).inspect(|_| thread::sleep(PAUSE));
        (0..requests).map(fetch).collect()
    };
    let client = network_of(&pair.cluster)?.spawn(NEAR, fetch_all)?;
    let joined = spawn_blocking(|| client.join().ok()).await?;
    let times = joined.ok_or_else(|| Error::Failed("the HTTP client panicked".into()))???;
    Ok(quantile(&times, 0.95))
}

/// The milliseconds from connecting to the end of the reply.
fn fetch(address: &str) -> io::Result<f64> {
    let began = Instant::now();
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /page HTTP/1.0\r\n\r\n")?;
    if stream.read_to_end(&mut Vec::new())? < PAGE_BYTES {
        return Err(io::Error::other("a reply was short"));
    }
    Ok(ms(began.elapsed()))
}
