//! Removes from a destination what its source does not have.

use std::collections::HashSet;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use convoy_control::copy::{Action, Notes};
use rustix::fs::AtFlags;

use crate::cursor::{Cursor, Unlock};
use crate::destination::Destination;
use crate::error::{Context, Error, if_present};
use crate::format::{Entry, Header, Kind};
use crate::paths::{as_path, below, is_reserved, last_name, note, parent};
use crate::pattern::Excludes;
use crate::root::Root;

pub(crate) struct Pruning<'a> {
    pub(crate) root: &'a Root,
    pub(crate) header: &'a Header,
    pub(crate) destination: &'a Destination,
    pub(crate) excludes: &'a Excludes,
    pub(crate) is_dry_run: bool,
    pub(crate) notes: &'a mut Notes,
    pub(crate) cursor: Cursor,
}

/// Something at the destination, by its path below the top.
struct Present {
    path: Vec<u8>,
    is_directory: bool,
}

/// An empty source is more often a missing mount or a wrong path than a wish to delete everything.
pub(crate) fn refuse_empty(header: &Header, listing: &[Entry], top: &Path) -> Result<(), Error> {
    let is_source = |entry: &Entry| match header.is_pattern {
        true => !entry.path.is_empty() && !entry.path.contains(&b'/'),
        false => entry.path.is_empty(),
    };
    for (index, entry) in listing.iter().enumerate() {
        let is_inside = |next: &Entry| parent(as_path(&next.path)) == as_path(&entry.path);
        let is_directory = entry.kind() == Kind::Directory;
        if is_directory && is_source(entry) && !listing.get(index + 1).is_some_and(is_inside) {
            return Err(Error::EmptySource(below(top, &entry.path)));
        }
    }
    Ok(())
}

impl Pruning<'_> {
    /// Clears what `listing` lacks out of each of its directories that has had nothing omitted.
    pub(crate) fn prune(&mut self, listing: &[Entry]) -> Result<(), Error> {
        let listed: HashSet<&[u8]> = listing.iter().map(|entry| &*entry.path).collect();
        let omitted = listing.iter().filter(|entry| entry.kind() == Kind::Omitted);
        let mut partial: HashSet<&Path> =
            omitted.map(|entry| parent(as_path(&entry.path))).collect();
        if self.header.is_pattern {
            partial.insert(Path::new(""));
        }
        for entry in listing {
            if entry.kind() != Kind::Directory || partial.contains(as_path(&entry.path)) {
                continue;
            }
            for present in self.children(&entry.path)? {
                if !listed.contains(&*present.path) {
                    self.remove_tree(present)?;
                }
            }
        }
        Ok(())
    }

    /// Removes what stands where `entry` is to go, being a directory if that is none, or none if
    /// that is one.
    pub(crate) fn make_way(&mut self, entry: &Entry) -> Result<(), Error> {
        self.remove_tree(Present {
            path: entry.path.clone(),
            is_directory: entry.kind() != Kind::Directory,
        })
    }

    /// Spares what is excluded or staged, and the directories above that.
    fn remove_tree(&mut self, top: Present) -> Result<(), Error> {
        let mut waiting = vec![top];
        let mut doomed = Vec::new();
        while let Some(present) = waiting.pop() {
            let is_spared = self.is_spared(&present);
            if present.is_directory && !is_spared {
                waiting.extend(self.children(&present.path)?);
            }
            doomed.push((present, is_spared));
        }
        // Children now come before their directory.
        let mut occupied = HashSet::new();
        for (present, is_spared) in doomed.iter().rev() {
            if *is_spared || occupied.contains(&*present.path) {
                occupied.insert(parent(as_path(&present.path)).as_os_str().as_bytes());
            } else {
                self.remove(present)?;
            }
        }
        Ok(())
    }

    fn is_spared(&self, Present { path, is_directory }: &Present) -> bool {
        is_reserved(last_name(as_path(path)))
            || self.excludes.cover(&self.header.name, path, *is_directory)
    }

    fn remove(&mut self, present: &Present) -> Result<(), Error> {
        let path = below(&self.destination.top, &present.path);
        if !self.is_dry_run {
            let flags = match present.is_directory {
                true => AtFlags::REMOVEDIR,
                false => AtFlags::empty(),
            };
            let dir = self.cursor.holding(self.root, &path, self.unlock());
            let dir = dir.cannot("delete", &path)?;
            let removed = rustix::fs::unlinkat(dir, last_name(&path), flags);
            if_present(removed.cannot("delete", &path))?;
        }
        self.notes.add(note(Action::Delete, &path, ""));
        Ok(())
    }

    fn children(&mut self, relative: &[u8]) -> Result<Vec<Present>, Error> {
        let path = below(&self.destination.top, relative);
        let dir = self.cursor.enter(self.root, &path, self.unlock());
        let Some(dir) = if_present(dir.cannot("list", &path))? else {
            return Ok(Vec::new());
        };
        let mut children = Vec::new();
        for child in dir.entries().cannot("list", &path)? {
            let child = child.cannot("list", &path)?;
            let mut kind = child.file_type().cannot("list", &path)?;
            if kind == cap_std::fs::FileType::unknown() {
                kind = child.metadata().cannot("list", &path)?.file_type();
            }
            let below = as_path(relative).join(child.file_name());
            children.push(Present {
                path: below.into_os_string().into_vec(),
                is_directory: kind.is_dir(),
            });
        }
        children.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        Ok(children)
    }

    fn unlock(&self) -> Unlock {
        match self.is_dry_run {
            true => Unlock::Never,
            false => self.destination.unlock(),
        }
    }
}
