//! Wildcards in a source's path, and patterns to exclude.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use convoy_control::copy::has_wildcard;
use globset::{Glob, GlobBuilder, GlobSet};

use crate::cursor::Cursor;
use crate::error::{Context, Error, if_present};
use crate::paths::{as_path, below, last_name};
use crate::root::Root;

/// The most paths that a wildcard may stand for, at any of its levels.
const MAX_MATCHES: usize = 1_000_000;

/// The patterns of `--exclude`, which mean what rsync's do.
#[doc(hidden)]
pub struct Excludes {
    /// Those that match the end of a path, which may take in the source's own name.
    endings: Patterns,
    /// Those that start with a slash, and so match the whole path below the source.
    anchored: Patterns,
}

struct Patterns {
    set: GlobSet,
    /// For each, whether it ends with a slash.
    only_directories: Vec<bool>,
}

impl Excludes {
    pub fn new(patterns: &[String]) -> Result<Self, Error> {
        let (anchored, endings): (Vec<_>, _) = patterns
            .iter()
            .partition(|pattern| pattern.starts_with('/'));
        Ok(Self {
            endings: Patterns::new(&endings, "**/")?,
            anchored: Patterns::new(&anchored, "")?,
        })
    }

    /// Whether they cover `path`, which is relative to a source of that `name`.
    pub(crate) fn cover(&self, name: &[u8], path: &[u8], is_directory: bool) -> bool {
        let named = || below(as_path(name), path);
        self.anchored.cover(|| as_path(path).into(), is_directory)
            || self.endings.cover(named, is_directory)
    }
}

impl Patterns {
    fn new(patterns: &[&String], prefix: &str) -> Result<Self, Error> {
        let mut globs = Vec::new();
        for pattern in patterns {
            let bare = pattern.trim_matches('/');
            if bare.is_empty() {
                return Err(invalid(pattern, "it names nothing"));
            }
            globs.push(glob(&format!("{prefix}{bare}"), pattern)?);
        }
        let set = GlobSet::new(globs).map_err(|error| invalid("--exclude", error.kind()))?;
        let only_directories = patterns.iter().map(|pattern| pattern.ends_with('/'));
        Ok(Self {
            set,
            only_directories: only_directories.collect(),
        })
    }

    fn cover(&self, path: impl FnOnce() -> PathBuf, is_directory: bool) -> bool {
        let applies = |index: usize| is_directory || !self.only_directories[index];
        !self.set.is_empty() && self.set.matches(path()).into_iter().any(applies)
    }
}

fn glob(text: &str, typed: &str) -> Result<Glob, Error> {
    let built = GlobBuilder::new(text).literal_separator(true).build();
    built.map_err(|error| invalid(typed, error.kind()))
}

fn invalid(pattern: &str, cause: impl ToString) -> Error {
    Error::Pattern {
        pattern: pattern.into(),
        cause: cause.to_string(),
    }
}

/// The paths that `pattern` stands for, as a shell would find them. Their directories are resolved.
pub(crate) fn expand(root: &Root, pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut found = vec![PathBuf::new()];
    let mut cursor = Cursor::default();
    for name in pattern {
        let wildcard = Wildcard::of(name.as_bytes())?;
        let mut next = Vec::new();
        for path in found {
            let Some(dir) = if_present(root.resolve(&path))? else {
                continue;
            };
            let as_written = dir.join(name);
            match &wildcard {
                Some(wildcard) if !root.has(&as_written) => {
                    let names = root.names_in(&mut cursor, &dir).cannot("list", &dir)?;
                    let matching = names.iter().filter(|name| wildcard.matches(name));
                    next.extend(matching.map(|name| below(&dir, name)));
                }
                _ => next.push(as_written),
            }
            if next.len() > MAX_MATCHES {
                let cause = format!("it matches over {MAX_MATCHES} paths");
                return Err(invalid(&pattern.to_string_lossy(), cause));
            }
        }
        found = next;
    }
    let wants_directories = pattern.as_os_str().as_bytes().ends_with(b"/");
    found.retain(|path| match wants_directories {
        true => root.resolve(path).is_ok(),
        false => root.has(path),
    });
    found.sort_by(|one, other| last_name(one).cmp(last_name(other)));
    Ok(found)
}

/// A pattern for one name.
struct Wildcard {
    set: GlobSet,
    matches_hidden: bool,
}

impl Wildcard {
    fn of(name: &[u8]) -> Result<Option<Self>, Error> {
        if !has_wildcard(name) {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(name);
        let set = GlobSet::new([glob(&text, &text)?]);
        Ok(Some(Self {
            set: set.map_err(|error| invalid(&text, error.kind()))?,
            matches_hidden: name.starts_with(b"."),
        }))
    }

    fn matches(&self, name: &[u8]) -> bool {
        (self.matches_hidden || !name.starts_with(b".")) && self.set.is_match(as_path(name))
    }
}
