//! `convoy place`.

use std::{collections::BTreeMap, panic, path::PathBuf, thread};

use anyhow::Context;
use convoy_placement::{Assignment, Error, Evaluation, Node, Problem, Strategy};
use serde_json::{Value, json};

use super::{job_file, kubernetes, write_svg};
use crate::{connect::Connect, exit::bad_input, output, process};

/// Decide which node and worker each task of a job runs in
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy place wordcount.yaml --node a=4 --node b=2 --svg placement.svg"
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

type Outcome = Result<(Assignment, Evaluation), Error>;

fn parse_node(text: &str) -> Result<Node, &'static str> {
    let node = text
        .rsplit_once('=')
        .and_then(|(name, cores)| Some(Node::new(name, cores.trim().parse().ok()?)));
    node.ok_or("expected NAME=CORES, such as n1=4")
}

/// The nodes for a job that names none.
fn live_nodes(connect: &Connect) -> anyhow::Result<Vec<Node>> {
    process::block_on(async { Ok(connect.client().await?.nodes().await?) }).context(
        "the job lists no nodes and no --node NAME=CORES was given, so it needs live hosts",
    )
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let job = job_file::read(&self.job)?;
        let nodes = match [&self.nodes, &job.nodes]
            .into_iter()
            .find(|nodes| !nodes.is_empty())
        {
            Some(nodes) => nodes.clone(),
            None => live_nodes(connect)?,
        };
        let problem = Problem::new(&job, &nodes).map_err(bad_input)?;
        let compare = self.compare || (!self.json && self.emit.is_none());
        let others = Strategy::ALL
            .iter()
            .filter(|&&other| compare && other != self.strategy);
        let outcomes = place_each(&problem, [&self.strategy].into_iter().chain(others));
        let (assignment, evaluation) = outcomes[0].1.as_ref().map_err(bad_input)?;
        if let Some(path) = &self.svg {
            write_svg(
                path,
                &problem.draw(
                    assignment,
                    &format!("{}, placed by {}", job.name, self.strategy),
                )?,
            )?;
        }
        if let Some(System::Kubernetes) = self.emit {
            return output::json(&kubernetes::manifest(&job, assignment, &self.image)?);
        }
        if !self.json {
            print_workers(job.tasks().map(|(name, _)| name), assignment, evaluation)?;
            return print_costs(&outcomes);
        }
        let mut document = costs(evaluation);
        document["strategy"] = json!(self.strategy);
        document["total_rate"] = json!(evaluation.total_rate);
        document["nodes"] = json!(evaluation.nodes);
        document["assignment"] = json!(assignment);
        for (strategy, outcome) in outcomes.iter().filter(|_| compare) {
            document["strategies"][strategy.name()] = match outcome {
                Ok((_, evaluation)) => costs(evaluation),
                Err(error) => json!({ "error": error.to_string() }),
            };
        }
        output::json(&document)
    }
}

fn place_each<'a>(
    problem: &Problem,
    strategies: impl Iterator<Item = &'a Strategy>,
) -> Vec<(Strategy, Outcome)> {
    let place = |strategy| {
        let assignment = problem.place(strategy)?;
        problem
            .evaluate(&assignment)
            .map(|evaluation| (assignment, evaluation))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = strategies
            .map(|&strategy| scope.spawn(move || (strategy, place(strategy))))
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
            .collect()
    })
}

fn costs(evaluation: &Evaluation) -> Value {
    json!({ "cost": evaluation.cut, "worker_cut": evaluation.worker_cut, "busiest_link": evaluation.busiest_link })
}

fn print_workers(
    tasks: impl Iterator<Item = String>,
    assignment: &Assignment,
    evaluation: &Evaluation,
) -> anyhow::Result<()> {
    let mut workers = BTreeMap::<(&str, usize), Vec<String>>::new();
    for (seat, task) in tasks.filter_map(|task| Some((assignment.get(&task)?, task))) {
        workers
            .entry((&seat.node, seat.worker))
            .or_default()
            .push(task);
    }
    let mut table = output::table(["node", "load", "out MB/s", "in MB/s", "worker", "tasks"]);
    for node in &evaluation.nodes {
        let load = format!("{:.2} of {:.2}", node.load, node.capacity);
        let mut first = Some([
            node.name.clone(),
            load,
            format!("{:.1}", node.sent),
            format!("{:.1}", node.received),
        ]);
        for ((_, worker), tasks) in
            workers.range((node.name.as_str(), 0)..=(node.name.as_str(), usize::MAX))
        {
            table.add_row(
                first
                    .take()
                    .unwrap_or_default()
                    .into_iter()
                    .chain([worker.to_string(), tasks.join(" ")]),
            );
        }
    }
    output::line(table.trim_fmt())
}

/// The first outcome is the one that was asked for.
fn print_costs(outcomes: &[(Strategy, Outcome)]) -> anyhow::Result<()> {
    let mut table = output::table([
        "strategy",
        "cut MB/s",
        "of all traffic",
        "busiest link",
        "nodes",
    ]);
    for (index, (strategy, outcome)) in outcomes.iter().enumerate() {
        let name = if index == 0 {
            format!("{strategy} (above)")
        } else {
            strategy.to_string()
        };
        table.add_row(match outcome {
            Ok((
                _,
                Evaluation {
                    cut,
                    total_rate,
                    busiest_link,
                    nodes,
                    ..
                },
            )) => vec![
                name,
                format!("{cut:.1}"),
                format!("{:.0}%", 100.0 * cut / total_rate.max(f64::MIN_POSITIVE)),
                format!("{:.0}%", 100.0 * busiest_link),
                nodes
                    .iter()
                    .filter(|node| node.tasks > 0)
                    .count()
                    .to_string(),
            ],
            Err(_) => vec![name, "found no fit".into()],
        });
    }
    output::line(format_args!("\n{}", table.trim_fmt()))
}
