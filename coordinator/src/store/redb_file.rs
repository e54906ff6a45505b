//! The store in one redb file.

mod tables;

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    ops::RangeInclusive,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use convoy_control::{CoflowId, log::Entry};
use convoy_scheduler::Settings;
use redb::{Database, DatabaseError, ReadTransaction, ReadableDatabase, StorageError};

use super::{
    Contents, FlowPage, Store, StoreError,
    image::Image,
    rows::{self, Change, FORMAT, Fallible},
};

const FILE: &str = "state.redb";
/// A new store has this name until it is whole.
const DRAFT: &str = "state.redb.new";
/// Says where the state has been moved to. No coordinator starts in a folder that has it.
const MOVED: &str = "moved";
const CACHE_BYTES: usize = 8 << 20;
/// The file holds the tokens of running coflows, so it and a new folder are only for their owner.
const FOLDER_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;

pub(crate) struct RedbFile {
    file: OpenFile,
    /// The settings that this coordinator was started with.
    launch_settings: Settings,
}

impl RedbFile {
    /// Opens the store in `folder`, and makes one if there is none.
    pub(crate) fn open(
        folder: &Path,
        launch_settings: Settings,
    ) -> Result<(Self, Contents), StoreError> {
        create_if_missing(folder)?;
        let file = OpenFile::open(folder)?;
        let contents = file.check(|rows| rows::contents(rows, &launch_settings))?;
        if contents.has_outdated_settings {
            file.apply(Ok(rows::forgetting_settings()))?;
        }
        let store = Self {
            file,
            launch_settings,
        };
        Ok((store, contents))
    }
}

impl Store for RedbFile {
    fn write(&self, entries: Vec<Entry>) -> Result<(), StoreError> {
        self.file
            .apply(rows::changes(entries, &self.launch_settings))
    }

    fn flows(&self, id: CoflowId, indexes: RangeInclusive<u32>) -> Result<FlowPage, StoreError> {
        let page = self.file.read(|rows| rows::flow_page(rows, id, indexes));
        page.map_err(|error| unusable(&self.file.path, error))
    }

    fn image(&self) -> Result<Image, StoreError> {
        self.file.image()
    }
}

/// A store's file, which nobody else can open meanwhile.
pub(super) struct OpenFile {
    database: Database,
    path: PathBuf,
}

impl OpenFile {
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join(FILE);
        if let Ok(destination) = fs::read_to_string(folder.join(MOVED)) {
            return Err(StoreError::Moved {
                store: folder.display().to_string(),
                destination: destination.trim_end().into(),
            });
        }
        // redb would take an empty file for a new one, and all that was in it would be lost
        // unremarked.
        let metadata = path.metadata().map_err(|error| unusable(&path, error))?;
        if metadata.len() == 0 {
            return Err(damaged(&path, "it is empty"));
        }
        let database = unless_it_panics(&path, || load(folder, &path))?;
        Ok(Self { database, path })
    }

    pub(super) fn image(&self) -> Result<Image, StoreError> {
        self.check(|rows| Image::of(rows))
    }

    /// Reads rows that may be damaged.
    fn check<T>(
        &self,
        read: impl FnOnce(&ReadTransaction) -> Fallible<T>,
    ) -> Result<T, StoreError> {
        unless_it_panics(&self.path, || {
            self.read(read).map_err(|error| damaged(&self.path, error))
        })
    }

    fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Fallible<T>) -> Fallible<T> {
        read(&self.database.begin_read()?)
    }

    fn apply(&self, changes: Fallible<Vec<Change>>) -> Result<(), StoreError> {
        let applied = changes.and_then(|changes| tables::apply(&self.database, changes));
        applied.map_err(|error| unusable(&self.path, error))
    }
}

/// redb can panic on a file whose structure is damaged.
fn unless_it_panics<T>(
    path: &Path,
    work: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(damaged(path, "it cannot be parsed")))
}

fn load(folder: &Path, path: &Path) -> Result<Database, StoreError> {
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
    match tables::format(&database).map_err(|error| damaged(path, error))? {
        // An earlier release made the file, and stopped before it had written anything.
        None => tables::initialize(&database).map_err(|error| unusable(path, error))?,
        Some(FORMAT) => {}
        Some(0) => return Err(damaged(path, "its format is 0")),
        Some(found) => {
            return Err(StoreError::Newer {
                path: path.into(),
                found,
            });
        }
    }
    Ok(database)
}

pub(super) fn has_store(folder: &Path) -> bool {
    folder.join(FILE).symlink_metadata().is_ok()
}

/// Whether the folder has a store that has not been moved elsewhere.
pub(crate) fn has_live_store(folder: &Path) -> bool {
    has_store(folder) && !folder.join(MOVED).exists()
}

fn create_if_missing(folder: &Path) -> Result<(), StoreError> {
    let directory = lock_folder(folder)?;
    if has_store(folder) {
        return Ok(());
    }
    write_file(folder, &directory, &Image::default())
}

/// Puts `image` in the place of whatever store the folder has.
pub(super) fn replace(folder: &Path, image: &Image) -> Result<(), StoreError> {
    let directory = lock_folder(folder)?;
    write_file(folder, &directory, image)?;
    let mark = folder.join(MOVED);
    if mark.exists() {
        let removed = fs::remove_file(&mark).and_then(|()| directory.sync_all());
        removed.map_err(|error| unusable(&mark, error))?;
    }
    Ok(())
}

pub(super) fn mark_moved(folder: &Path, destination: &str) -> Result<(), StoreError> {
    let mark = folder.join(MOVED);
    let write = || {
        let mut file = File::create(&mark)?;
        writeln!(file, "{destination}")?;
        file.sync_all()?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|error| unusable(&mark, error))
}

/// Makes the folder, if there is none. The lock lasts until the result is dropped.
fn lock_folder(folder: &Path) -> Result<File, StoreError> {
    let cannot = |error: io::Error| unusable(&folder.join(FILE), error);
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
    Ok(directory)
}

/// A new store gets its name only once it is whole, so that a first start that fails or is killed
/// leaves nothing that looks like a damaged one.
fn write_file(folder: &Path, directory: &File, image: &Image) -> Result<(), StoreError> {
    let path = folder.join(FILE);
    let draft = folder.join(DRAFT);
    if let Err(error) = write_draft(&draft, image) {
        // The next start overwrites it anyway; this only gives the space back.
        let _ = fs::remove_file(&draft);
        return Err(unusable(&path, error));
    }
    let renamed = fs::rename(&draft, &path).and_then(|()| directory.sync_all());
    renamed.map_err(|error| unusable(&path, error))
}

fn write_draft(path: &Path, image: &Image) -> Fallible<()> {
    // This empties what an earlier start may have left.
    File::create(path)?.set_permissions(Permissions::from_mode(FILE_MODE))?;
    let database = Database::create(path)?;
    tables::initialize(&database)?;
    if image.is_empty() {
        return Ok(());
    }
    tables::apply(&database, image.rows()?)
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
