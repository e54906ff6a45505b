//! The store in one redb file.

mod reading;
mod tables;
mod writing;

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use convoy_control::{CoflowId, log::Entry};
use convoy_scheduler::Settings;
use redb::{Database, DatabaseError, ReadableDatabase, StorageError};

pub(super) use self::tables::FORMAT;
use super::{Contents, FlowPage, Store, StoreError};

const FILE: &str = "state.redb";
/// A new store has this name until it is whole.
const DRAFT: &str = "state.redb.new";
const CACHE_BYTES: usize = 8 << 20;
/// Only its owner may enter the folder: the file holds the tokens of running coflows.
const FOLDER_MODE: u32 = 0o700;

/// The result of work on the database, whose errors the caller tells apart by what it was doing.
type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) struct RedbFile {
    database: Database,
    path: PathBuf,
    /// The settings that this coordinator was started with.
    launch_settings: Settings,
}

impl RedbFile {
    /// Opens the store in `folder`, and makes one if there is none.
    pub(crate) fn open(
        folder: &Path,
        launch_settings: Settings,
    ) -> Result<(Self, Contents), StoreError> {
        let path = folder.join(FILE);
        create_if_missing(folder, &path)?;
        // redb can panic on a file whose structure is damaged.
        let loaded = catch_unwind(AssertUnwindSafe(|| {
            Self::load(folder, &path, launch_settings)
        }));
        loaded.unwrap_or_else(|_| Err(damaged(&path, "it cannot be parsed")))
    }

    fn load(
        folder: &Path,
        path: &Path,
        launch_settings: Settings,
    ) -> Result<(Self, Contents), StoreError> {
        // redb would take an empty file for a new one, and all that was in it would be lost
        // unremarked.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(damaged(path, "it is empty"));
        }
        let mut builder = Database::builder();
        builder
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true);
        let database = builder.create(path).map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => StoreError::InUse(folder.into()),
            DatabaseError::Storage(StorageError::Io(error)) if error.raw_os_error().is_some() => {
                unusable(path, error)
            }
            other => damaged(path, other),
        })?;

        match reading::format(&database).map_err(|error| damaged(path, error))? {
            // An earlier release made the file, and stopped before it had written anything.
            None => writing::initialize(&database).map_err(|error| unusable(path, error))?,
            Some(FORMAT) => {}
            Some(0) => return Err(damaged(path, "its format is 0")),
            Some(found) => {
                return Err(StoreError::Newer {
                    path: path.into(),
                    found,
                });
            }
        }
        let contents =
            reading::contents(&database, &launch_settings).map_err(|error| damaged(path, error))?;
        if contents.changed_settings.is_none() {
            writing::forget_settings(&database).map_err(|error| unusable(path, error))?;
        }
        Ok((
            Self {
                database,
                path: path.into(),
                launch_settings,
            },
            contents,
        ))
    }
}

impl Store for RedbFile {
    fn write(&self, entries: Vec<Entry>) -> Result<(), StoreError> {
        writing::apply(&self.database, entries, &self.launch_settings)
            .map_err(|error| unusable(&self.path, error))
    }

    fn flows(&self, id: CoflowId, first: u32, count: u32) -> Result<FlowPage, StoreError> {
        let transaction = self
            .database
            .begin_read()
            .map_err(|error| unusable(&self.path, error))?;
        let read = || -> Fallible<FlowPage> {
            Ok(FlowPage {
                flows: reading::flows(&transaction, id, first, count)?,
                relays: reading::relays(&transaction, id, first..first.saturating_add(count))?,
            })
        };
        read().map_err(|error| unusable(&self.path, error))
    }
}

/// A new store gets its name only once it is whole, so that a first start that fails or is killed
/// leaves nothing that looks like a damaged one.
fn create_if_missing(folder: &Path, path: &Path) -> Result<(), StoreError> {
    let cannot = |error: io::Error| unusable(path, error);
    DirBuilder::new()
        .recursive(true)
        .mode(FOLDER_MODE)
        .create(folder)
        .map_err(cannot)?;
    let directory = File::open(folder).map_err(cannot)?;
    // A file system with no locks on folders loses only this guard against two first starts.
    if let Err(TryLockError::WouldBlock) = directory.try_lock() {
        return Err(StoreError::InUse(folder.into()));
    }
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let draft = folder.join(DRAFT);
    if let Err(error) = write_draft(&draft) {
        // The next start overwrites it anyway; this only gives the space back.
        let _ = fs::remove_file(&draft);
        return Err(unusable(path, error));
    }
    fs::rename(&draft, path).map_err(cannot)?;
    directory.sync_all().map_err(cannot)
}

fn write_draft(path: &Path) -> Fallible<()> {
    // This empties what an earlier start may have left.
    File::create(path)?;
    writing::initialize(&Database::create(path)?)
}

fn damaged(path: &Path, cause: impl Display) -> StoreError {
    StoreError::Damaged {
        path: path.into(),
        cause: cause.to_string(),
    }
}

fn unusable(path: &Path, cause: impl Display) -> StoreError {
    StoreError::Io {
        path: path.into(),
        cause: cause.to_string(),
    }
}
