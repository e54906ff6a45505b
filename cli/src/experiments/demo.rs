//! `convoy demo`.

use convoy_simulator::Results;
use convoy_testbed::Demo;

use super::{failure, output::Output};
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
        let demo = Demo::new(&std::env::current_exe()?).map_err(failure)?;
        if !self.output.json {
            introduce(&demo)?;
        }
        let results = process::block_on(self.output.replay(&demo.replay, &demo.trace))?;
        if !self.output.json {
            compare(&results)?;
        }
        Ok(())
    }
}

fn introduce(demo: &Demo) -> anyhow::Result<()> {
    output::line(format_args!(
        "Sending {} coflows ({}) among {} daemons with {} links, once under each policy.\n\
         A coflow's time runs from its submission until its last byte has arrived.\n",
        demo.trace.coflows().len(),
        demo.trace.bytes(),
        demo.trace.hosts().len(),
        demo.link,
    ))
}

/// Sets each policy beside the first.
fn compare(results: &Results) -> anyhow::Result<()> {
    let summaries = results.summaries();
    let Some((baseline, others)) = summaries.split_first() else {
        return Ok(());
    };
    output::line("")?;
    for summary in others {
        let mean = speedup(baseline.mean_ms, summary.mean_ms);
        let median = speedup(baseline.p50_ms, summary.p50_ms);
        output::line(format_args!(
            "{} was {mean:.1}× as fast as {} on average, and {median:.1}× at the median.",
            summary.policy, baseline.policy
        ))?;
    }
    Ok(())
}

fn speedup(baseline_ms: Option<f64>, ms: Option<f64>) -> f64 {
    baseline_ms.unwrap_or(f64::NAN) / ms.unwrap_or(f64::NAN)
}
