//! Small requests on a connection that is idle between them, directly and through `convoy forward`.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup, Target,
    network::network_of,
    rsync::{FAR, NEAR, Pair},
    timing::{median, ms, quantile},
};
use crate::Node;

const PORT: u16 = 80;
const REQUEST_BYTES: usize = 100;
const REPLY_BYTES: usize = 20_000;
/// Long enough for a stream to give its grant back, and for its coflow to start afresh.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(700)];
const TARGET_MS: f64 = 4.0;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let pair = Pair::start(setup, Rate::mbit(100.0)).await?;
    let listener = on_node(&pair, FAR, || {
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT))
    })
    .await?;
    let connections = 2 * PAUSES.len() * setup.repeats;
    thread::spawn(move || serve(&listener, connections));
    let direct = pair.far_address(PORT)?;
    let (_forwarder, forwarded) = pair.forward(PORT)?;

    let count = setup.size(30, 2);
    let mut rows = Vec::new();
    for pause in PAUSES {
        let mut plain_runs = Vec::new();
        let mut convoy_runs = Vec::new();
        for _ in 0..setup.repeats {
            for (address, runs) in [(&direct, &mut plain_runs), (&forwarded, &mut convoy_runs)] {
                let address = address.clone();
                let times = on_node(&pair, NEAR, move || time_requests(&address, pause, count));
                runs.push(times.await?);
            }
        }
        let row = |what, runs: &[Vec<f64>], pick: fn(&[f64]) -> f64| {
            let what = format!("after {pause:?} idle, {what}");
            Row::of(what, "ms", runs, |times| pick(times))
        };
        rows.extend([
            row("Convoy, median", &convoy_runs, median).target(Target::AtMost(TARGET_MS)),
            row("Convoy, p90", &convoy_runs, |times| quantile(times, 0.9)),
            row("plain TCP, median", &plain_runs, median),
        ]);
    }
    Ok(rows)
}

async fn on_node<T: Send + 'static>(
    pair: &Pair,
    node: Node,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let thread = network_of(&pair.cluster)?.spawn(node, work)?;
    match tokio::task::spawn_blocking(|| thread.join()).await {
        Ok(Ok(entered)) => Ok(entered??),
        _ => Err(Error::Failed("a thread has panicked".into())),
    }
}

/// Answers so many connections, one after another.
fn serve(listener: &TcpListener, connections: usize) -> io::Result<()> {
    for socket in listener.incoming().take(connections) {
        let mut socket = socket?;
        socket.set_nodelay(true)?;
        while socket.read_exact(&mut [0; REQUEST_BYTES]).is_ok() {
            socket.write_all(&[0; REPLY_BYTES])?;
        }
    }
    Ok(())
}

/// The milliseconds that each request takes. One more comes first, which opens the connection.
fn time_requests(address: &str, pause: Duration, count: usize) -> io::Result<Vec<f64>> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    let mut request = || {
        let began = Instant::now();
        socket.write_all(&[0; REQUEST_BYTES])?;
        socket.read_exact(&mut [0; REPLY_BYTES])?;
        Ok(ms(began.elapsed()))
    };
    request()?;
    let after_pause = |_| {
        thread::sleep(pause);
        request()
    };
    (0..count).map(after_pause).collect()
}
