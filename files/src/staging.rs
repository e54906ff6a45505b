//! What a transfer keeps on disk between attempts.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use twox_hash::XxHash3_64;

use crate::attempt::Attempt;
use crate::error::{Context, Error, if_present};
use crate::format::Position;
use crate::root::{LastDir, RESERVED, Root, Unlock, as_path, is_plain, last_name, open_in, parent};

const PROGRESS: &str = "progress";
const STAGED: &str = "staged";
const OWNER: &str = "owner";
const AS_TARGET: &str = "as-target";

pub(crate) struct Staging {
    root: Root,
    folder: PathBuf,
    /// The start of the name of each file that this transfer stages.
    stem: String,
    /// The list of staged files, open until the end of the call.
    list: Option<File>,
}

impl Staging {
    pub(crate) fn of(root: &Root, transfer: &str) -> Result<Self, Error> {
        if !is_plain(transfer.as_bytes()) {
            return Err(Error::TransferId(transfer.into()));
        }
        let stem = format!(
            "{RESERVED}-{:016x}-",
            XxHash3_64::oneshot(transfer.as_bytes())
        );
        Ok(Self {
            root: root.clone(),
            folder: Path::new(RESERVED).join(transfer),
            stem,
            list: None,
        })
    }

    /// Finds what can be resumed, and removes every other staged file.
    pub(crate) fn recover(&mut self) -> Result<Position, Error> {
        // The discard of another transfer can remove the shared parent just as it is needed.
        let create = || self.root.dir.create_dir_all(&self.folder);
        (0..8)
            .fold(create(), |made, _| made.or_else(|_| create()))
            .cannot("create", &self.folder)?;

        let owner = self.open(OWNER, OFlags::empty())?;
        owner
            .write_all_at(&self.root.attempts.mark(), 0)
            .cannot("write", &self.folder)?;

        let held = Position::from_token(&self.read(PROGRESS)?);
        let name = self.name(held.entries);
        let partial = held.prefix.map_or(Ok(None), |prefix| {
            let found = self
                .staged()?
                .into_iter()
                .find(|path| last_name(path) == name.as_str());
            Ok::<_, Error>(found.filter(|path| self.cut(path, prefix.length).unwrap_or(false)))
        })?;
        self.remove_staged(partial.as_deref())?;
        Ok(if partial.is_some() {
            held
        } else {
            held.without_prefix()
        })
    }

    /// False once another process has taken the transfer over, as a daemon does from a frozen one.
    pub(crate) fn is_ours(&self) -> Result<bool, Error> {
        Ok(self.read(OWNER)? == self.root.attempts.mark())
    }

    /// Cuts a staged file back to `length`, if it holds that much.
    fn cut(&self, path: &Path, length: u64) -> std::io::Result<bool> {
        let file = open_in(
            &self.root.descend(parent(path), Unlock::Never)?,
            last_name(path),
            OFlags::RDWR,
        )?;
        Ok(file.metadata()?.len() >= length && file.set_len(length).is_ok())
    }

    /// The name under which entry number `index` is staged.
    pub(crate) fn name(&self, index: u64) -> String {
        format!("{}{index}", self.stem)
    }

    /// Lists a file before it is staged, so that it can always be found and removed.
    pub(crate) fn note(&mut self, staged: &Path) -> Result<(), Error> {
        let list = match self.list.take() {
            Some(list) => list,
            None => self.open(STAGED, OFlags::APPEND)?,
        };
        let line = [staged.as_os_str().as_bytes(), b"\0"].concat();
        self.list
            .insert(list)
            .write_all(&line)
            .cannot("write", &self.folder)
    }

    /// Empties the list, once nothing on it is staged any more.
    pub(crate) fn forget_staged(&mut self) -> Result<(), Error> {
        self.close();
        let path = self.folder.join(STAGED);
        if_present(self.root.dir.remove_file(&path).cannot("remove", &path)).map(drop)
    }

    pub(crate) fn remove_staged(&mut self, except: Option<&Path>) -> Result<(), Error> {
        let mut last = LastDir::default();
        for path in self
            .staged()?
            .iter()
            .filter(|path| Some(path.as_path()) != except)
        {
            let removed = last
                .holding(&self.root, path, Unlock::Never)
                .and_then(|dir| dir.remove_file(last_name(path)));
            if_present(removed.cannot("remove", path))?;
        }
        if except.is_none() {
            self.forget_staged()
        } else {
            Ok(())
        }
    }

    /// Not synced: a position that is lost costs only time, and a prefix is checked before it counts.
    pub(crate) fn save(&self, position: Position) -> Result<(), Error> {
        self.open(PROGRESS, OFlags::empty())?
            .write_all_at(&position.token(), 0)
            .cannot("write", &self.folder)
    }

    pub(crate) fn is_as_target(&self) -> Result<bool, Error> {
        self.root
            .dir
            .try_exists(self.folder.join(AS_TARGET))
            .cannot("read", &self.folder)
    }

    /// Synced before the target exists, or a later attempt could take it for a directory to copy into.
    pub(crate) fn mark_as_target(&self) -> Result<(), Error> {
        self.open(AS_TARGET, OFlags::empty())?
            .sync_all()
            .cannot("sync", &self.folder)?;
        self.folder
            .ancestors()
            .try_for_each(|dir| self.root.sync_directory(dir))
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
        Ok(if_present(self.root.dir.read(&path).cannot("read", &path))?.unwrap_or_default())
    }

    fn open(&self, name: &str, flags: OFlags) -> Result<File, Error> {
        let flags = flags | OFlags::WRONLY | OFlags::CREATE;
        let folder = self.root.descend(&self.folder, Unlock::Never);
        folder
            .and_then(|folder| open_in(&folder, name.as_ref(), flags))
            .cannot("write", &self.folder)
    }
}

/// The transfers that have something on disk.
pub(crate) fn transfers(root: &Root) -> Result<Vec<String>, Error> {
    let path = Path::new(RESERVED);
    let entries = if_present(root.dir.read_dir(path).cannot("list", path))?
        .into_iter()
        .flatten();
    entries
        .map(|entry| {
            Ok(entry
                .cannot("list", path)?
                .file_name()
                .to_string_lossy()
                .into_owned())
        })
        .collect()
}

pub(crate) fn discard(root: &Root, transfer: &str) -> Result<(), Error> {
    let mut staging = Staging::of(root, transfer)?;
    let attempt = Attempt::begin(&root.attempts, transfer);
    let _turn = attempt.turn.lock();
    staging.remove_staged(None)?;
    if_present(
        root.dir
            .remove_dir_all(&staging.folder)
            .cannot("remove", &staging.folder),
    )?;
    // Fails, as it should, while other transfers are using it.
    let _ = root.dir.remove_dir(RESERVED);
    Ok(())
}
