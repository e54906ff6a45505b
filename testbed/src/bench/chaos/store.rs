//! Copies of the coordinator's store, to put back later.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Instant,
};

pub(super) struct Backup {
    pub(super) taken: Instant,
    folder: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Backup {
    /// The coordinator must be dead or stopped.
    pub(super) fn take(folder: &Path) -> io::Result<Self> {
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let content = fs::read(&path)?;
            files.push((path, content));
        }
        Ok(Self {
            taken: Instant::now(),
            folder: folder.into(),
            files,
        })
    }

    /// The coordinator must be dead.
    pub(super) fn restore(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            fs::remove_file(entry?.path())?;
        }
        for (path, content) in &self.files {
            fs::write(path, content)?;
        }
        Ok(())
    }
}
