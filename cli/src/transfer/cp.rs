//! `convoy cp`.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use clap::builder::{OsStringValueParser, TypedValueParser};
use convoy_client::{Flow, Submission};
use convoy_control::limits;

use super::{location::Location, manifest};
use crate::{
    coflows::{Follow, Labels},
    connect::Connect,
    exit::bad_input,
};

/// Copy files and trees between hosts, as one coflow
///
/// Paths are relative to each daemon's --root, and are named as by `cp -r`. A target that ends in `/`, or that
/// several sources share, is a directory and is made if it is missing. HOST may be a list or a range, such as
/// `a,b` or `w[1-8]`. In a path, {host} stands for the sending host and {to} for the receiving one.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy cp a:model.bin 'w[1-8]:models/'\n  \
                        convoy cp 'w[1-8]:app.log' 'store:logs/{host}/'")]
pub(crate) struct Args {
    /// The sources, and then the target
    #[arg(value_name = "HOST:PATH", num_args = 2.., required_unless_present = "manifest")]
    #[arg(value_parser = OsStringValueParser::new().try_map(Location::parse))]
    locations: Vec<Location>,
    /// Copy what a CSV file lists, with the header source,source_path,destination,destination_path
    #[arg(long, value_name = "FILE", conflicts_with = "locations")]
    manifest: Option<PathBuf>,
    /// Does nothing: trees are always copied whole
    #[arg(short, short_alias = 'R', long, hide = true)]
    recursive: bool,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    follow: Follow,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut flows = Vec::new();
        if let Some(file) = &self.manifest {
            manifest::read(file, &mut flows)
                .map_err(|error| bad_input(format_args!("{}: {error}", file.display())))?;
        } else if let Some((target, sources)) = self.locations.split_last() {
            add_flows(sources, target, &mut flows).map_err(bad_input)?;
        }
        self.follow
            .submit(
                &connect.client().await?,
                self.labels.apply(Submission::new(flows)),
            )
            .await
    }
}

/// Adds a flow from each host of each source to each host of the target.
pub(super) fn add_flows(
    sources: &[Location],
    target: &Location,
    flows: &mut Vec<Flow>,
) -> Result<(), String> {
    let senders: usize = sources.iter().map(|source| source.hosts.len()).sum();
    if flows.len() + senders * target.hosts.len() > limits::FLOWS_PER_COFLOW {
        return Err(format!(
            "that is past the limit of {} flows in a coflow",
            limits::FLOWS_PER_COFLOW
        ));
    }
    for destination in &target.hosts {
        let copies: Vec<(&str, PathBuf, PathBuf)> = (sources.iter())
            .flat_map(|source| source.hosts.iter().map(move |host| (source, host.as_str())))
            .map(|(source, host)| {
                (
                    host,
                    source.path(host, destination),
                    target.path(host, destination),
                )
            })
            .collect();
        let mut sharers = HashMap::<&Path, usize>::new();
        copies
            .iter()
            .for_each(|(.., to)| *sharers.entry(to).or_default() += 1);
        for (host, from, to) in &copies {
            let shared = sharers[to.as_path()] > 1;
            if host != destination || shared || !is_in_place(from, to) {
                flows.push(Flow::files(
                    host,
                    from,
                    destination,
                    if shared { to.join("") } else { to.clone() },
                ));
            } else if target.hosts.len() == 1 {
                return Err(format!(
                    "{host}:{} would be copied onto itself",
                    from.display()
                ));
            }
        }
    }
    Ok(())
}

/// Whether `to` names `from` or its directory, as when a broadcast's hosts include the sender.
fn is_in_place(from: &Path, to: &Path) -> bool {
    let plain = |path: &Path| -> PathBuf {
        path.components()
            .filter(|part| *part != Component::CurDir)
            .collect()
    };
    // `dir/.` is the contents of `dir`, which are not yet in its parent.
    let contents = from.as_os_str().as_encoded_bytes().ends_with(b"/.");
    let (from, to) = (plain(from), plain(to));
    from == to || (!contents && from.parent() == Some(&to))
}
