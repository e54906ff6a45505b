//! `convoy trace`.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use convoy_scheduler::{Rate, Settings};
use convoy_simulator::{Error, Fit, Format, Info, Trace, Workload};

use super::failure;
use crate::{exit, output};

/// Inspect, generate, convert and fit traces
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy trace generate --hosts 16 --coflows 200 --out trace.txt"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a trace's format, load, bins and occupancy, and how long a replay would take
    #[command(after_help = "Example:\n  convoy trace info trace.txt --link 250Mbit --stretch 4")]
    Info {
        trace: PathBuf,
        /// Capacity of every port
        #[arg(long, default_value = "1Gbit", value_name = "RATE")]
        link: Rate,
        /// Multiply arrival times by this
        #[arg(long, default_value_t = 1.0, value_name = "X")]
        stretch: f64,
        /// Count the coflows that occupy more than this share of all ports
        #[arg(long, default_value_t = Settings::default().beta, value_name = "SHARE")]
        beta: f64,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Make a seeded trace shaped like the Facebook one
    #[command(
        after_help = "Example:\n  convoy trace generate --hosts 16 --load 0.8 --seed 7 --out trace.txt"
    )]
    Generate {
        /// Number of hosts
        #[arg(long, default_value_t = Workload::default().hosts, value_name = "N")]
        hosts: usize,
        /// Number of coflows
        #[arg(long, default_value_t = Workload::default().coflows, value_name = "N")]
        coflows: usize,
        /// Share of the links' capacity that the coflows ask for
        #[arg(long, default_value_t = Workload::default().load)]
        load: f64,
        /// Capacity of every port
        #[arg(long, default_value = "1Gbit", value_name = "RATE")]
        link: Rate,
        /// How unequal a coflow's senders are, from 0 to 3: the sigma of a log-normal
        #[arg(long, default_value_t = Workload::default().skew)]
        skew: f64,
        /// The same seed gives the same trace
        #[arg(long, default_value_t = Workload::default().seed)]
        seed: u64,
        #[command(flatten)]
        destination: Destination,
    },
    /// Write a trace in another format
    #[command(after_help = "Example:\n  convoy trace convert trace.txt --out trace.csv")]
    Convert {
        trace: PathBuf,
        #[command(flatten)]
        destination: Destination,
    },
    /// Fold and scale a trace onto a number of hosts, a load and a duration
    #[command(
        after_help = "Example:\n  convoy trace fit trace.txt --hosts 8 --load 0.6 --duration 30s --out small.txt"
    )]
    Fit {
        trace: PathBuf,
        /// Number of hosts
        #[arg(long, value_name = "N")]
        hosts: usize,
        /// Share of the links' capacity that the coflows ask for
        #[arg(long, default_value_t = Workload::default().load)]
        load: f64,
        /// Time from the first arrival to the last
        #[arg(long, default_value = "60s", value_name = "TIME", value_parser = humantime::parse_duration)]
        duration: Duration,
        /// Capacity of every port
        #[arg(long, default_value = "1Gbit", value_name = "RATE")]
        link: Rate,
        #[command(flatten)]
        destination: Destination,
    },
}

#[derive(clap::Args)]
struct Destination {
    /// File to write [default: stdout]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// coflow-benchmark, sincronia or csv [default: csv for a .csv file, else the trace's own]
    #[arg(long, visible_alias = "to")]
    format: Option<Format>,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let read = |path: &Path| Trace::read(path).map_err(failure);
        match self.command {
            Command::Info {
                trace,
                link,
                stretch,
                beta,
                json,
            } => {
                Settings {
                    beta,
                    ..Settings::default()
                }
                .validate()
                .map_err(exit::bad_input)?;
                let mut trace = read(&trace)?;
                trace.stretch(stretch).map_err(failure)?;
                let info = trace.info(link, beta);
                if json {
                    output::json(&info)
                } else {
                    show(&info, link, beta)
                }
            }
            Command::Generate {
                hosts,
                coflows,
                load,
                link,
                skew,
                seed,
                destination,
            } => destination.write(
                &Workload {
                    hosts,
                    coflows,
                    load,
                    link,
                    skew,
                    seed,
                }
                .generate()
                .map_err(failure)?,
            ),
            Command::Convert { trace, destination } => destination.write(&read(&trace)?),
            Command::Fit {
                trace,
                hosts,
                load,
                duration,
                link,
                destination,
            } => destination.write(
                &read(&trace)?
                    .fit(&Fit {
                        hosts,
                        link,
                        load,
                        duration,
                    })
                    .map_err(failure)?,
            ),
        }
    }
}

impl Destination {
    fn write(&self, trace: &Trace) -> anyhow::Result<()> {
        let is_csv = self
            .out
            .as_deref()
            .and_then(Path::extension)
            .is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        let format = self
            .format
            .unwrap_or(if is_csv { Format::Csv } else { trace.format() });
        trace.check_format(format).map_err(failure)?;
        let Some(path) = &self.out else {
            return trace
                .write(format, io::stdout().lock())
                .map_err(|error| match error {
                    Error::Write { cause, .. } if cause.kind() == io::ErrorKind::BrokenPipe => {
                        output::Closed.into()
                    }
                    error => failure(error),
                });
        };
        let file = File::create(path)
            .map_err(|cause| exit::bad_input(format!("cannot make {}: {cause}", path.display())))?;
        trace.write(format, file).map_err(failure)
    }
}

fn show(info: &Info, link: Rate, beta: f64) -> anyhow::Result<()> {
    let Info {
        format,
        hash,
        hosts,
        coflows,
        flows,
        bytes,
        span_s,
        replay_s,
        over_half,
        over_beta,
        ..
    } = info;
    let load = match info.load.zip(info.busiest_port_load) {
        Some((load, busiest)) => format!("{load:.2} at {link}; {busiest:.2} on the busiest port"),
        None => "none: all coflows arrive at once".to_owned(),
    };
    output::line(format_args!(
        "format     {format}\n\
         hash       {hash}\n\
         size       {hosts} hosts, {coflows} coflows, {flows} flows, {bytes}\n\
         arrivals   over {span_s:.1} s\n\
         load       {load}\n\
         occupancy  {over_half} coflows use over half of the ports, {over_beta} over {beta}\n\
         replay     at least {replay_s:.1} s for each policy with {link} handed out\n"
    ))?;
    let mut table = output::table(["bin", "coflows", "of coflows", "of bytes"]);
    for share in &info.bins {
        table.add_row([
            share.bin.to_string(),
            share.coflows.to_string(),
            format!("{:.0}%", 100.0 * share.coflows as f64 / *coflows as f64),
            format!(
                "{:.2}%",
                100.0 * share.bytes.0 as f64 / bytes.0.max(1) as f64
            ),
        ]);
    }
    output::line(table.trim_fmt())
}
