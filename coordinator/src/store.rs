//! The coordinator's durable state, in one redb file.

mod jobs;
mod reading;
mod tables;
mod writing;

use std::{
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
};

use convoy_control::Saved;
use convoy_scheduler::Settings;
use redb::{Database, DatabaseError, StorageError};

const FILE: &str = "state.redb";
const CACHE: usize = 8 << 20;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("another coordinator is using {}; stop it, or give this one its own --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged ({cause}); restore it from a backup, or move it away to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {found}, which is newer than this release's {}; run the release that wrote it, or a later one",
        path.display(), tables::FORMAT
    )]
    Newer { path: PathBuf, found: u64 },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: String },
}

pub(crate) struct Store {
    database: Database,
    path: PathBuf,
    /// The settings that this coordinator was started with.
    launch: Settings,
}

impl Store {
    /// Also returns what was saved, and the settings if they were changed at run time since `launch` was last new.
    pub(crate) fn open(
        folder: &Path,
        launch: Settings,
    ) -> Result<(Self, Saved, Option<Settings>), StoreError> {
        let path = folder.join(FILE);
        // redb can panic on a file whose structure is damaged.
        catch_unwind(AssertUnwindSafe(|| Self::load(folder, &path, launch))).unwrap_or_else(|_| {
            Err(StoreError::Damaged {
                path,
                cause: "it cannot be parsed".into(),
            })
        })
    }

    fn load(
        folder: &Path,
        path: &Path,
        launch: Settings,
    ) -> Result<(Self, Saved, Option<Settings>), StoreError> {
        let io = |cause: String| StoreError::Io {
            path: path.into(),
            cause,
        };
        let damaged = |cause: String| StoreError::Damaged {
            path: path.into(),
            cause,
        };
        // The file holds the tokens of running coflows.
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(|error| io(error.to_string()))?;
        // redb would take an empty file for a new one, and all that was in it would be lost unremarked.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(damaged("it is empty".into()));
        }
        let opened = Database::builder()
            .set_cache_size(CACHE)
            .set_check_integrity_on_open(true)
            .create(path);
        let database = opened.map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => StoreError::InUse(folder.into()),
            DatabaseError::Storage(StorageError::Io(error)) if error.raw_os_error().is_some() => {
                io(error.to_string())
            }
            other => damaged(other.to_string()),
        })?;
        File::open(folder)
            .and_then(|folder| folder.sync_all())
            .map_err(|error| io(error.to_string()))?;

        let store = Self {
            database,
            path: path.into(),
            launch,
        };
        match store.format().map_err(|error| damaged(error.to_string()))? {
            None => store.initialize().map_err(|error| io(error.to_string()))?,
            Some(tables::FORMAT) => {}
            Some(0) => return Err(damaged("its format is 0".into())),
            Some(found) => {
                return Err(StoreError::Newer {
                    path: path.into(),
                    found,
                });
            }
        }
        let saved = store.saved().map_err(|error| damaged(error.to_string()))?;
        let changed = store
            .changed_settings()
            .map_err(|error| damaged(error.to_string()))?;
        if changed.is_none() {
            store
                .forget_settings()
                .map_err(|error| io(error.to_string()))?;
        }
        Ok((store, saved, changed))
    }

    /// Does blocking work with the store on another thread.
    pub(crate) async fn run<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let path = self.path.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&self)).await;
        outcome
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| StoreError::Io {
                path,
                cause: error.to_string(),
            })
    }
}
