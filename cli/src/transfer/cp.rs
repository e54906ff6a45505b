//! `convoy cp`.

use std::{path::PathBuf, sync::Arc};

use clap::builder::{OsStringValueParser, TypedValueParser};
use convoy_client::{Client, Flow, Submission};
use convoy_control::copy::Options;
use convoy_files::Excludes;

use super::{
    copies::{Copy, add_copies},
    local::LocalFiles,
    location::Location,
    manifest, notes,
};
use crate::{
    coflows::{Follow, Labels, TermArgs},
    connect::Connect,
    exit::bad_input,
};

/// Copy files and trees between hosts, as one coflow
///
/// Paths are relative to each daemon's --root, and are named as by `cp -r`. A path with no HOST is
/// on this machine. A target that ends in `/`, or that several sources share, is a directory and is
/// made if it is missing. HOST may be a list or a range, such as `a,b` or `w[1-8]`, and hosts that
/// get the same source pass it on to each other. In a path, {host} stands for the sending host and
/// {to} for the receiving one. A source may have wildcards.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy cp a:model.bin 'w[1-8]:models/'\n  \
                        convoy cp --growing 'w[1-8]:app.log' 'store:logs/{host}/'\n  \
                        convoy cp --incremental --delete --exclude .git ./project 'w[1-8]:'")]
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
    manner: Manner,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    terms: TermArgs,
    #[command(flatten)]
    follow: Follow,
}

#[derive(clap::Args)]
struct Manner {
    /// Send only files that differ in size or time
    #[arg(long)]
    incremental: bool,
    /// Send only files that differ in content, which reads every file on both sides
    #[arg(long)]
    checksum: bool,
    /// Remove from each copied directory what its source does not have
    #[arg(long)]
    delete: bool,
    /// Leave out what matches, and never delete it; with no `/`, a name at any depth; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// List what would be copied and deleted, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Copy what links point to, within the root
    #[arg(short = 'L', long = "dereference")]
    follow_links: bool,
    /// Copy what can be read, list the rest, and then exit with 1
    #[arg(long)]
    keep_going: bool,
    /// Copy a file that is being appended to, up to its length when the copy began
    #[arg(long)]
    growing: bool,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut copies = self.copies()?;
        let client_paths = self.has_local_paths(&copies)?;
        let options = self.manner.into_options(client_paths)?;
        let client = self.terms.client(connect).await?;
        if client_paths {
            choose_hosts(&client, &mut copies).await;
        }
        let flow = |copy: &Copy| Flow::files(&copy.source, &copy.from, &copy.destination, &copy.to);
        let submission = Submission::new(copies.iter().map(flow));
        let submission = self.labels.apply(submission.copy_with(options.clone()));

        let is_dry_run = options.dry_run;
        let local_copies = if client_paths { &copies[..] } else { &[] };
        let local = LocalFiles::new(local_copies, Arc::new(options))?;
        let accepted = client.submit(submission).await?;
        let ended = tokio::select! {
            ended = self.follow.follow(&client, accepted.id) => ended,
            never = local.serve(&client, accepted.id) => never,
        };
        let discarded = local.discard().await;
        if let Some(coflow) = ended? {
            notes::report(&client, &coflow, is_dry_run, self.follow.json).await?;
        }
        discarded
    }

    fn copies(&self) -> anyhow::Result<Vec<Copy>> {
        let mut copies = Vec::new();
        if let Some(file) = &self.manifest {
            manifest::read(file, &mut copies)
                .map_err(|error| bad_input(format_args!("{}: {error}", file.display())))?;
        } else if let Some((target, sources)) = self.locations.split_last() {
            add_copies(sources, target, &mut copies).map_err(bad_input)?;
        }
        Ok(copies)
    }

    /// Whether any path is on this machine. An error says why it cannot be.
    fn has_local_paths(&self, copies: &[Copy]) -> anyhow::Result<bool> {
        let (local, remote): (Vec<_>, Vec<_>) = self
            .locations
            .iter()
            .partition(|location| location.is_local);
        let is_all_local = |copy: &Copy| copy.from.has_root() && copy.to.has_root();
        let fault = if local.is_empty() {
            return Ok(false);
        } else if remote.into_iter().any(Location::is_absolute) {
            "a host's path must be relative to its daemon's root"
        } else if copies.iter().any(is_all_local) {
            "a source and the target are both on this machine; write HOST:PATH, such as w1:logs"
        } else if self.follow.detach {
            "--detach cannot be used with a path on this machine, which this command reads or writes"
        } else {
            return Ok(true);
        };
        Err(bad_input(fault))
    }
}

impl Manner {
    fn into_options(self, client_paths: bool) -> anyhow::Result<Options> {
        Excludes::new(&self.exclude).map_err(bad_input)?;
        Ok(Options {
            incremental: self.incremental,
            checksum: self.checksum,
            delete: self.delete,
            dry_run: self.dry_run,
            follow_links: self.follow_links,
            keep_going: self.keep_going,
            growing: self.growing,
            exclude: self.exclude,
            client_paths,
        })
    }
}

/// Has local files go through this machine's daemon, so that their way is scheduled. With none, or
/// several, they go straight to or from a host of the copy.
async fn choose_hosts(client: &Client, copies: &mut [Copy]) {
    let own = client.local_host().await.ok();
    let mut entrance = own.clone();
    for copy in copies {
        if copy.from.has_root() {
            let entrance = entrance.get_or_insert_with(|| copy.destination.clone());
            copy.source.clone_from(entrance);
        } else if copy.to.has_root() {
            copy.destination
                .clone_from(own.as_ref().unwrap_or(&copy.source));
        }
    }
}
