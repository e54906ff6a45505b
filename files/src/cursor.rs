//! Walks from one directory to the next, following no symlink.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use rustix::fs::{Mode, OFlags, Stat, fstat};

use crate::paths::{is_plain, parent};
use crate::root::{Root, open_in};

const ENTER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

/// Which read-only directories to make writable on the way down: those whose modes a seal will
/// restore.
#[derive(Clone, Copy)]
pub(crate) enum Unlock {
    Never,
    FromDepth(usize),
}

/// The directory last used. Neighbours in a stream are a step or two apart however deep they lie,
/// and it takes only those steps. It holds one descriptor.
#[derive(Default)]
pub(crate) struct Cursor {
    /// Nothing at the root.
    dir: Option<Dir>,
    path: Vec<u8>,
    /// One for each name in the path.
    levels: Vec<Level>,
}

struct Level {
    /// Where its name ends in the path.
    end: usize,
    stat: Stat,
}

impl Cursor {
    /// The directory that holds `path`.
    pub(crate) fn holding<'a>(
        &'a mut self,
        root: &'a Root,
        path: &Path,
        unlock: Unlock,
    ) -> io::Result<&'a Dir> {
        self.enter(root, parent(path), unlock)
    }

    /// The directory at `path`, which must be made of plain names.
    pub(crate) fn enter<'a>(
        &'a mut self,
        root: &'a Root,
        path: &Path,
        unlock: Unlock,
    ) -> io::Result<&'a Dir> {
        let wanted = path.as_os_str().as_bytes();
        if wanted != self.path {
            self.climb_to(self.shared_depth(wanted));
            while self.path.len() < wanted.len() {
                self.step_toward(root, wanted, unlock)?;
            }
        }
        Ok(self.dir.as_ref().unwrap_or(&root.dir))
    }

    fn shared_depth(&self, wanted: &[u8]) -> usize {
        let is_shared = |level: &Level| {
            let rest = wanted.strip_prefix(&self.path[..level.end]);
            matches!(rest, Some([] | [b'/', ..]))
        };
        self.levels.partition_point(is_shared)
    }

    /// Goes back to the root instead if that is shorter, or if the way up has changed.
    fn climb_to(&mut self, depth: usize) {
        let is_near = self.levels.len() - depth < depth;
        while self.levels.len() > depth {
            if !is_near || self.climb().is_none() {
                *self = Self::default();
            }
        }
    }

    /// A directory that has been moved has another parent, perhaps outside the root.
    fn climb(&mut self) -> Option<()> {
        self.levels.pop();
        let level = self.levels.last()?;
        let above = open_in(self.dir.as_ref()?, OsStr::new(".."), ENTER).ok()?;
        let stat = fstat(&above).ok()?;
        if (stat.st_dev, stat.st_ino) != (level.stat.st_dev, level.stat.st_ino) {
            return None;
        }
        self.path.truncate(level.end);
        self.dir = Some(Dir::from_std_file(above));
        Some(())
    }

    fn step_toward(&mut self, root: &Root, wanted: &[u8], unlock: Unlock) -> io::Result<()> {
        let start = self.levels.last().map_or(0, |level| level.end + 1);
        let mut names = wanted[start..].split(|byte| *byte == b'/');
        let name = names.next().filter(|name| is_plain(name));
        let name = OsStr::from_bytes(name.ok_or(ErrorKind::InvalidInput)?);
        let holder = self.dir.as_ref().unwrap_or(&root.dir);
        let child = open_in(holder, name, ENTER)?;
        let stat = fstat(&child)?;

        let mode = Mode::from_raw_mode(stat.st_mode);
        let depth = self.levels.len() + 1;
        let may_unlock = matches!(unlock, Unlock::FromDepth(first) if depth >= first);
        if may_unlock && !mode.contains(Mode::RWXU) {
            let writable = Permissions::from_mode((mode | Mode::RWXU).bits());
            // Someone else's directory may be writable as it is; if not, the write says so.
            let _ = holder.set_permissions(name, writable);
        }
        let end = start + name.len();
        self.path.extend(&wanted[self.path.len()..end]);
        self.levels.push(Level { end, stat });
        self.dir = Some(Dir::from_std_file(child));
        Ok(())
    }
}
