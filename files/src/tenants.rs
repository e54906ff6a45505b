//! Each tenant's folder, which is a root of its own.

use std::io;
use std::path::Path;

use crate::error::{Context, Error};
use crate::paths::{is_plain, parent};
use crate::root::Root;

/// The folder in a root that holds one for each tenant.
const TENANTS: &str = "tenants";

impl Root {
    /// The tenant's folder, which is made if it is missing. No link is followed to it.
    pub fn of_tenant(&self, name: &str) -> Result<Self, Error> {
        let path = Path::new(TENANTS).join(name);
        if !is_plain(name.as_bytes()) {
            return Err(io::Error::from(io::ErrorKind::InvalidFilename)).cannot("open", &path);
        }
        let root = self.current();
        root.make_if_missing(Path::new(TENANTS))?;
        root.make_if_missing(&path)?;
        let dir = root.descend(&path).cannot("open", &path)?;
        let mut folders = self.tenants.lock();
        // Clones share what they know of writers, so one is kept for each tenant.
        let folder = folders
            .entry(name.to_owned())
            .or_insert_with(|| Self::at(dir, &root.path.join(&path)));
        Ok(folder.clone())
    }

    /// The folders that are there.
    pub fn of_all_tenants(&self) -> Vec<Self> {
        let entries = self
            .current()
            .descend(Path::new(TENANTS))
            .and_then(|dir| dir.entries());
        let names = entries
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names
            .filter_map(|name| self.of_tenant(name.to_str()?).ok())
            .collect()
    }

    fn make_if_missing(&self, path: &Path) -> Result<(), Error> {
        if self.descend(path).is_ok() {
            return Ok(());
        }
        match self.dir.create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => {
                made.cannot("make", path)?;
                self.sync_directory(parent(path))
            }
        }
    }
}
