//! Decides where a source goes, as `cp -r` does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, if_present};
use crate::format::{Header, Kind};
use crate::paths::{below, is_plain, last_name, parent, refuse_reserved, typed_ending};
use crate::root::{Root, Unlock};
use crate::staging::Staging;

/// Where the user asked for the copy to go.
pub(crate) struct Target {
    pub(crate) path: PathBuf,
    /// Whether the source goes inside `path`, rather than taking its name.
    into: bool,
}

/// Where the source itself goes.
pub(crate) struct Destination {
    pub(crate) top: PathBuf,
    /// Whether `top` is a directory that only receives contents, and so keeps its own mode.
    pub(crate) contents_only: bool,
}

impl Destination {
    pub(crate) fn unlock(&self) -> Unlock {
        let depth = self.top.components().count();
        if self.contents_only {
            Unlock::FromDepth(depth + 1)
        } else {
            Unlock::FromDepth(depth)
        }
    }
}

impl Target {
    pub(crate) fn new(
        root: &Root,
        staging: &Staging,
        path: &Path,
        into_directory: bool,
    ) -> Result<Self, Error> {
        refuse_reserved(path)?;
        let into = if staging.is_as_target()? {
            // An earlier attempt may have made the directory that is there now.
            false
        } else {
            let is_directory = if_present(root.resolve(path))?.is_some();
            let typed_as_directory = !is_plain(typed_ending(path));
            is_directory || typed_as_directory || into_directory
        };
        if !into {
            root.resolve(parent(path))?;
        }
        Ok(Self {
            path: path.into(),
            into,
        })
    }

    pub(crate) fn place(
        &self,
        root: &Root,
        staging: &Staging,
        header: &Header,
    ) -> Result<Destination, Error> {
        if self.into {
            let top = below(&create_directory(root, &self.path)?, &header.name);
            return Ok(Destination {
                top,
                contents_only: header.name.is_empty(),
            });
        }
        if header.kind() != Kind::File {
            staging.mark_as_target()?;
        }
        let holder = root.resolve(parent(&self.path))?;
        Ok(Destination {
            top: holder.join(last_name(&self.path)),
            contents_only: false,
        })
    }
}

/// Resolves a directory, creating it and its parents if they are missing.
fn create_directory(root: &Root, path: &Path) -> Result<PathBuf, Error> {
    let mut missing = Vec::new();
    for ancestor in path.ancestors() {
        if if_present(root.resolve(ancestor))?.is_some() {
            break;
        }
        missing.push(ancestor);
    }
    for directory in missing.into_iter().rev() {
        let holder = root.resolve(parent(directory))?;
        match root.dir.create_dir(holder.join(last_name(directory))) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => other.cannot("create", directory)?,
        }
        root.sync_directory(&holder)?;
    }
    root.resolve(path)
}
