//! Lists a source in stream order.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use convoy_control::copy::{Options, has_wildcard};
use rustix::io::Errno;

use crate::cursor::{Cursor, Unlock};
use crate::error::{Context, Error};
use crate::format::{Entry, Header, Kind, MAX_ENTRIES, MAX_PATH, MODE_BITS, Position};
use crate::paths::{
    as_path, below, is_plain, last_name, leaves_tree, parent, refuse_reserved, typed_ending,
};
use crate::pattern::{Excludes, expand};
use crate::root::Root;
use crate::stamp::stamp;

pub(crate) struct Listing {
    /// The source, resolved.
    pub(crate) top: PathBuf,
    /// It starts at the beginning.
    pub(crate) header: Header,
    /// Never empty: the source itself comes first.
    pub(crate) items: Vec<Item>,
}

pub(crate) struct Item {
    pub(crate) entry: Entry,
    pub(crate) inode: u64,
    anchor: Arc<Anchor>,
}

/// Where a part of the tree really is: the source, a wildcard's match, or what a link points to.
struct Anchor {
    real: PathBuf,
    /// How many bytes of an entry's path it stands for.
    length: usize,
    /// The link that led here, and the anchor of that.
    through: Option<(PathBuf, Arc<Anchor>)>,
}

impl Anchor {
    fn at(real: PathBuf, length: usize) -> Arc<Self> {
        Arc::new(Self {
            real,
            length,
            through: None,
        })
    }

    fn locate(&self, path: &[u8]) -> PathBuf {
        let rest = &path[self.length..];
        below(&self.real, rest.strip_prefix(b"/").unwrap_or(rest))
    }

    /// Whether it holds one of the links that led to it, which would then be followed for ever.
    fn is_loop(&self) -> bool {
        let mut links =
            std::iter::successors(self.through.as_ref(), |(_, outer)| outer.through.as_ref());
        links.any(|(link, _)| link.starts_with(&self.real))
    }
}

impl Item {
    /// Where it is under the root.
    pub(crate) fn location(&self) -> PathBuf {
        self.anchor.locate(&self.entry.path)
    }
}

impl Listing {
    pub(crate) fn of(root: &Root, source: &Path, options: &Options) -> Result<Self, Error> {
        refuse_reserved(source)?;
        let is_pattern = has_wildcard(source.as_os_str().as_bytes()) && !root.has(source);
        let mut walk = Walk {
            root,
            options,
            excludes: Excludes::new(&options.exclude)?,
            name: Vec::new(),
            cursor: Cursor::default(),
            waiting: Vec::new(),
            items: Vec::new(),
        };
        let top = match is_pattern {
            true => walk.start_with_matches(source)?,
            false => walk.start_with(source)?,
        };
        while let Some((path, anchor)) = walk.waiting.pop() {
            walk.visit(path, anchor)?;
        }
        let Walk {
            name, mut items, ..
        } = walk;
        items.shrink_to_fit();
        let header = Header {
            name,
            is_pattern,
            is_surveyed: options.needs_survey(),
            ..summarize(&items)
        };
        Ok(Self { top, header, items })
    }
}

fn summarize(items: &[Item]) -> Header {
    let entries = || items.iter().map(|item| &item.entry);
    let end = entries().fold(Position::default(), Position::after);
    let links = entries().filter(|entry| entry.kind() == Kind::Link);
    let leaving = links.filter(|entry| leaves_tree(&entry.path, &entry.link));
    Header {
        kind: items[0].entry.kind,
        total: end.bytes,
        entries: end.entries,
        stamp: end.stamp,
        leaving_links: leaving.count() as u64,
        ..Header::default()
    }
}

struct Walk<'a> {
    root: &'a Root,
    options: &'a Options,
    excludes: Excludes,
    name: Vec<u8>,
    cursor: Cursor,
    /// The last one pushed is the first listed.
    waiting: Vec<(Vec<u8>, Arc<Anchor>)>,
    items: Vec<Item>,
}

impl Walk<'_> {
    fn start_with(&mut self, source: &Path) -> Result<PathBuf, Error> {
        let (top, name) = locate(self.root, source)?;
        self.name = name;
        self.waiting.push((Vec::new(), Anchor::at(top.clone(), 0)));
        Ok(top)
    }

    /// The matches are listed as the contents of a directory like that of the first.
    fn start_with_matches(&mut self, pattern: &Path) -> Result<PathBuf, Error> {
        let matches = expand(self.root, pattern)?;
        let Some(first) = matches.first() else {
            return Err(Error::NoMatch(pattern.into()));
        };
        let mut neighbours = matches.array_windows();
        if let Some([one, other]) = neighbours.find(|[a, b]| last_name(a) == last_name(b)) {
            return Err(Error::SameName(one.clone(), other.clone()));
        }
        let top = parent(first).to_owned();
        let holder = self.describe(Vec::new(), Anchor::at(top.clone(), 0))?;
        self.items.push(holder);
        for path in matches.iter().rev() {
            let (real, name) = locate(self.root, path)?;
            if !is_plain(&name) {
                return Err(Error::NoMatch(pattern.into()));
            }
            let anchor = Anchor::at(real, name.len());
            self.waiting.push((name, anchor));
        }
        Ok(top)
    }

    fn visit(&mut self, path: Vec<u8>, anchor: Arc<Anchor>) -> Result<(), Error> {
        if path.len() > MAX_PATH {
            return Err(Errno::NAMETOOLONG).cannot("read", &anchor.locate(&path));
        }
        let is_top = path.is_empty();
        if !is_top && self.excludes.cover(&self.name, &path, false) {
            return Ok(());
        }
        match self.add(path.clone(), anchor.clone()) {
            Err(error) if self.options.keep_going && !is_top => self.items.push(Item {
                entry: Entry::omitted(path, &error),
                inode: 0,
                anchor,
            }),
            other => other?,
        }
        let is_limited = self.options.follow_links || self.options.needs_survey();
        if is_limited && self.items.len() as u64 > MAX_ENTRIES {
            return Err(Error::TooMany(self.items[0].location()));
        }
        Ok(())
    }

    fn add(&mut self, path: Vec<u8>, anchor: Arc<Anchor>) -> Result<(), Error> {
        let mut item = self.describe(path, anchor)?;
        if item.entry.kind() == Kind::Link && self.options.follow_links {
            item = self.follow(item)?;
        }
        if item.entry.kind() == Kind::Directory {
            let path = &item.entry.path;
            if !path.is_empty() && self.excludes.cover(&self.name, path, true) {
                return Ok(());
            }
            let location = item.location();
            let names = self.root.names_in(&mut self.cursor, &location);
            for name in names.cannot("list", &location)?.iter().rev() {
                let child = below(as_path(path), name).into_os_string().into_vec();
                self.waiting.push((child, item.anchor.clone()));
            }
        }
        self.items.push(item);
        Ok(())
    }

    fn follow(&mut self, link: Item) -> Result<Item, Error> {
        let location = link.location();
        let anchor = Anchor {
            real: self.root.follow(&location, "follow the link")?,
            length: link.entry.path.len(),
            through: Some((location.clone(), link.anchor)),
        };
        if anchor.is_loop() {
            return Err(Errno::LOOP).cannot("follow the link", &location);
        }
        self.describe(link.entry.path, Arc::new(anchor))
    }

    fn describe(&mut self, path: Vec<u8>, anchor: Arc<Anchor>) -> Result<Item, Error> {
        let location = anchor.locate(&path);
        let dir = self.cursor.holding(self.root, &location, Unlock::Never);
        let dir = dir.cannot("read", &location)?;
        let metadata = dir.symlink_metadata(last_name(&location));
        let metadata = metadata.cannot("read", &location)?;
        let entry = Entry {
            path,
            ..describe(dir, &location, &metadata)?
        };
        Ok(Item {
            entry,
            inode: metadata.ino(),
            anchor,
        })
    }
}

/// The source's resolved path, and the name that a copy takes.
///
/// As with `cp -r`, a symlink in last place is followed only if a slash comes after it.
pub(crate) fn locate(root: &Root, source: &Path) -> Result<(PathBuf, Vec<u8>), Error> {
    if source.has_root() {
        return Err(Error::Outside(source.into()));
    }
    let ending = typed_ending(source);
    if is_plain(ending) {
        let holder = root.resolve(parent(source)).map_err(|error| match error {
            Error::Io { cause, .. } => Error::Io {
                action: "read",
                path: source.into(),
                cause,
            },
            Error::Outside(_) => Error::Outside(source.into()),
            other => other,
        })?;
        return Ok((below(&holder, ending), ending.to_vec()));
    }
    Ok((root.resolve(source)?, name_of(source).to_vec()))
}

/// The name that a copy of `source` takes: none for a directory's contents.
pub(crate) fn name_of(source: &Path) -> &[u8] {
    let mut names = source.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    let name = names.find(|name| !name.is_empty());
    name.filter(|name| is_plain(name)).unwrap_or_default()
}

/// The entry, without its path, for what is at `path` in `dir`.
pub(crate) fn describe(dir: &Dir, path: &Path, metadata: &Metadata) -> Result<Entry, Error> {
    let mut entry = Entry {
        mode: metadata.mode() & MODE_BITS,
        seconds: metadata.mtime(),
        nanoseconds: metadata.mtime_nsec() as u32,
        stamp: stamp(metadata),
        ..Entry::default()
    };
    if metadata.is_file() {
        entry.size = metadata.len();
    } else if metadata.is_dir() {
        entry.set_kind(Kind::Directory);
        // Every attempt sends a directory's attributes afresh, so a change in them spoils nothing.
        entry.stamp = 0;
    } else if metadata.is_symlink() {
        entry.set_kind(Kind::Link);
        entry.link = rustix::fs::readlinkat(dir, last_name(path), [])
            .cannot("read", path)?
            .into_bytes();
    } else {
        return Err(Error::Special(path.into()));
    }
    Ok(entry)
}
