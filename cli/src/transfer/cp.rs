//! `convoy cp`.

use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use convoy_client::Submission;

use super::{copies::add_flows, location::Location, manifest};
use crate::{
    coflows::{Follow, Labels},
    connect::Connect,
    exit::bad_input,
};

/// Copy files and trees between hosts, as one coflow
///
/// Paths are relative to each daemon's --root, and are named as by `cp -r`. A target that ends in
/// `/`, or that several sources share, is a directory and is made if it is missing. HOST may be a
/// list or a range, such as `a,b` or `w[1-8]`. In a path, {host} stands for the sending host and
/// {to} for the receiving one.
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
        let client = connect.client().await?;
        let submission = self.labels.apply(Submission::new(flows));
        self.follow.submit(&client, submission).await
    }
}
