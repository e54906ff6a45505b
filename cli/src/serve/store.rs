//! `convoy store`.

use std::path::PathBuf;

use convoy_coordinator::{Copied, Location, Overwrite, move_store, restore_store, save_backup};

use super::{coordinator::classify, etcd::EtcdOptions};
use crate::{connect::Connect, exit::bad_input, output, process};

/// Back up the coordinator's store, restore it, or move it between a folder and etcd
#[derive(clap::Args)]
#[command(after_help = "Examples:
  convoy store backup backups/monday
  convoy store restore backups/monday --to /var/lib/convoy --replace
  convoy store move /var/lib/convoy --to http://e1:2379,http://e2:2379,http://e3:2379")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Discard the store that the destination holds
    #[arg(long, global = true)]
    replace: bool,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy the store of a running coordinator into a folder, which can serve as a --state-dir
    #[command(after_help = "Example:\n  convoy store backup backups/monday")]
    Backup {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Copy a backup to where the coordinators, which must be stopped, will start from it
    #[command(after_help = "Example:\n  convoy store restore backups/monday --to http://e1:2379")]
    Restore {
        #[arg(value_name = "DIR")]
        backup: PathBuf,
        #[command(flatten)]
        destination: Destination,
    },
    /// Move the store of stopped coordinators. None will start from the old place again
    #[command(after_help = "Example:\n  convoy store move /var/lib/convoy --to http://e1:2379")]
    Move {
        /// A --state-dir, or etcd's URLs
        #[arg(value_name = "DIR | URL[,...]")]
        from: String,
        #[command(flatten)]
        destination: Destination,
    },
}

#[derive(clap::Args)]
struct Destination {
    /// A --state-dir, or etcd's URLs
    #[arg(long, value_name = "DIR | URL[,...]")]
    to: String,
    #[command(flatten)]
    etcd: EtcdOptions,
}

impl Args {
    pub(super) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let overwrite = match self.replace {
            true => Overwrite::Replace,
            false => Overwrite::Refuse,
        };
        let (copied, to) = process::block_on(self.command.run(overwrite, connect))?;
        if self.json {
            return output::json(&copied);
        }
        output::line(format_args!(
            "{to} now holds the store (running coflows: {}, results: {}, jobs: {}, tenants: {})",
            copied.running_coflows, copied.ended_coflows, copied.jobs, copied.tenants
        ))
    }
}

impl Command {
    async fn run(
        self,
        overwrite: Overwrite,
        connect: &Connect,
    ) -> anyhow::Result<(Copied, Location)> {
        let (copied, to) = match self {
            Self::Backup { folder } => {
                let (format, pieces) = connect.client().await?.backup().await?;
                let copied = save_backup(format, &pieces, &folder, overwrite).await;
                (copied, Location::Folder(folder))
            }
            Self::Restore {
                backup,
                destination,
            } => {
                let to = locate(&destination.to, &destination.etcd)?;
                (restore_store(&backup, &to, overwrite).await, to)
            }
            Self::Move { from, destination } => {
                let from = locate(&from, &destination.etcd)?;
                let to = locate(&destination.to, &destination.etcd)?;
                (move_store(&from, &to, overwrite).await, to)
            }
        };
        Ok((copied.map_err(classify)?, to))
    }
}

fn locate(place: &str, etcd: &EtcdOptions) -> anyhow::Result<Location> {
    if place.contains("://") {
        return etcd.config(place).map(Location::Etcd);
    }
    if !place.contains('/') && convoy_transport::leader::check_addresses(place).is_ok() {
        return Err(bad_input(format!(
            "{place:?} could be etcd or a folder; write http://{place} or ./{place}"
        )));
    }
    Ok(Location::Folder(place.into()))
}
