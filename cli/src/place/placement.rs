//! `convoy place`.

use std::{collections::BTreeMap, panic, path::PathBuf, thread};

use anyhow::Context;
use convoy_placement::{Assignment, Error, Evaluation, Job, Node, Problem, Strategy};
use serde_json::{Value, json};

use super::{job_file, kubernetes, workers, write_svg};
use crate::{connect::Connect, exit::bad_input, output, process};

/// Decide which node and worker each task of a job runs in
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy place wordcount.yaml --node a=4 --node b=2 \
                  --svg placement.svg"
)]
pub(crate) struct Args {
    /// A .json, .toml or Storm Flux .yaml file, or one of linear, diamond, star and wordcount
    job: PathBuf,
    /// refine, balanced, t3, online or round-robin
    #[arg(long, default_value_t)]
    strategy: Strategy,
    /// Place on these nodes instead of the job's or the live ones; repeat for each
    #[arg(long = "node", value_name = "NAME=CORES", value_parser = parse_node)]
    nodes: Vec<Node>,
    /// Also draw the placement
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Add the other strategies' costs to the JSON; the table always has them
    #[arg(long, requires = "json", conflicts_with = "emit")]
    compare: bool,
    /// Print the placement for another system to run
    #[arg(long, value_name = "SYSTEM")]
    emit: Option<System>,
    /// The container image of the emitted pods
    #[arg(long, requires = "emit", default_value = "convoy")]
    image: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum System {
    /// One pod for each worker, tied to its node
    Kubernetes,
}

/// What one strategy made of the job.
struct Attempt {
    strategy: Strategy,
    result: Result<Placement, Error>,
}

struct Placement {
    assignment: Assignment,
    evaluation: Evaluation,
}

fn parse_node(text: &str) -> Result<Node, &'static str> {
    const EXPECTED: &str = "expected NAME=CORES, such as n1=4";
    let (name, cores) = text.rsplit_once('=').ok_or(EXPECTED)?;
    let cores = cores.trim().parse().or(Err(EXPECTED))?;
    Ok(Node::new(name, cores))
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let job = job_file::read(&self.job)?;
        let nodes = self.nodes(&job, connect)?;
        let problem = Problem::new(&job, &nodes).map_err(bad_input)?;
        let attempts = attempt_each(&problem, &self.strategies());
        let placement = attempts[0].result.as_ref().map_err(bad_input)?;

        if let Some(path) = &self.svg {
            let title = format!("{}, placed by {}", job.name, self.strategy);
            write_svg(path, &problem.draw(&placement.assignment, &title)?)?;
        }
        if let Some(System::Kubernetes) = self.emit {
            let manifest = kubernetes::manifest(&job, &placement.assignment, &self.image)?;
            output::json(&manifest)
        } else if self.json {
            output::json(&self.document(placement, &attempts))
        } else {
            print_workers(&job, placement)?;
            print_costs(&attempts)
        }
    }

    /// The nodes of the flags, or else of the job's file, or else of the running cluster.
    fn nodes(&self, job: &Job, connect: &Connect) -> anyhow::Result<Vec<Node>> {
        if !self.nodes.is_empty() {
            return Ok(self.nodes.clone());
        }
        if !job.nodes.is_empty() {
            return Ok(job.nodes.clone());
        }
        process::block_on(async { Ok(connect.client().await?.nodes().await?) }).context(
            "the job lists no nodes and no --node NAME=CORES was given, so it needs live hosts",
        )
    }

    /// The strategy that was asked for, then the others if the output has their costs.
    fn strategies(&self) -> Vec<Strategy> {
        let mut strategies = vec![self.strategy];
        let prints_table = !self.json && self.emit.is_none();
        if self.compare || prints_table {
            strategies.extend(
                Strategy::ALL
                    .iter()
                    .filter(|&&other| other != self.strategy),
            );
        }
        strategies
    }

    fn document(&self, placement: &Placement, attempts: &[Attempt]) -> Value {
        let evaluation = &placement.evaluation;
        let mut document = costs(evaluation);
        document["strategy"] = json!(self.strategy);
        document["total_rate"] = json!(evaluation.total_rate);
        document["nodes"] = json!(evaluation.nodes);
        document["assignment"] = json!(placement.assignment);
        if self.compare {
            for attempt in attempts {
                document["strategies"][attempt.strategy.name()] = match &attempt.result {
                    Ok(placement) => costs(&placement.evaluation),
                    Err(error) => json!({ "error": error.to_string() }),
                };
            }
        }
        document
    }
}

/// Runs the strategies side by side, and gives their attempts in the same order.
fn attempt_each(problem: &Problem, strategies: &[Strategy]) -> Vec<Attempt> {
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

fn costs(evaluation: &Evaluation) -> Value {
    json!({
        "cost": evaluation.cut,
        "worker_cut": evaluation.worker_cut,
        "busiest_link": evaluation.busiest_link,
    })
}

fn print_workers(job: &Job, placement: &Placement) -> anyhow::Result<()> {
    let mut rows_by_node = BTreeMap::<&str, Vec<[String; 2]>>::new();
    for (seat, worker) in workers::by_seat(job, &placement.assignment) {
        let cells = [seat.worker.to_string(), worker.tasks.join(" ")];
        rows_by_node.entry(&seat.node).or_default().push(cells);
    }
    let mut table = output::table(["node", "load", "out MB/s", "in MB/s", "worker", "tasks"]);
    for node in &placement.evaluation.nodes {
        let mut node_cells = [
            node.name.clone(),
            format!("{:.2} of {:.2}", node.load, node.capacity),
            format!("{:.1}", node.sent),
            format!("{:.1}", node.received),
        ];
        for worker_cells in rows_by_node.remove(node.name.as_str()).unwrap_or_default() {
            table.add_row(node_cells.into_iter().chain(worker_cells));
            // Only a node's first row names it.
            node_cells = Default::default();
        }
    }
    output::line(table.trim_fmt())
}

/// The first attempt is the one that was asked for.
fn print_costs(attempts: &[Attempt]) -> anyhow::Result<()> {
    let mut table = output::table([
        "strategy",
        "cut MB/s",
        "of all traffic",
        "busiest link",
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
    output::line(format_args!("\n{}", table.trim_fmt()))
}

fn cost_cells(evaluation: &Evaluation) -> [String; 4] {
    let percent_cut = 100.0 * evaluation.cut / evaluation.total_rate.max(f64::MIN_POSITIVE);
    let nodes_used = evaluation.nodes.iter().filter(|node| node.tasks > 0);
    [
        format!("{:.1}", evaluation.cut),
        format!("{percent_cut:.0}%"),
        format!("{:.0}%", 100.0 * evaluation.busiest_link),
        nodes_used.count().to_string(),
    ]
}
