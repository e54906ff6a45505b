//! `convoy place`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Context;
use convoy_placement::{Job, Node, Problem, Strategy};
use serde_json::{Value, json};

use super::{
    comparison::{Attempt, Placement, attempt_each, costs, fastest_other, print_costs},
    job_file::JobFile,
    kubernetes, workers, write_svg,
};
use crate::{connect::Connect, exit::bad_input, output, process};

/// Decide which node and worker each task of a job runs in
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy place wordcount.yaml --node a=4 --node b=2 \
                  --svg placement.svg"
)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobFile,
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

fn parse_node(text: &str) -> Result<Node, &'static str> {
    const EXPECTED: &str = "expected NAME=CORES, such as n1=4";
    let (name, cores) = text.rsplit_once('=').ok_or(EXPECTED)?;
    let cores = cores.trim().parse().or(Err(EXPECTED))?;
    Ok(Node::new(name, cores))
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let job = self.job.read()?;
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
            let fastest = fastest_other(attempts).map_or(self.strategy, |(strategy, _)| strategy);
            document["fastest"] = json!(fastest);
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
