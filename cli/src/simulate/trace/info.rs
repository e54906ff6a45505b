//! `convoy trace info`.

use std::path::PathBuf;

use convoy_scheduler::{Rate, Settings};
use convoy_simulator::Info;

use crate::{exit, output, simulate::read_trace};

/// Show a trace's format, load, bins and occupancy, and how long a replay would take
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy trace info trace.txt --link 250Mbit --stretch 4")]
pub(super) struct Args {
    trace: PathBuf,
    /// The rate of every host's link
    #[arg(long, default_value = "1Gbit", value_name = "RATE")]
    link: Rate,
    /// Multiply arrival times by this
    #[arg(long, default_value_t = 1.0, value_name = "X")]
    stretch: f64,
    /// Count the coflows that occupy more than this share of all uplinks and downlinks
    #[arg(long, default_value_t = Settings::default().beta, value_name = "SHARE")]
    beta: f64,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let settings = Settings {
            beta: self.beta,
            ..Settings::default()
        };
        settings.validate().map_err(exit::bad_input)?;
        let info = read_trace(&self.trace, self.stretch)?.info(self.link, self.beta);
        if self.json {
            return output::json(&info);
        }
        print_facts(&info, self.link, self.beta)?;
        print_bins(&info)
    }
}

fn print_facts(info: &Info, link: Rate, beta: f64) -> anyhow::Result<()> {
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
        Some((load, busiest)) => format!("{load:.2} at {link}; {busiest:.2} on the busiest link"),
        None => "none: all coflows arrive at once".to_owned(),
    };
    output::line(format_args!(
        "format     {format}\n\
         hash       {hash}\n\
         size       {hosts} hosts, {coflows} coflows, {flows} flows, {bytes}\n\
         arrivals   over {span_s:.1} s\n\
         load       {load}\n\
         occupancy  {over_half} coflows use over half of the links, {over_beta} over {beta}\n\
         replay     at least {replay_s:.1} s for each policy with {link} handed out\n"
    ))
}

fn print_bins(info: &Info) -> anyhow::Result<()> {
    let mut table = output::table(["bin", "coflows", "of coflows", "of bytes"]);
    for share in &info.bins {
        let of_coflows = 100.0 * share.coflows as f64 / info.coflows as f64;
        let of_bytes = 100.0 * share.bytes.0 as f64 / info.bytes.0.max(1) as f64;
        table.add_row([
            share.bin.to_string(),
            share.coflows.to_string(),
            format!("{of_coflows:.0}%"),
            format!("{of_bytes:.2}%"),
        ]);
    }
    output::line(table.trim_fmt())
}
