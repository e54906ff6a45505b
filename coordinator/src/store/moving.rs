//! Copying a whole store: saving a backup, restoring one, and moving between redb and etcd.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use convoy_scheduler::Settings;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{
    FORMAT, StoreError,
    etcd_log::Prefix,
    image::Image,
    redb_file::{self, OpenFile},
    rows,
};
use crate::{
    Error,
    etcd::{EtcdConfig, EtcdThread, Member, Membership},
};

/// A coordinator that has been killed keeps the lead for this long after its lease, at most.
const LEASE_SLACK: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

/// Where a store is.
#[derive(Debug, Clone)]
pub enum Location {
    Folder(PathBuf),
    Etcd(EtcdConfig),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => {
                let whole = std::path::absolute(folder).unwrap_or_else(|_| folder.clone());
                whole.display().fmt(f)
            }
            Self::Etcd(config) => config.fmt(f),
        }
    }
}

/// What to do with a destination that already holds a state.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Overwrite {
    Refuse,
    Replace,
}

/// What a store held when it was copied.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Copied {
    pub running_coflows: usize,
    pub ended_coflows: usize,
    pub jobs: usize,
    pub tenants: usize,
}

/// Writes what the `Backup` call gave as a store in `folder`.
pub async fn save_backup(
    format: u64,
    pieces: &[u8],
    folder: &Path,
    overwrite: Overwrite,
) -> Result<Copied, Error> {
    if format != FORMAT {
        return Err(Error::Config(format!(
            "the coordinator's backup has format {format}, and this release's is {FORMAT}; use the \
             coordinator's release"
        )));
    }
    let image = Image::decode(pieces).map_err(unreadable)?;
    write(&image, &Location::Folder(folder.into()), overwrite).await
}

/// Copies a backup, which stays as it is.
pub async fn restore_store(
    backup: &Path,
    to: &Location,
    overwrite: Overwrite,
) -> Result<Copied, Error> {
    let image = open_source(backup)?.image()?;
    write(&image, to, overwrite).await
}

/// Copies a store, and marks the original so that no coordinator starts from it by mistake.
pub async fn move_store(
    from: &Location,
    to: &Location,
    overwrite: Overwrite,
) -> Result<Copied, Error> {
    match from {
        Location::Folder(folder) => {
            let file = open_source(folder)?;
            let copied = write(&file.image()?, to, overwrite).await?;
            redb_file::mark_moved(folder, &to.to_string())?;
            Ok(copied)
        }
        Location::Etcd(config) => {
            holding(config, async |prefix| {
                let image = prefix.image().await?;
                if image.is_empty() {
                    let cause = format!("there is no state under {config}; check --etcd-prefix");
                    return Err(Error::Config(cause));
                }
                let copied = write(&image, to, overwrite).await?;
                prefix.mark_moved(to.to_string()).await?;
                Ok(copied)
            })
            .await
        }
    }
}

fn open_source(folder: &Path) -> Result<OpenFile, Error> {
    if !redb_file::has_store(folder) {
        return Err(Error::Config(format!(
            "{} is not a folder with a state.redb; give a coordinator's --state-dir, or a backup",
            folder.display()
        )));
    }
    OpenFile::open(folder).map_err(|error| explain_use(error, folder))
}

async fn write(image: &Image, to: &Location, overwrite: Overwrite) -> Result<Copied, Error> {
    let contents = rows::contents(image, &Settings::default()).map_err(unreadable)?;
    let copied = Copied {
        running_coflows: contents.coflows.running.len(),
        ended_coflows: contents.coflows.ended.len(),
        jobs: contents.jobs.jobs.len(),
        tenants: contents.coflows.tenants.len(),
    };
    drop(contents);
    match to {
        Location::Folder(folder) => {
            // It is held open, so that no coordinator starts from it meanwhile.
            let _old = match redb_file::has_store(folder).then(|| OpenFile::open(folder)) {
                Some(Ok(old)) => check_vacant(old.image(), to, overwrite).map(|()| Some(old)),
                Some(Err(error @ StoreError::InUse(_))) => Err(explain_use(error, folder)),
                Some(Err(error)) => check_vacant(Err(error), to, overwrite).map(|()| None),
                None => Ok(None),
            }?;
            redb_file::replace(folder, image)?;
        }
        Location::Etcd(config) => {
            holding(config, async |prefix| {
                check_vacant(prefix.image().await, to, overwrite)?;
                Ok(prefix.replace(image).await?)
            })
            .await?;
        }
    }
    Ok(copied)
}

fn check_vacant(
    there: Result<Image, StoreError>,
    to: &Location,
    overwrite: Overwrite,
) -> Result<(), Error> {
    match there {
        Ok(image) if image.is_empty() => Ok(()),
        Err(StoreError::Moved { .. }) => Ok(()),
        Ok(_) | Err(StoreError::Damaged { .. } | StoreError::DamagedInEtcd { .. }) => {
            match overwrite {
                Overwrite::Replace => Ok(()),
                Overwrite::Refuse => Err(Error::Config(format!(
                    "{to} already holds a store; pass --replace to discard it"
                ))),
            }
        }
        Err(error) => Err(error.into()),
    }
}

/// Takes the lead for as long as `work` lasts, so that no coordinator has it.
async fn holding<T>(
    config: &EtcdConfig,
    work: impl AsyncFnOnce(Prefix) -> Result<T, Error>,
) -> Result<T, Error> {
    let thread = EtcdThread::start()?;
    let etcd = thread.connect(config).map_err(Error::Config)?;
    let membership = Membership::join(etcd, Member::default(), config.lease).await?;
    let deadline = Instant::now() + config.lease + LEASE_SLACK;
    let fence = loop {
        let roster = membership.roster().await?;
        if roster.leader.is_none()
            && let Some(fence) = membership.campaign(&roster).await?
        {
            break fence;
        }
        if let Some(leader) = roster.leader.filter(|_| Instant::now() > deadline) {
            let holder = match &*leader.address {
                "" => "`convoy store`".to_owned(),
                address => format!("the coordinator at {address}"),
            };
            let cause =
                format!("{config} is in use by {holder}; stop all of its coordinators first");
            return Err(StoreError::Etcd(cause).into());
        }
        sleep(POLL).await;
    };
    let config = Arc::new(config.clone());
    let outcome = work(Prefix { fence, config }).await;
    // If this fails, coordinators wait for the lease to run out.
    let _ = membership.revoke().await;
    outcome
}

fn explain_use(error: StoreError, folder: &Path) -> Error {
    match error {
        StoreError::InUse(_) => Error::Store(StoreError::Io {
            path: folder.into(),
            cause: "a coordinator or this command has it open; stop that coordinator first".into(),
        }),
        other => other.into(),
    }
}

fn unreadable(cause: impl fmt::Display) -> Error {
    Error::Config(format!("the store to be copied is damaged ({cause})"))
}
