//! Runs a replay for `replay` or `demo`, and shows its progress and its results.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use convoy_simulator::{Results, Status, Trace};
use convoy_testbed::{Progress, Replay};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::failure;
use crate::{process, simulate};

/// How often the bar's clock moves while no coflow ends.
const BAR_TICK: Duration = Duration::from_millis(500);

/// The flags that `replay` and `demo` share.
#[derive(clap::Args)]
pub(super) struct Output {
    /// Folder for cct.csv and run.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub(super) json: bool,
}

impl Output {
    /// Replays, then prints and writes what came of it. Fails unless every coflow completed
    /// or was refused its deadline.
    pub(super) async fn replay(&self, replay: &Replay, trace: &Trace) -> anyhow::Result<Results> {
        if let Some(out) = &self.out {
            simulate::make_folder(out)?;
        }
        let stop = process::stop_signal()?;
        let results = run_with_progress_bar(replay, trace, &stop).await?;
        // The results are both written and printed, even if one of the two fails.
        let written = match &self.out {
            Some(out) => results.write(out),
            None => Ok(()),
        };
        simulate::print_results(&results, self.json)?;
        written?;

        ensure!(!stop.is_cancelled(), "interrupted");
        let rows = &results.rows;
        let unfinished = rows
            .iter()
            .filter(|row| ![Status::Completed, Status::Refused].contains(&row.status))
            .count();
        ensure!(
            unfinished == 0,
            "{unfinished} of {} coflows did not complete",
            rows.len()
        );
        Ok(results)
    }
}

async fn run_with_progress_bar(
    replay: &Replay,
    trace: &Trace,
    stop: &CancellationToken,
) -> anyhow::Result<Results> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} coflows, {elapsed}")?;
    let bar = ProgressBar::new(trace.coflows().len() as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let show = |progress: Progress| {
        if progress.ended == 0 {
            let mut message = progress.policy.to_string();
            if replay.repeats > 1 {
                message += &format!(" {}/{}", progress.repeat, replay.repeats);
            }
            bar.set_message(message);
            bar.enable_steady_tick(BAR_TICK);
        }
        bar.set_position(progress.ended as u64);
    };
    replay.run(trace, stop, show).await.map_err(failure)
}
