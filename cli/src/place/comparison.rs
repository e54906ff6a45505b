//! What each strategy makes of a job. The first attempt is always the one that was asked for.

use std::{panic, thread};

use convoy_placement::{Assignment, Error, Evaluation, Problem, Strategy};
use serde_json::{Value, json};

use crate::output;

/// Another strategy is called faster only if its links allow this many times the throughput.
const NOTABLE_GAIN: f64 = 1.01;

/// What one strategy made of the job.
pub(super) struct Attempt {
    pub(super) strategy: Strategy,
    pub(super) result: Result<Placement, Error>,
}

pub(super) struct Placement {
    pub(super) assignment: Assignment,
    pub(super) evaluation: Evaluation,
}

/// Runs the strategies side by side, and gives their attempts in the same order.
pub(super) fn attempt_each(problem: &Problem, strategies: &[Strategy]) -> Vec<Attempt> {
    thread::scope(|scope| {
        let threads: Vec<_> = strategies
            .iter()
            .map(|&strategy| scope.spawn(move || place(problem, strategy)))
            .collect();
        let mut attempts = Vec::new();
        for (&strategy, thread) in strategies.iter().zip(threads) {
            let joined = thread.join();
            let result = joined.unwrap_or_else(|cause| panic::resume_unwind(cause));
            attempts.push(Attempt { strategy, result });
        }
        attempts
    })
}

fn place(problem: &Problem, strategy: Strategy) -> Result<Placement, Error> {
    let assignment = problem.place(strategy)?;
    Ok(Placement {
        evaluation: problem.evaluate(&assignment)?,
        assignment,
    })
}

pub(super) fn costs(evaluation: &Evaluation) -> Value {
    json!({
        "cost": evaluation.cut,
        "worker_cut": evaluation.worker_cut,
        "busiest_link": evaluation.busiest_link,
        "bottleneck": evaluation.bottleneck,
    })
}

/// The strategy whose links allow the most, if that is not the first, and how many times as much.
/// That is infinite if it uses no link.
pub(super) fn fastest_other(attempts: &[Attempt]) -> Option<(Strategy, f64)> {
    let busiest_link = |attempt: &Attempt| {
        let placement = attempt.result.as_ref().ok()?;
        Some((attempt.strategy, placement.evaluation.busiest_link))
    };
    let (_, chosen) = busiest_link(attempts.first()?)?;
    let placed = attempts.iter().filter_map(busiest_link);
    let (fastest, least) = placed.min_by(|(_, a), (_, b)| a.total_cmp(b))?;
    (chosen > least * NOTABLE_GAIN).then_some((fastest, chosen / least))
}

pub(super) fn print_costs(attempts: &[Attempt]) -> anyhow::Result<()> {
    let mut table = output::table([
        "strategy",
        "cut MB/s",
        "of all traffic",
        "busiest link",
        "asked of it",
        "allows MB/s",
        "nodes",
    ]);
    for (index, attempt) in attempts.iter().enumerate() {
        let remark = if index == 0 { " (above)" } else { "" };
        let mut row = vec![format!("{}{remark}", attempt.strategy)];
        match &attempt.result {
            Ok(placement) => row.extend(cost_cells(&placement.evaluation)),
            Err(_) => row.push("found no fit".into()),
        }
        table.add_row(row);
    }
    output::line(format_args!("\n{}", table.trim_fmt()))?;

    let Some((fastest, gain)) = fastest_other(attempts) else {
        return Ok(());
    };
    let benefit = match gain.is_finite() {
        true => format!("allows {gain:.2} times the throughput"),
        false => "uses no link".to_owned(),
    };
    output::line(format_args!(
        "\n{} is not the fastest where links are the limit: --strategy {fastest} {benefit}",
        attempts[0].strategy
    ))
}

fn cost_cells(evaluation: &Evaluation) -> [String; 6] {
    let percent_cut = 100.0 * evaluation.cut / evaluation.total_rate.max(f64::MIN_POSITIVE);
    let nodes_used = evaluation.nodes.iter().filter(|node| node.tasks > 0);
    let [link, allowed] = match &evaluation.bottleneck {
        Some(link) => {
            let direction = if link.outbound { "out" } else { "in" };
            let rack = link.rack.as_ref().map(|rack| format!("rack {rack}"));
            let name = rack.or(link.node.clone()).unwrap_or_default();
            [
                format!("{name} {direction}"),
                format!("{:.1}", link.throughput),
            ]
        }
        None => ["none", "any"].map(String::from),
    };
    [
        format!("{:.1}", evaluation.cut),
        format!("{percent_cut:.0}%"),
        link,
        format!("{:.0}%", 100.0 * evaluation.busiest_link),
        allowed,
        nodes_used.count().to_string(),
    ]
}
