//! `convoy demo`.

use convoy_simulator::Results;
use convoy_testbed::Demo;

use super::replay::{Output, failure};
use crate::{output, process};

/// Compare policies on a built-in workload, over real sockets
///
/// Starts a coordinator and daemons on loopback, and needs no files and no root.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy demo --out results")]
pub(crate) struct Args {
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Demo {
            trace,
            link,
            replay,
            ..
        } = Demo::new(&std::env::current_exe()?).map_err(failure)?;
        let (coflows, bytes, hosts) = (trace.coflows().len(), trace.bytes(), trace.hosts().len());
        if !self.output.json {
            output::line(format_args!(
                "Sending {coflows} coflows ({bytes}) among {hosts} daemons with {link} links, once under each policy.\n\
                 A coflow's time runs from its submission until its last byte has arrived.\n"
            ))?;
        }
        let results = process::block_on(self.output.replay(&replay, &trace))?;
        if self.output.json {
            Ok(())
        } else {
            compare(&results)
        }
    }
}

/// Sets each policy beside the first.
fn compare(results: &Results) -> anyhow::Result<()> {
    let summaries = results.summaries();
    let Some((baseline, others)) = summaries.split_first() else {
        return Ok(());
    };
    output::line("")?;
    for summary in others {
        let speed = |theirs: Option<f64>, ours: Option<f64>| {
            theirs.zip(ours).map_or(f64::NAN, |(a, b)| a / b)
        };
        let (mean, median) = (
            speed(baseline.mean_ms, summary.mean_ms),
            speed(baseline.p50_ms, summary.p50_ms),
        );
        output::line(format_args!(
            "{} was {mean:.1}× as fast as {} on average, and {median:.1}× at the median.",
            summary.policy, baseline.policy
        ))?;
    }
    Ok(())
}
