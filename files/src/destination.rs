//! Decides where a source goes, as `cp -r` does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::cursor::Unlock;
use crate::error::{Context, Error, if_present};
use crate::format::{Header, Kind};
use crate::listing::locate;
use crate::paths::{below, is_plain, last_name, parent, refuse_reserved, typed_ending};
use crate::pattern::expand;
use crate::root::Root;
use crate::staging::Staging;
use crate::writer::Terms;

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

    /// Decides where the source goes, and unless this is a dry run, makes the directory for it.
    pub(crate) fn place(
        &self,
        root: &Root,
        staging: &Staging,
        header: &Header,
        terms: &Terms,
    ) -> Result<Destination, Error> {
        let mut top = match self.into {
            true => below(&root.resolve_existing(&self.path)?, &header.name),
            false => root
                .resolve(parent(&self.path))?
                .join(last_name(&self.path)),
        };
        if let Some(source) = &terms.own_source {
            refuse_overlap(root, source, &top, header, terms)?;
        }
        if !terms.options.dry_run {
            if self.into {
                top = below(&create_directory(root, &self.path)?, &header.name);
            } else if header.kind() != Kind::File {
                staging.mark_as_target()?;
            }
        }
        Ok(Destination {
            top,
            contents_only: self.into && header.name.is_empty(),
        })
    }
}

/// Refuses a copy to `top` that would write into its own `source`, or delete it.
fn refuse_overlap(
    root: &Root,
    source: &Path,
    top: &Path,
    header: &Header,
    terms: &Terms,
) -> Result<(), Error> {
    let mut copies = Vec::new();
    if header.is_pattern {
        for path in expand(root, source)? {
            copies.push((top.join(last_name(&path)), path));
        }
    } else {
        copies.push((top.to_owned(), locate(root, source)?.0));
    }
    for (to, mut from) in copies {
        if terms.options.follow_links {
            from = root.follow(&from, "read").unwrap_or(from);
        }
        if to.starts_with(&from) && to != from {
            return Err(Error::IntoItself(Path::new(".").join(from), to));
        }
        if from.starts_with(&to) && to != from && terms.options.delete {
            return Err(Error::DeletesSource(from, Path::new(".").join(to)));
        }
    }
    Ok(())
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
