//! A series of small downloads beside four bulk rsyncs, directly and through `convoy forward`.

use std::{
    fs,
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;

use super::{
    Error, Row, Setup, Target,
    command::run_command,
    network::network_of,
    rsync::{FAR, HTTP_PORT, NEAR, Pair, RSYNC_PORT},
};

const DOWNLOAD_BYTES: usize = 1_000_000;
const BULK_TRANSFERS: usize = 4;
/// Time for the bulk transfers to fill the link, and to outgrow the top queue.
const HEAD_START: Duration = Duration::from_millis(2500);

/// Where the near host's clients connect to.
struct Addresses {
    http: String,
    rsync: String,
}

/// One way to reach the servers, and what was measured with it.
struct Scheme<'a> {
    name: &'static str,
    congestion: &'static str,
    addresses: &'a Addresses,
    samples: Vec<Sample>,
}

struct Sample {
    /// For all of the downloads.
    seconds: f64,
    /// All that reached the near host meanwhile.
    mbit: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_program("curl")?;
    setup.need_program("python3")?;
    let pair = Pair::start(setup, Rate::mbit(250.0)).await?;
    fs::write(pair.root(FAR).join("page"), vec![b'x'; DOWNLOAD_BYTES])?;
    let _http_server = pair.start_http_server().await?;
    let direct = Addresses {
        http: pair.far_address(HTTP_PORT)?,
        rsync: pair.far_address(RSYNC_PORT)?,
    };
    let (_http_forwarder, http) = pair.forward(HTTP_PORT)?;
    let (_rsync_forwarder, rsync) = pair.forward(RSYNC_PORT)?;
    let forwarded = Addresses { http, rsync };

    let mut schemes = vec![
        Scheme::new("Convoy", "cubic", &forwarded),
        Scheme::new("cubic", "cubic", &direct),
    ];
    let has_bbr = pair.use_congestion("bbr").is_ok();
    if has_bbr {
        schemes.push(Scheme::new("bbr", "bbr", &direct));
    }
    let downloads = setup.size(10, 2);
    for _ in 0..setup.repeats {
        for scheme in &mut schemes {
            pair.use_congestion(scheme.congestion)?;
            let sample = measure(&pair, scheme.addresses, downloads).await?;
            scheme.samples.push(sample);
        }
    }

    let mut rows: Vec<Row> = schemes.iter().map(|one| one.time(downloads)).collect();
    if let [convoy, plain @ ..] = rows.as_mut_slice()
        && let Some(best) = plain.iter().min_by(|a, b| a.median.total_cmp(&b.median))
    {
        *convoy = convoy.clone().against(best).target(Target::AtMost(0.5));
    }
    rows.extend(schemes.iter().map(Scheme::traffic));
    Ok(rows)
}

impl<'a> Scheme<'a> {
    fn new(name: &'static str, congestion: &'static str, addresses: &'a Addresses) -> Self {
        Self {
            name,
            congestion,
            addresses,
            samples: Vec::new(),
        }
    }

    fn time(&self, downloads: usize) -> Row {
        let what = format!("{downloads} downloads, {}", self.name);
        Row::of(what, "s", &self.samples, |sample| sample.seconds)
    }

    fn traffic(&self) -> Row {
        let what = format!("all traffic meanwhile, {}", self.name);
        Row::of(what, "Mbit/s", &self.samples, |sample| sample.mbit)
    }
}

async fn measure(pair: &Pair, addresses: &Addresses, downloads: usize) -> Result<Sample, Error> {
    let folder = tempfile::tempdir_in(pair.root(NEAR))?;
    let mut bulk = Vec::new();
    for number in 0..BULK_TRANSFERS {
        let copy = folder.path().join(number.to_string());
        bulk.push(pair.start_bulk(&addresses.rsync, &copy)?);
    }
    tokio::time::sleep(HEAD_START).await;

    let url = format!("http://{}/page?[1-{downloads}]", addresses.http);
    let mut curl = pair.command(NEAR, "curl")?;
    curl.args(["-fsS", "--noproxy", "*"])
        .args(["-o", "/dev/null"])
        .args(["-w", "%{size_download}\n"]);
    let network = network_of(&pair.cluster)?;
    let received_before = network.counters(NEAR)?.received;
    let began = Instant::now();
    let curl = run_command(curl, &[&url]).await?;
    let received = network.counters(NEAR)?.received - received_before;
    let mbit = Rate(received as f64 / began.elapsed().as_secs_f64()).as_mbit();

    let all_sizes = format!("{DOWNLOAD_BYTES}\n").repeat(downloads);
    if curl.stdout != all_sizes || bulk.iter_mut().any(|rsync| rsync.0.has_ended()) {
        return Err(Error::Failed(
            "a download was short, or a bulk transfer ended early".into(),
        ));
    }
    Ok(Sample {
        seconds: curl.seconds,
        mbit,
    })
}
