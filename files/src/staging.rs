//! What a transfer keeps on disk between attempts.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use twox_hash::XxHash3_64;

use crate::cursor::{Cursor, Unlock};
use crate::durable;
use crate::error::{Context, Error, if_present};
use crate::format::Position;
use crate::paths::{RESERVED, as_path, is_plain, last_name, parent};
use crate::root::{Root, open_in};

/// The discard of another transfer can remove the shared parent folder just as it is needed.
const CREATE_RETRIES: usize = 8;

const PROGRESS: &str = "progress";
const STAGED: &str = "staged";
const OWNER: &str = "owner";
const AS_TARGET: &str = "as-target";

pub(crate) struct Staging {
    root: Root,
    folder: PathBuf,
    /// The start of the name of each file that this transfer stages.
    stem: String,
    /// The list of staged files, while it is open.
    list: Option<File>,
}

impl Staging {
    pub(crate) fn of(root: &Root, transfer: &str) -> Result<Self, Error> {
        if !is_plain(transfer.as_bytes()) {
            return Err(Error::TransferId(transfer.into()));
        }
        let hash = XxHash3_64::oneshot(transfer.as_bytes());
        let stem = format!("{RESERVED}-{hash:016x}-");
        Ok(Self {
            root: root.clone(),
            folder: Path::new(RESERVED).join(transfer),
            stem,
            list: None,
        })
    }

    /// The same transfer's, with no descriptor open.
    pub(crate) fn reopened(&self) -> Self {
        Self {
            root: self.root.clone(),
            folder: self.folder.clone(),
            stem: self.stem.clone(),
            list: None,
        }
    }

    /// Finds what can be resumed, and removes every other staged file.
    pub(crate) fn recover(&mut self) -> Result<Position, Error> {
        self.create_folder().cannot("create", &self.folder)?;
        self.overwrite(OWNER, &self.root.attempts.mark())?;
        let held = Position::from_token(&self.read(PROGRESS)?);
        let partial = self.keep_prefix(held)?;
        self.remove_staged(partial.as_deref())?;
        match partial {
            Some(_) => Ok(held),
            None => Ok(held.without_prefix()),
        }
    }

    fn create_folder(&self) -> io::Result<()> {
        for _ in 0..CREATE_RETRIES {
            if self.root.dir.create_dir_all(&self.folder).is_ok() {
                return Ok(());
            }
        }
        self.root.dir.create_dir_all(&self.folder)
    }

    /// Cuts the file that was arriving back to the prefix in `held`, and returns its staged path.
    fn keep_prefix(&self, held: Position) -> Result<Option<PathBuf>, Error> {
        let Some(prefix) = held.prefix else {
            return Ok(None);
        };
        let name = self.name(held.entries);
        let staged = self.staged()?;
        let Some(path) = staged
            .into_iter()
            .find(|path| last_name(path) == name.as_str())
        else {
            return Ok(None);
        };
        // A file that cannot be cut is sent again.
        let is_cut = self.cut(&path, prefix.length).is_ok();
        Ok(is_cut.then_some(path))
    }

    /// Cuts a staged file back to `length`, and fails if it holds less.
    fn cut(&self, path: &Path, length: u64) -> io::Result<()> {
        let dir = self.root.descend(parent(path))?;
        let file = open_in(&dir, last_name(path), OFlags::RDWR)?;
        if file.metadata()?.len() < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        file.set_len(length)?;
        durable::close(file)
    }

    /// False once another process has taken the transfer over, as a daemon does from a frozen one.
    pub(crate) fn is_ours(&self) -> Result<bool, Error> {
        Ok(self.read(OWNER)? == self.root.attempts.mark())
    }

    /// The name under which entry number `index` is staged.
    pub(crate) fn name(&self, index: u64) -> String {
        format!("{}{index}", self.stem)
    }

    /// Lists a file before it is staged, so that it can always be found and removed.
    pub(crate) fn note(&mut self, staged: &Path) -> Result<(), Error> {
        let mut list = match self.list.take() {
            Some(list) => list,
            None => self.open(STAGED, OFlags::APPEND)?,
        };
        let line = [staged.as_os_str().as_bytes(), b"\0"].concat();
        list.write_all(&line).cannot("write", &self.folder)?;
        self.list = Some(list);
        Ok(())
    }

    /// Empties the list, once nothing on it is staged any more.
    pub(crate) fn forget_staged(&mut self) -> Result<(), Error> {
        self.close();
        let path = self.folder.join(STAGED);
        if_present(self.root.dir.remove_file(&path).cannot("remove", &path))?;
        Ok(())
    }

    pub(crate) fn remove_staged(&mut self, except: Option<&Path>) -> Result<(), Error> {
        let mut cursor = Cursor::default();
        for path in self.staged()? {
            if Some(path.as_path()) == except {
                continue;
            }
            let dir = cursor.holding(&self.root, &path, Unlock::Never);
            let removed = dir.and_then(|dir| dir.remove_file(last_name(&path)));
            if_present(removed.cannot("remove", &path))?;
        }
        if except.is_none() {
            self.forget_staged()?;
        }
        Ok(())
    }

    /// Removes the staged files, and all that is remembered of the transfer.
    pub(crate) fn remove_all(mut self) -> Result<(), Error> {
        self.remove_staged(None)?;
        let removed = self.root.dir.remove_dir_all(&self.folder);
        if_present(removed.cannot("remove", &self.folder))?;
        // Fails, as it should, while other transfers are using it.
        let _ = self.root.dir.remove_dir(RESERVED);
        Ok(())
    }

    /// Not synced: a position that is lost costs only time, and a prefix is checked before it
    /// counts.
    pub(crate) fn save(&self, position: Position) -> Result<(), Error> {
        self.overwrite(PROGRESS, &position.token())
    }

    pub(crate) fn is_as_target(&self) -> Result<bool, Error> {
        self.root
            .dir
            .try_exists(self.folder.join(AS_TARGET))
            .cannot("read", &self.folder)
    }

    /// Synced before the target exists, or a later attempt could take it for a directory to copy
    /// into.
    pub(crate) fn mark_as_target(&self) -> Result<(), Error> {
        self.open(AS_TARGET, OFlags::empty())?
            .sync_all()
            .cannot("sync", &self.folder)?;
        for dir in self.folder.ancestors() {
            self.root.sync_directory(dir)?;
        }
        Ok(())
    }

    pub(crate) fn close(&mut self) {
        self.list = None;
    }

    fn staged(&self) -> Result<Vec<PathBuf>, Error> {
        let list = self.read(STAGED)?;
        let paths = list.split(|byte| *byte == 0).map(as_path);
        let ours =
            paths.filter(|path| last_name(path).as_bytes().starts_with(self.stem.as_bytes()));
        Ok(ours.map(PathBuf::from).collect())
    }

    fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let path = self.folder.join(name);
        let bytes = if_present(self.root.dir.read(&path).cannot("read", &path))?;
        Ok(bytes.unwrap_or_default())
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let file = self.open(name, OFlags::empty())?;
        file.write_all_at(bytes, 0).cannot("write", &self.folder)
    }

    fn open(&self, name: &str, flags: OFlags) -> Result<File, Error> {
        let flags = flags | OFlags::WRONLY | OFlags::CREATE;
        let folder = self.root.descend(&self.folder);
        folder
            .and_then(|folder| open_in(&folder, name.as_ref(), flags))
            .cannot("write", &self.folder)
    }
}
