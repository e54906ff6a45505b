//! A sending and a receiving root, and ways to fill and compare them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use convoy_files::{Error, Root, TreeReader, TreeWriter};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::{Uid, geteuid};
use tempfile::TempDir;
use twox_hash::XxHash3_64;

pub(crate) struct Sides {
    pub(crate) base: TempDir,
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
    pub(crate) sender: Root,
    pub(crate) receiver: Root,
}

impl Sides {
    pub(crate) fn new() -> Self {
        let base = TempDir::new().unwrap();
        let [from, to] = ["from", "to"].map(|name| base.path().join(name));
        let [sender, receiver] = [&from, &to].map(|path| {
            fs::create_dir(path).unwrap();
            Root::open(path).unwrap()
        });
        Self {
            base,
            from,
            to,
            sender,
            receiver,
        }
    }

    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.from.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn writer(&self, target: &str, transfer: &str) -> TreeWriter {
        TreeWriter::open(&self.receiver, Path::new(target), false, transfer)
            .unwrap()
            .0
    }

    pub(crate) fn open(
        &self,
        source: &str,
        target: &str,
    ) -> Result<(TreeReader, TreeWriter), Error> {
        let (writer, token) = TreeWriter::open(&self.receiver, Path::new(target), false, "t")?;
        Ok((
            TreeReader::open(&self.sender, Path::new(source), &token)?,
            writer,
        ))
    }

    /// One whole attempt. Returns the bytes that it skipped.
    pub(crate) fn copy(&self, source: &str, target: &str) -> Result<u64, Error> {
        let (mut reader, mut writer) = self.open(source, target)?;
        while let Some(piece) = reader.read(100_000)? {
            writer.write(&piece)?;
        }
        assert_eq!(writer.finish()?, reader.total());
        Ok(reader.skipped())
    }

    /// An attempt that dies after `length` bytes of the stream.
    pub(crate) fn interrupt(&self, source: &str, target: &str, length: usize) {
        let (mut reader, mut writer) = self.open(source, target).unwrap();
        let piece = reader.read(length).unwrap().unwrap();
        writer.write(&piece[..length.min(piece.len())]).unwrap();
    }

    pub(crate) fn stream(&self, source: &str) -> Vec<u8> {
        let mut reader = TreeReader::open(&self.sender, Path::new(source), &[]).unwrap();
        std::iter::from_fn(|| reader.read(1 << 20).unwrap())
            .collect::<Vec<_>>()
            .concat()
    }

    pub(crate) fn discard(&self) {
        TreeWriter::discard(&self.receiver, "t").unwrap();
    }

    /// Checks that `dst` is a copy of `src`, and that a discard leaves nothing else.
    pub(crate) fn assert_copied(&self) {
        self.discard();
        assert!(
            snapshot(&self.from.join("src")) == snapshot(&self.to.join("dst")),
            "the trees differ"
        );
        assert_eq!(names(&self.to), ["dst"]);
    }
}

/// The name under which the transfer "t" stages entry number `index`.
pub(crate) fn staged_name(index: usize) -> String {
    let hash = XxHash3_64::oneshot(b"t");
    format!(".convoy-staging-{hash:016x}-{index}")
}

pub(crate) fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().display().to_string())
        .collect();
    names.sort();
    names
}

/// The mode, modification time and content of everything at or below `top`.
pub(crate) fn snapshot(top: &Path) -> BTreeMap<PathBuf, (u32, i64, i64, Vec<u8>)> {
    let mut found = BTreeMap::new();
    let mut waiting = vec![top.to_owned()];
    while let Some(path) = waiting.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_dir() {
            waiting.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
            Vec::new()
        } else if metadata.is_symlink() {
            path.read_link().unwrap().as_os_str().as_bytes().to_vec()
        } else {
            fs::read(&path).unwrap()
        };
        let facts = (
            metadata.mode(),
            metadata.mtime(),
            metadata.mtime_nsec(),
            content,
        );
        found.insert(path.strip_prefix(top).unwrap().to_owned(), facts);
    }
    found
}

pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut pattern = vec![0; length.min(10_007)];
    ChaCha8Rng::seed_from_u64(length as u64).fill_bytes(&mut pattern);
    let mut bytes = pattern.repeat(length / 10_007 + 1);
    bytes.truncate(length);
    bytes
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Linux keeps a user id for each thread, so root's is given up on a thread made for the purpose.
pub(crate) fn without_privileges(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::spawn(|| {
        if geteuid().is_root() {
            rustix::thread::set_thread_uid(Uid::from_raw(65_534)).unwrap();
        }
        test();
    });
    thread.join().unwrap();
}

pub(crate) fn random_tree(dir: &Path, depth: u32, rng: &mut ChaCha8Rng) {
    const NAMES: [&[u8]; 7] = [
        b"a",
        b"a b",
        b"-rf",
        b"\xff\xfe",
        b"line\nbreak",
        b"..\\x",
        &[b'n'; 255],
    ];
    const SIZES: [usize; 6] = [0, 1, 700, (256 << 10) - 1, 256 << 10, 600_000];
    fs::create_dir(dir).unwrap();
    for name in NAMES {
        let path = dir.join(OsStr::from_bytes(name));
        match rng.random_range(0..6) {
            0 if depth > 0 => random_tree(&path, depth - 1, rng),
            1 => symlink(
                ["a", "../../../nowhere", "/nowhere"][rng.random_range(0..3)],
                &path,
            )
            .unwrap(),
            2 | 3 => {
                fs::write(&path, noise(SIZES[rng.random_range(0..SIZES.len())])).unwrap();
                set_mode(&path, 0o400 | rng.random_range(0..0o400));
            }
            _ => {}
        }
    }
    set_mode(dir, 0o700 | rng.random_range(0..0o100));
}
