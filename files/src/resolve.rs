//! Resolves a user's path into one of plain names, following only symlinks that stay in the root.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::cursor::{Cursor, Unlock};
use crate::error::{Context, Error, if_present};
use crate::paths::refuse_reserved;
use crate::root::Root;

/// Linux's own limit on the links in one path.
const MAX_LINKS: usize = 40;

impl Root {
    /// Resolves a path that must be a directory.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        const ACTION: &str = "open the directory";
        let resolved = self.follow(path, ACTION)?;
        self.descend(&resolved).cannot(ACTION, path)?;
        Ok(resolved)
    }

    /// Resolves as much of a directory's path as exists, and adds the rest as it would be made.
    pub(crate) fn resolve_existing(&self, path: &Path) -> Result<PathBuf, Error> {
        for ancestor in path.ancestors() {
            let Some(mut resolved) = if_present(self.resolve(ancestor))? else {
                continue;
            };
            for name in path.strip_prefix(ancestor).unwrap_or(path) {
                if name == ".." {
                    resolved.pop();
                } else if name != "." {
                    resolved.push(name);
                }
            }
            return Ok(resolved);
        }
        self.resolve(path)
    }

    /// Resolves a path to anything. An error says that it cannot do that `action`.
    pub(crate) fn follow(&self, path: &Path, action: &'static str) -> Result<PathBuf, Error> {
        let outside = || Error::Outside(path.into());
        if path.has_root() {
            return Err(outside());
        }
        let mut waiting: Vec<OsString> = path.iter().rev().map(OsString::from).collect();
        let mut resolved = PathBuf::new();
        let mut cursor = Cursor::default();
        let mut links = 0;
        while let Some(name) = waiting.pop() {
            let dir = cursor.enter(self, &resolved, Unlock::Never);
            let dir = dir.cannot(action, path)?;
            if name == ".." && !resolved.pop() {
                return Err(outside());
            }
            if name == ".." || name == "." {
                continue;
            }
            let link = match rustix::fs::readlinkat(dir, &name, []) {
                Err(Errno::INVAL) => {
                    resolved.push(name);
                    continue;
                }
                other => other.cannot(action, path)?,
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP).cannot(action, path);
            }
            let mut target = PathBuf::from(OsString::from_vec(link.into_bytes()));
            if target.has_root() {
                target = self.relative(&target).ok_or_else(outside)?;
                resolved.clear();
            }
            waiting.extend(target.iter().rev().map(OsString::from));
        }
        refuse_reserved(&resolved)?;
        Ok(resolved)
    }

    /// What follows the root's own path in an `absolute` one.
    fn relative(&self, absolute: &Path) -> Option<PathBuf> {
        let under_real_path = || absolute.strip_prefix(self.path.canonicalize().ok()?).ok();
        let under_given_path = absolute.strip_prefix(&self.path).ok();
        under_given_path.or_else(under_real_path).map(PathBuf::from)
    }
}
